package gateway

import (
	"context"
	"fmt"
	"net/http"

	"github.com/admitgate/admitgate/gateway/internal/backend"
	"github.com/admitgate/admitgate/gateway/internal/cluster"
	"github.com/admitgate/admitgate/gateway/internal/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/webhook"
)

// maxReviewLimit leaves room, within the contract's 128 MiB, for params and for what mutators add.
const maxReviewLimit = 64 << 20

// AdmissionOptions are the limits on the path of a review.
type AdmissionOptions struct {
	MaxReviewBytes int64
}

// admission is the part of the server that decides reviews.
type admission struct {
	dispatcher *dispatch.Dispatcher
}

func (s *server) setUpAdmission(_ context.Context) error {
	if limit := s.Admission.MaxReviewBytes; limit <= 0 || limit > maxReviewLimit {
		return fmt.Errorf("--max-review-bytes must be above 0 and at most %d", maxReviewLimit)
	}
	if s.kube == nil {
		s.dispatcher = dispatch.New(cluster.None{})
		return nil
	}
	live, err := cluster.NewLive(s.kube)
	s.dispatcher = dispatch.New(live)
	s.background(live.Run)
	return err
}

func (s *server) setBackends(backends []*backend.Backend) {
	s.dispatcher.SetBackends(backends)
}

func (s *server) guardCalls(dial dialFunc) dialFunc {
	return dial
}

func (s *server) webhookHandler() http.Handler {
	return webhook.NewHandler(webhook.Options{
		Decider: s.dispatcher, MaxReviewBytes: s.Admission.MaxReviewBytes, Decided: s.decided, Rejected: s.metrics.Rejected,
	})
}
