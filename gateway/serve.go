// Package gateway wires the gateway's parts together for the admitgate command.
// It is not an API: only that command may rely on it.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway/internal/backend"
	"github.com/admitgate/admitgate/gateway/internal/cluster"
	"github.com/admitgate/admitgate/gateway/internal/config"
	"github.com/admitgate/admitgate/gateway/internal/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/fleet"
	"github.com/admitgate/admitgate/gateway/internal/metrics"
	"github.com/admitgate/admitgate/internal/tlsfiles"
)

// maxReviewLimit leaves room, within the contract's 128 MiB, for params and for what mutators add.
const maxReviewLimit = 64 << 20

// ServeOptions are the flags of admitgate serve.
type ServeOptions struct {
	Backends       string
	Listen         string
	MetricsListen  string
	CertDir        string
	Kubeconfig     string
	MaxReviewBytes int64
	ShutdownDelay  time.Duration
}

// server is a running gateway.
type server struct {
	ServeOptions
	log        *slog.Logger
	registry   *prometheus.Registry
	metrics    *metrics.Metrics
	kube       *rest.Config // nil without a cluster
	dispatcher *dispatch.Dispatcher
	fleet      *fleet.Fleet

	state    atomic.Pointer[fleet.State] // nil until there are Backends
	draining atomic.Bool
	// tasks run until the last review has been answered. An error stops the gateway.
	tasks []func(context.Context) error
}

// Serve runs the gateway until ctx ends, and then drains it.
func Serve(ctx context.Context, options ServeOptions, log *slog.Logger) error {
	if options.MaxReviewBytes <= 0 || options.MaxReviewBytes > maxReviewLimit {
		return fmt.Errorf("--max-review-bytes must be above 0 and at most %d", maxReviewLimit)
	}
	s := &server{ServeOptions: options, log: log, registry: prometheus.NewRegistry()}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.metrics = metrics.New(s.registry)
	if err := s.connect(); err != nil {
		return err
	}
	if s.Backends == "" || s.CertDir == "" {
		return errors.New("--backends and --cert-dir are required")
	}
	pair, err := tlsfiles.LoadKeyPair(filepath.Join(s.CertDir, "tls.crt"), filepath.Join(s.CertDir, "tls.key"), log)
	if err != nil {
		return fmt.Errorf("--cert-dir: %w", err)
	}

	files := newFileSource(s)
	s.fleet = fleet.New(fleet.Options{Dial: dial, Log: log, Publish: func(state fleet.State) {
		s.route(state)
		files.published(state)
	}})
	defer s.fleet.Close()
	if err := files.start(); err != nil {
		return err
	}
	if err := s.serveMetrics(); err != nil {
		return err
	}
	drain, err := s.serveWebhooks(tlsfiles.ServerConfig(pair.Current, nil, nil))
	if err != nil {
		return err
	}
	return s.run(ctx, drain)
}

// connect finds the cluster, if there is one, and makes the dispatcher that reads from it.
func (s *server) connect() (err error) {
	if s.kube, err = cluster.Config(s.Kubeconfig); s.kube == nil {
		s.dispatcher = dispatch.New(cluster.None{})
		return err
	}
	live, err := cluster.NewLive(s.kube)
	s.dispatcher = dispatch.New(live)
	s.background(live.Run)
	return err
}

// background adds a task that cannot fail.
func (s *server) background(task func(context.Context)) {
	s.tasks = append(s.tasks, func(ctx context.Context) error {
		task(ctx)
		return nil
	})
}

// route puts a state of the fleet in force.
func (s *server) route(state fleet.State) {
	s.dispatcher.SetBackends(state.Backends)
	s.metrics.SetBackends(state.Backends)
	s.state.Store(&state)
}

// run runs the tasks until ctx ends or one fails, and stops them only after the drain.
func (s *server) run(ctx context.Context, drain func() error) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	tasks, running := errgroup.WithContext(running)
	for _, task := range s.tasks {
		tasks.Go(func() error { return task(running) })
	}
	select {
	case <-ctx.Done():
	case <-running.Done():
	}
	err := drain()
	stop()
	return errors.Join(err, tasks.Wait())
}

// decided is where a review is counted and logged.
func (s *server) decided(_ context.Context, result *dispatch.Result) {
	s.metrics.Decided(result)
	for i := range result.Outcomes {
		if o := &result.Outcomes[i]; o.Failure != nil {
			s.log.Warn("backend call failed", "backend", o.Backend, "phase", result.Route.Phase(), "uid", result.Review.Request.GetUid(),
				"cause", o.Failure.Cause, "reason", o.Failure.Reason, "failOpen", !o.FailsClosed)
		}
	}
}

func dial(c *config.AdmissionBackend) (backend.Client, error) {
	return backend.DialGRPC(&c.Spec, nil)
}
