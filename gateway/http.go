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

// serveHTTP adds a server to the tasks. With tlsConfig it serves HTTPS.
func (s *server) serveHTTP(name, address string, handler http.Handler, tlsConfig *tls.Config) (*http.Server, error) {
	listener, err := s.listen(name, address)
	if err != nil {
		return nil, err
	}
	httpServer := &http.Server{
		Handler: handler, TLSConfig: tlsConfig, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       apis.MaxTimeout,
		WriteTimeout:      apis.MaxTimeout + 5*time.Second,
		// Longer than the apiserver's 90 s, so that it is never sending on a connection as that is closed.
		IdleTimeout: 2 * time.Minute,
	}
	s.tasks = append(s.tasks, func(ctx context.Context) (err error) {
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
	return httpServer, nil
}

// serveWebhooks adds the HTTPS server, and returns the function that drains it.
func (s *server) serveWebhooks(tlsConfig *tls.Config) (drain func() error, err error) {
	handler := s.traceReviews(s.webhookHandler())
	httpServer, err := s.serveHTTP("webhook", s.Listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
	}, err
}

func (s *server) serveMetrics() error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(s.ready))
	_, err := s.serveHTTP("metrics", s.MetricsListen, mux, nil)
	return err
}

// ready does not depend on backends being up: an unready gateway would fail
// the requests of all the others too.
func (s *server) ready() error {
	switch state := s.state.Load(); {
	case s.draining.Load():
		return errors.New("shutting down")
	case state != nil && state.Ready:
		return s.certificateReady()
	case state != nil && state.Held != nil:
		return fmt.Errorf("the rules of a fail-closed backend are not known: %w", state.Held)
	default:
		return errors.New("starting")
	}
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
