package gateway

import (
	"context"
	"io"
	"log/slog"
	"net/http"

	"k8s.io/klog/v2"

	"github.com/admitgate/admitgate/gateway/internal/dispatch"
)

// ObserveOptions say where the gateway reports what it does.
type ObserveOptions struct{}

// observers is the part of the server that reports.
type observers struct{}

// observe sets up the log and all else that reports. The server calls flush last.
func (s *server) observe(logs io.Writer) (flush func(), err error) {
	s.log = slog.New(slog.NewJSONHandler(logs, nil))
	klog.SetSlogLogger(s.log)
	return func() {}, nil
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

func (s *server) traceReviews(next http.Handler) http.Handler { return next }

func (s *server) traceCalls(dial dialFunc) dialFunc { return dial }

func (s *server) serveAPI() error { return nil }
