package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const (
	queueSize = 4096
	batchSize = 100
	// linger is how long a batch waits for company.
	linger      = 100 * time.Millisecond
	postTimeout = 10 * time.Second
	// A batch is tried for long enough to outlast a restart of its receiver.
	retryFor             = 5 * time.Minute
	firstPause, maxPause = 250 * time.Millisecond, 5 * time.Second
)

// Options say where alerts go.
type Options struct {
	// Alertmanagers are base URLs. Endpoints are posted to as they are.
	Alertmanagers, Endpoints []string
	// Transport is nil for the default.
	Transport http.RoundTripper
	Registry  prometheus.Registerer
	Log       *slog.Logger
}

// Exporters gives every alert to every receiver. Each has a queue of its own, so a dead one delays no other.
type Exporters struct {
	all     []*exporter
	closing chan struct{}
	abandon context.CancelFunc
	running sync.WaitGroup
}

type exporter struct {
	url    string
	body   func([]*Alert) any
	client *http.Client
	log    *slog.Logger
	queue  chan *Alert

	sent, failed, dropped, retries prometheus.Counter
	queued                         prometheus.Gauge
}

// Start checks the URLs and starts exporting. A URL may hold a credential, so
// errors, logs and metrics name a receiver by its kind and position.
func Start(options Options) (*Exporters, error) {
	with := promauto.With(options.Registry)
	total := with.NewCounterVec(prometheus.CounterOpts{
		Name: "admitgate_alerts_total",
		Help: "Counts the alerts on findings that were sent, failed or dropped.",
	}, []string{"exporter", "result"})
	retries := with.NewCounterVec(prometheus.CounterOpts{
		Name: "admitgate_alert_retries_total",
		Help: "Counts the batches of alerts that were tried again.",
	}, []string{"exporter"})
	queued := with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "admitgate_alerts_queued",
		Help: "Gives the number of alerts that wait or are being sent.",
	}, []string{"exporter"})
	// Followed, a redirect would turn the POST into a GET, and lost alerts would count as sent.
	client := &http.Client{
		Transport: options.Transport, Timeout: postTimeout, CheckRedirect: func(*http.Request, []*http.Request) error {
			return http.ErrUseLastResponse
		},
	}

	x := &Exporters{closing: make(chan struct{})}
	for _, kind := range []struct {
		name, flag, path string
		urls             []string
		body             func([]*Alert) any
	}{
		{"alertmanager", "--alertmanager-url", "/api/v2/alerts", options.Alertmanagers, alertmanagerBody},
		{"http", "--alert-url", "", options.Endpoints, plainBody},
	} {
		for i, text := range kind.urls {
			u, err := url.Parse(text)
			if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
				return nil, fmt.Errorf("%s number %d must be a URL that starts with http:// or https://", kind.flag,
					i+1)
			}
			if !strings.HasSuffix(u.Path, kind.path) {
				u = u.JoinPath(kind.path)
			}
			name := fmt.Sprint(kind.name, "-", i+1)
			x.all = append(x.all, &exporter{
				url: u.String(), body: kind.body, client: client, log: options.Log.With("exporter", name),
				queue: make(chan *Alert, queueSize),
				sent:  total.WithLabelValues(name, "sent"), failed: total.WithLabelValues(name, "failed"),
				dropped: total.WithLabelValues(name, "dropped"),
				retries: retries.WithLabelValues(name), queued: queued.WithLabelValues(name),
			})
		}
	}
	var ctx context.Context
	ctx, x.abandon = context.WithCancel(context.Background())
	for _, e := range x.all {
		x.running.Go(func() { e.run(ctx, x.closing) })
	}
	return x, nil
}

// Any reports whether there is a receiver.
func (x *Exporters) Any() bool {
	return len(x.all) > 0
}

// Send queues an alert, or drops it where the queue is full. It never waits.
func (x *Exporters) Send(a *Alert) {
	for _, e := range x.all {
		e.queued.Inc()
		select {
		case e.queue <- a:
		default:
			e.queued.Dec()
			e.dropped.Inc()
		}
	}
}

// Close sends what is queued until ctx ends, and counts the rest as failed.
func (x *Exporters) Close(ctx context.Context) {
	defer x.abandon()
	defer context.AfterFunc(ctx, x.abandon)()
	close(x.closing)
	x.running.Wait()
}

func (e *exporter) run(ctx context.Context, closing <-chan struct{}) {
	defer e.client.CloseIdleConnections()
	for batch := e.next(closing); len(batch) > 0; batch = e.next(closing) {
		count := e.sent
		if err := e.deliver(ctx, batch); err != nil {
			count = e.failed
			e.log.Error("alerts lost", "count", len(batch), "cause", err)
		}
		count.Add(float64(len(batch)))
		e.queued.Sub(float64(len(batch)))
	}
}

// next waits for a batch. It returns none once the exporter is closing and has nothing left.
func (e *exporter) next(closing <-chan struct{}) (batch []*Alert) {
	select {
	case first := <-e.queue:
		batch = append(batch, first)
		if len(e.queue) < batchSize {
			time.Sleep(linger)
		}
	case <-closing:
	}
	for len(batch) < batchSize && len(e.queue) > 0 {
		batch = append(batch, <-e.queue)
	}
	return batch
}

func (e *exporter) deliver(ctx context.Context, batch []*Alert) error {
	body, err := json.Marshal(e.body(batch))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, retryFor)
	defer cancel()
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		again, err := e.post(ctx, body)
		if !again || ctx.Err() != nil {
			return err
		}
		if pause == firstPause {
			e.log.Warn("cannot send alerts: trying again", "cause", err)
		}
		select {
		case <-time.After(pause):
			e.retries.Inc()
		case <-ctx.Done():
			return err
		}
	}
}

// post sends a batch once, and on an error reports whether another try might do better.
func (e *exporter) post(ctx context.Context, body []byte) (again bool, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return false, errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := e.client.Do(request)
	if err != nil {
		return true, errors.Unwrap(err) // without the URL
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection is used again
	if code := response.StatusCode; code/100 != 2 {
		return code >= 500 || code == http.StatusTooManyRequests ||
			code == http.StatusRequestTimeout, fmt.Errorf("HTTP status %d", code)
	}
	return false, nil
}
