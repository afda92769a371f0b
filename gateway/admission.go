package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/auditqueue"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/breaker"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/webhook"
)

// maxReviewLimit leaves room, within the contract's 128 MiB, for params and for what mutators add.
const maxReviewLimit = 64 << 20

const (
	// auditDrain is how long the audit queue may take to empty at shutdown.
	auditDrain = 5 * time.Second
	// identifyEvery is both the time limit and the pause of asking who the gateway is.
	identifyEvery = 3 * time.Second
)

// AdmissionOptions are the limits on the path of a review.
type AdmissionOptions struct {
	MaxReviewBytes   int64
	MaxInflightBytes int64
	MaxBackendCalls  int
	AuditWorkers     int
	AuditQueueSize   int
	AuditQueueBytes  int64
}

// admission is the part of the server that decides reviews.
type admission struct {
	dispatcher *dispatch.Dispatcher
	auditor    *auditqueue.Auditor
	guards     *breaker.Set
	capacity   *webhook.Capacity
}

func (s *server) setUpAdmission(ctx context.Context) error {
	o := s.Admission
	if o.MaxReviewBytes <= 0 || o.MaxReviewBytes > maxReviewLimit {
		return fmt.Errorf("--max-review-bytes must be above 0 and at most %d", maxReviewLimit)
	}
	if s.capacity = webhook.NewCapacity(o.MaxInflightBytes); s.capacity.Largest() < o.MaxReviewBytes {
		return errors.New("three quarters of --max-inflight-bytes must hold one review of --max-review-bytes")
	}
	if min(o.MaxBackendCalls, o.AuditWorkers, o.AuditQueueSize, int(o.AuditQueueBytes)) <= 0 {
		return errors.New("--max-backend-calls, --audit-workers, --audit-queue-size and --audit-queue-bytes must be above 0")
	}
	promauto.With(s.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "admitgate_inflight_bytes", Help: "Bytes of the reviews that are being read or decided."},
		func() float64 { return float64(s.capacity.Used()) })
	s.guards = breaker.NewSet(o.MaxBackendCalls, s.registry, s.log)
	s.auditor = auditqueue.New(auditqueue.Limits{Workers: o.AuditWorkers, Events: o.AuditQueueSize, Bytes: int(o.AuditQueueBytes)}, s.decided, s.registry, s.log)
	s.background(func(ctx context.Context) {
		s.runAudits(ctx)
		s.guards.Close()
	})

	var reader dispatch.Cluster = cluster.None{}
	if s.kube != nil {
		live, err := cluster.NewLive(s.kube)
		if err != nil {
			return err
		}
		reader = live
		s.background(live.Run)
		// The first try comes before the gateway's first write.
		if !s.identify(ctx) {
			s.background(func(ctx context.Context) {
				_ = wait.PollUntilContextCancel(ctx, identifyEvery, false, func(ctx context.Context) (bool, error) { return s.identify(ctx), nil })
			})
		}
	}
	s.dispatcher = dispatch.New(reader).WithAuditor(s.auditor)
	return nil
}

func (s *server) runAudits(ctx context.Context) {
	s.auditor.Start()
	<-ctx.Done()
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), auditDrain)
	defer cancel()
	if left := s.auditor.Stop(drain); left > 0 {
		s.log.Warn("audit events were left at shutdown", "count", left)
	}
}

// identify tells the auditor the gateway's user name, and reports whether it could.
func (s *server) identify(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, identifyEvery)
	defer cancel()
	username, err := cluster.Username(ctx, s.kube)
	if err != nil {
		s.log.Warn("cannot learn the gateway's own user name, so its writes are audited", "cause", err)
		return false
	}
	s.auditor.SetSelf(username)
	return true
}

func (s *server) setBackends(backends []*backend.Backend) {
	s.dispatcher.SetBackends(s.guards.Wrap(backends))
	audited := 0
	for _, b := range backends {
		if b.Mode == apis.Audit {
			audited++
		}
	}
	s.auditor.SetBackends(audited)
}

func (s *server) webhookHandler() http.Handler {
	return webhook.NewHandler(webhook.Options{
		Decider: s.dispatcher, MaxReviewBytes: s.Admission.MaxReviewBytes, Capacity: s.capacity, Decided: s.decided, Rejected: s.metrics.Rejected,
	})
}
