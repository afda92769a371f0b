package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/observe/api"
	"github.com/admitgate/admitgate/gateway/internal/observe/capture"
	"github.com/admitgate/admitgate/gateway/internal/observe/traffic"
)

const (
	// idleTimeout is longer than the apiserver's 90 s, so that it is never sending on a connection as that is closed.
	idleTimeout = 2 * time.Minute
	// maxHeaderBytes bounds what a client that never finishes its headers can hold for that long.
	maxHeaderBytes = 64 << 10
)

// listen opens a port, and logs it so that port 0 is usable.
func (s *server) listen(name, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s server: %w", name, err)
	}
	s.log.Info("listening", "server", name, "address", listener.Addr().String())
	return listener, nil
}

// serveHTTP adds a server. With tlsConfig it serves HTTPS.
func (s *server) serveHTTP(
	name string, listener net.Listener, handler http.Handler, tlsConfig *tls.Config,
) *http.Server {
	httpServer := &http.Server{
		Handler:     limitBodyTime(handler),
		TLSConfig:   tlsConfig,
		ErrorLog:    slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		IdleTimeout: idleTimeout,
		// This also bounds the wait for a connection's first request. In a burst the apiserver
		// opens more connections than it turns out to need, and keeps those as it keeps idle ones.
		ReadHeaderTimeout: idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		WriteTimeout:      apis.MaxTimeout + 5*time.Second,
	}
	s.servers = append(s.servers, func(ctx context.Context) (err error) {
		context.AfterFunc(ctx, func() { _ = httpServer.Close() })
		if tlsConfig != nil {
			err = httpServer.ServeTLS(listener, "", "")
		} else {
			err = httpServer.Serve(listener)
		}
		if errors.Is(err, http.ErrServerClosed) {
			return nil
		}
		return fmt.Errorf("%s server: %w", name, err)
	})
	return httpServer
}

// limitBodyTime bounds the time from a request's headers to the end of its body.
// The server's ReadTimeout would count a first request's time from when the connection was opened.
func limitBodyTime(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// This fails only on a closed connection.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(apis.MaxTimeout))
		next.ServeHTTP(w, r)
	})
}

// serveWebhooks adds the HTTPS server, and returns the function that drains it.
func (s *server) serveWebhooks(listener net.Listener, tlsConfig *tls.Config) (drain func() error) {
	handler := s.withCallerCheck(s.admission.handler)
	httpServer := s.serveHTTP("webhook", listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Closing a connection after a reply is safe. Closing an idle one races with the next call.
		if s.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	}), tlsConfig)
	return func() error {
		s.log.Info("draining", "delay", s.ShutdownDelay.String())
		s.draining.Store(true)
		time.Sleep(s.ShutdownDelay)
		ctx, cancel := context.WithTimeout(context.Background(), apis.MaxTimeout)
		defer cancel()
		return httpServer.Shutdown(ctx)
	}
}

func (s *server) serveMetrics() error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.observer.Registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(s.ready))
	listener, err := s.listen("metrics", s.MetricsListen)
	if err != nil {
		return err
	}
	s.serveHTTP("metrics", listener, mux, nil)
	return nil
}

func (s *server) serveAPI() error {
	if s.Observe.APIListen == "" {
		_, err := s.startCapture(nil)
		return err
	}
	listener, err := s.listen("api", s.Observe.APIListen)
	if err != nil {
		return err
	}
	captures, err := s.startCapture(listener.Addr().(*net.TCPAddr))
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	options := api.Options{
		State: s.apiState, Dispatcher: s.admission.dispatcher, LastErrors: &s.observer.LastErrors,
		Agreement: s.observer.Metrics.Agreement, Captures: captures, Objects: s.admission.cluster,
		ExemptNamespaces: s.exemptNamespaces(), Traffic: traffic.NewSampler(s.observer.Registry),
	}
	s.servers = append(s.servers, func(ctx context.Context) error {
		stopSampling := start(options.Traffic.Run)
		defer stopSampling()
		return api.Serve(ctx, listener, options, slog.NewLogLogger(s.log.Handler(), slog.LevelWarn))
	})
	return nil
}

func (s *server) apiState() *api.State {
	snapshot := s.controller.Snapshot()
	if snapshot == nil {
		return nil
	}
	return &api.State{
		Backends: snapshot.Backends, Shadows: snapshot.Shadows, Bindings: snapshot.Bindings, Held: s.controller.Held(),
	}
}

func (s *server) ready() error {
	if s.draining.Load() {
		return errors.New("shutting down")
	}
	return s.controller.Ready()
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}

// startCapture returns the ring of --capture-bytes, or nil if that is 0. The API's address is nil if there is no API.
func (s *server) startCapture(apiAddress *net.TCPAddr) (*capture.Ring, error) {
	switch bytes := s.Observe.CaptureBytes; {
	case bytes == 0:
		return nil, nil
	case bytes < capture.MinBytes:
		return nil, fmt.Errorf("--capture-bytes must be 0 or at least %dKi", capture.MinBytes>>10)
	case apiAddress == nil || !apiAddress.IP.IsLoopback():
		// A caller's address would not tell: a mesh's sidecar passes on anybody's call from loopback.
		return nil, errors.New("--capture-bytes needs --api-listen on loopback: captures hold whole objects, " +
			"and the API has no authentication")
	}
	recorder := &capture.Recorder{
		Ring: capture.NewRing(s.Observe.CaptureBytes), Cluster: s.admission.cluster, Redactor: &s.observer.Redactor,
	}
	s.observer.Capture = recorder
	return recorder.Ring, nil
}
