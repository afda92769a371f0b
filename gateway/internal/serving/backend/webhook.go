package backend

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// maxQuoteBytes is how much is read of a reply that is an HTTP error.
const maxQuoteBytes = 2048

// maxWebhookReply has room for a webhook that sends the largest review back with its response.
const maxWebhookReply = 128 << 20

// webhookClient calls an admission webhook as the apiserver does. A webhook has no params, so it is its own connection.
type webhookClient struct {
	target    *url.URL
	version   string
	transport *http.Transport
	// found is set while the last HTTP status says that a webhook is behind the URL.
	found atomic.Bool
	// seeking is held by the one Describe that is finding out.
	seeking sync.Mutex
}

// DialWebhook returns the connection to a webhook.
func DialWebhook(webhook *apis.Webhook, tlsConfig *tls.Config) Connection {
	c := &webhookClient{target: webhook.Target(), version: review.V1}
	if versions := webhook.AdmissionReviewVersions; len(versions) > 0 {
		c.version = "admission.k8s.io/" + versions[0]
	}
	// A bare transport follows no redirect and uses no proxy. It speaks HTTP/1.1,
	// whose many connections spread over the replicas behind a Service.
	c.transport = &http.Transport{
		TLSClientConfig: tlsConfig, TLSHandshakeTimeout: 10 * time.Second, DisableCompression: true,
		MaxIdleConnsPerHost: 100, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: 1 << 20,
	}
	return c
}

func (c *webhookClient) Changes() <-chan struct{} { return nil }

func (c *webhookClient) Close() { c.transport.CloseIdleConnections() }

func (c *webhookClient) Client(*apis.Spec) Client { return c }

func (c *webhookClient) Check(ctx context.Context) error {
	conn, err := connect(ctx, hostPort(c.target), c.transport.TLSClientConfig)
	if err != nil {
		return explain(hostPort(c.target), err)
	}
	_ = conn.Close()
	return nil
}

// Describe looks for the webhook behind the URL. No review is safe to send
// unasked, so it posts an empty body, and only while there is reason to doubt.
// Any answer but a proxy's will do, a dropped connection too.
func (c *webhookClient) Describe(ctx context.Context) (*backendv1.DescribeResponse, error) {
	c.seeking.Lock()
	defer c.seeking.Unlock()
	if c.found.Swap(true) {
		return nil, nil
	}
	if _, failure := c.post(ctx, nil); failure != nil && !c.found.Load() {
		return nil, fmt.Errorf("%w: %s", ErrNoWebhook, failure.Reason)
	}
	return nil, nil
}

// withoutWebhook are the answers of a wrong path, or of a proxy with nothing behind it.
var withoutWebhook = []int{http.StatusNotFound, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}

func (c *webhookClient) Call(ctx context.Context, role backendv1.Role, request *backendv1.Request) (Reply, *verdict.Failure) {
	body, failure := c.post(ctx, encodeReview(c.version, request))
	var reply Reply
	if failure == nil {
		var err error
		if reply, err = decodeReview(ctx, c.version, role, request, body); err == nil {
			return reply, nil
		}
		failure = &verdict.Failure{Cause: verdict.IllegalReply, Reason: err.Error()}
	}
	if interrupted := Interrupted(ctx); interrupted != nil {
		return Reply{}, interrupted
	}
	return Reply{}, failure
}

func (c *webhookClient) post(ctx context.Context, body []byte) ([]byte, *verdict.Failure) {
	unavailable := func(err error) *verdict.Failure {
		return &verdict.Failure{Cause: verdict.Unavailable, Reason: explain(hostPort(c.target), err).Error()}
	}
	target := *c.target
	if deadline, ok := ctx.Deadline(); ok {
		target.RawQuery = fmt.Sprintf("timeout=%ds", (time.Until(deadline)+time.Second-1)/time.Second)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, unavailable(err)
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, */*"}, "User-Agent": {"admitgate"}}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, unavailable(err)
	}
	defer response.Body.Close()
	c.found.Store(!slices.Contains(withoutWebhook, response.StatusCode))

	// These are the codes that client-go takes for success.
	if response.StatusCode < http.StatusOK || response.StatusCode > http.StatusPartialContent {
		quote, _ := io.ReadAll(io.LimitReader(response.Body, maxQuoteBytes))
		return nil, &verdict.Failure{Cause: verdict.BackendError, Reason: fmt.Sprint("HTTP status ", response.StatusCode), Quote: string(quote)}
	}
	var answer []byte
	if response.ContentLength <= maxWebhookReply {
		if answer, err = io.ReadAll(io.LimitReader(response.Body, maxWebhookReply+1)); err != nil {
			return nil, unavailable(err)
		}
	}
	if max(response.ContentLength, int64(len(answer))) > maxWebhookReply {
		return nil, &verdict.Failure{Cause: verdict.IllegalReply, Reason: fmt.Sprintf("the reply is larger than %d MiB", maxWebhookReply>>20)}
	}
	return answer, nil
}
