// Package gateway wires the gateway's parts together for the admitgate command.
// It is not an API: only that command may rely on it.
package gateway

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/observe/metrics"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/internal/tune"
)

// ServeOptions are the flags of admitgate serve.
type ServeOptions struct {
	Backends      string
	Listen        string
	MetricsListen string
	Kubeconfig    string
	ShutdownDelay time.Duration

	Admission    AdmissionOptions
	Cluster      ClusterOptions
	Certificates CertificateOptions
	Dial         DialOptions
	Observe      ObserveOptions
}

// server is a running gateway.
type server struct {
	ServeOptions
	log      *slog.Logger
	registry *prometheus.Registry
	metrics  *metrics.Metrics
	kube     *rest.Config // nil without a cluster

	state      atomic.Pointer[reconcile.State] // nil until there are Backends
	wrongFiles atomic.Pointer[error]           // why --backends cannot be loaded, or nil
	floor      tune.HeapFloor
	draining   atomic.Bool
	// tasks run until the last review has been answered. An error stops the gateway.
	tasks []func(context.Context) error
	// leaderTasks run on one replica at a time, until it loses the lead.
	leaderTasks []func(context.Context)

	admission
	certificates
	observers
}

// Serve runs the gateway until ctx ends, and then drains it. Its log goes to logs.
func Serve(ctx context.Context, options ServeOptions, logs io.Writer) (err error) {
	s := &server{ServeOptions: options, registry: prometheus.NewRegistry()}
	tune.CoarseTimers()
	s.floor.Fit(0)
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.metrics = metrics.New(s.registry, s.current)
	flush, err := s.observe(logs)
	if err != nil {
		return err
	}
	defer flush()
	if s.kube, err = cluster.Config(s.Kubeconfig); err != nil {
		return err
	}
	if err := s.checkClusterOptions(); err != nil {
		return err
	}
	if err := s.setUpAdmission(ctx); err != nil {
		return err
	}
	tlsConfig, err := s.setUpCertificates()
	if err != nil {
		return err
	}
	dial, err := newDialer(s.Dial, s.kube, s.Cluster.Namespace, s.log)
	if err != nil {
		return err
	}
	startBackends, closeBackends, err := s.setUpBackends(reconcile.Options{Dial: s.traceCalls(dial), Log: s.log})
	if err != nil {
		return err
	}
	defer closeBackends()
	for _, start := range []func() error{startBackends, s.elect, s.serveMetrics, s.serveAPI} {
		if err := start(); err != nil {
			return err
		}
	}
	drain, err := s.serveWebhooks(tlsConfig)
	if err != nil {
		return err
	}
	return s.run(ctx, drain)
}

// background adds a task that cannot fail.
func (s *server) background(task func(context.Context)) {
	s.tasks = append(s.tasks, func(ctx context.Context) error {
		task(ctx)
		return nil
	})
}

// route puts a state of the fleet in force. The vacant backends only keep routes open.
func (s *server) route(state reconcile.State, vacant []*backend.Backend) {
	s.setBackends(slices.Concat(state.Backends, vacant))
	s.metrics.SetBackends(state.Backends)
	s.floor.Fit(len(state.Backends))
	s.state.Store(&state)
}

// standing returns the routed state, which is pending while the files are wrong, or nil.
func (s *server) standing() *reconcile.State {
	state, wrong := s.state.Load(), s.wrongFiles.Load()
	if state != nil && wrong != nil {
		state = new(*state)
		state.Pending, state.Held = true, *wrong
	}
	return state
}

// current reports whether the latest Backends are in force.
func (s *server) current() bool {
	state := s.standing()
	return state != nil && !state.Pending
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
