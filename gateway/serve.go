// Package gateway wires the gateway's parts together for the admitgate command.
// It is not an API: only that command may rely on it.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/admitgate/admitgate/gateway/internal/control"
	"github.com/admitgate/admitgate/gateway/internal/control/bundled"
	"github.com/admitgate/admitgate/gateway/internal/control/certs"
	"github.com/admitgate/admitgate/gateway/internal/control/dial"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/observe"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/internal/tune"
)

// The groups of flags.
type (
	// ClusterOptions say where the Backends are, and what the gateway writes to a cluster.
	ClusterOptions = control.Options
	// CertificateOptions say where the serving certificate comes from, and who may call.
	CertificateOptions = certs.Options
	// DialOptions say where the bundled backends are, and how the gateway identifies itself to backends.
	DialOptions = dial.Options
	// ObserveOptions say where the gateway reports what it does.
	ObserveOptions = observe.Options
)

// StartBackend runs a bundled backend on this machine.
type StartBackend = bundled.Start

// BackendCluster says where such a backend makes its look-ups.
type BackendCluster = bundled.Cluster

// DefaultExemptNamespaces returns the default of ClusterOptions.ExemptNamespaces.
func DefaultExemptNamespaces() []string {
	return slices.Clone(match.DefaultExemptNamespaces)
}

// ServeOptions are the flags of admitgate serve.
type ServeOptions struct {
	Backends      string
	Listen        string
	MetricsListen string
	Kubeconfig    string
	ShutdownDelay time.Duration

	BackendCASecret  string
	RefusePodCallers bool
	Events           bool

	Admission    AdmissionOptions
	Cluster      ClusterOptions
	Certificates CertificateOptions
	Dial         DialOptions
	Observe      ObserveOptions
}

// server is a running gateway.
type server struct {
	ServeOptions
	log        *slog.Logger
	observer   *observe.Observer
	mode       control.Mode
	client     *kube.Client // nil in the mode Standalone
	admission  *admission
	controller *control.Controller

	draining atomic.Bool
	// servers run until the gateway has drained. An error stops it.
	servers []func(context.Context) error
}

// Serve runs the gateway until ctx ends, and then drains it. Its log goes to logs.
func Serve(ctx context.Context, options ServeOptions, logs io.Writer) error {
	tune.CoarseTimers()
	observer, err := observe.Start(options.Observe, logs)
	if err != nil {
		return err
	}
	defer observer.Close()
	s := &server{ServeOptions: options, log: observer.Log, observer: observer}
	s.client, err = kube.Connect(s.Kubeconfig)
	if err != nil {
		return err
	}
	s.mode, err = s.Cluster.Mode(s.Backends != "", s.client != nil)
	if err != nil {
		return err
	}
	s.Cluster.Domain = cmp.Or(s.Cluster.Domain, kube.ClusterDomain("/etc/resolv.conf"))
	s.admission, err = s.newAdmission(ctx)
	if err != nil {
		return err
	}
	certificates, err := certs.SetUp(s.Certificates, certs.Gateway{
		Client: s.client, Namespace: s.Cluster.Namespace, Name: s.Cluster.RegistrationName, Hosts: s.Cluster.Hosts(),
		Registers: s.mode.Registers(),
	}, s.log)
	if err != nil {
		return err
	}
	if s.mode.ReadsCluster() {
		s.Dial.Bundled.Local = nil
	}
	s.Dial.Bundled.Cluster.Kubeconfig = s.Kubeconfig
	dialer, err := dial.New(s.Dial, s.client, s.Cluster.Namespace, s.log)
	if err != nil {
		return err
	}
	defer dialer.Close()
	listener, err := s.listen("webhook", s.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := s.setUpController(certificates, dialer, listener.Addr()); err != nil {
		return err
	}
	if err := errors.Join(s.serveMetrics(), s.serveAPI()); err != nil {
		return err
	}
	return s.run(ctx, s.serveWebhooks(listener, certificates.TLS))
}

// exemptNamespaces returns those that the gateway's registration leaves out, or nil if it does not register.
func (s *server) exemptNamespaces() []string {
	if !s.mode.Registers() {
		return nil
	}
	return s.Cluster.AllExemptNamespaces()
}

func (s *server) setUpController(certificates *certs.Serving, dialer *dial.Dialer, address net.Addr) error {
	backendCA, err := s.newBackendCA(dialer.Bundled.Installed())
	if err != nil {
		return err
	}
	dialer.UseCA(backendCA)
	s.controller, err = control.New(&s.Cluster, control.Parts{
		Mode: s.mode, Files: s.Backends, Client: s.client, Address: address.String(), Dial: dialer.Dial,
		Certificates: certificates, BackendCA: backendCA,
		Namespaces: s.admission.namespaces, Publish: s.admission.publish, Reloaded: s.observer.Metrics.Reloaded,
		KubernetesVersion: s.admission.cluster.KubernetesVersion, Log: s.log,
	})
	if err != nil {
		return err
	}
	s.observer.Metrics.Follow(s.controller.Health)
	expiry := certs.Expiry{"ca": certificates.Root, "serving": certificates.Leaf, "backend-client": dialer.Leaf}
	if backendCA != nil {
		expiry["backend-ca"] = backendCA.Leaf
	}
	return errors.Join(s.observer.Registry.Register(expiry), s.observer.Registry.Register(rotationBlocked(backendCA)))
}

// run serves until ctx ends or a server fails. It then stops each part only after those that need it.
func (s *server) run(ctx context.Context, drain func() error) error {
	stopController := start(s.controller.Run)
	stopAdmission := start(s.admission.run)
	serving, stopServers := context.WithCancel(context.Background())
	servers, serving := errgroup.WithContext(serving)
	for _, serve := range s.servers {
		servers.Go(func() error { return serve(serving) })
	}
	select {
	case <-ctx.Done():
	case <-serving.Done():
	}
	err := drain()
	stopAdmission()
	stopServers()
	stopController()
	return errors.Join(err, servers.Wait())
}

// start runs a task, and returns the function that ends it and waits for that.
func start(task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		task(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}
