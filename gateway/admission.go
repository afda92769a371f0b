package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/observe"
	"github.com/admitgate/admitgate/gateway/internal/serving/auditqueue"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/breaker"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/conditions"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/reuse"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/webhook"
	"github.com/admitgate/admitgate/internal/tune"
)

const (
	// maxReviewLimit leaves room, within the contract's 128 MiB, for params and for what mutators add.
	maxReviewLimit = 64 << 20
	// offPathBytes bounds the views and replies of the shadows' calls and of those in Audit mode.
	offPathBytes = 32 << 20
	// routeWait is how long a call waits for a route that this replica lacks. The
	// leader registers a backend without waiting for the others, which are a moment behind.
	routeWait = time.Second
	// These lie between the budgets of two whole seconds of ?timeout=: below the apiserver's default of 10 s,
	// which a configuration that is written by hand may have, and below its limit of 30 s.
	fullBudgetByHand, fullBudgetRegistered = 8400 * time.Millisecond, 28400 * time.Millisecond
)

// teamAuditLimits are those of the queue for bindings in Audit mode, in which a namespace gets two workers.
var teamAuditLimits = auditqueue.Limits{Workers: 16, Events: 1000, Bytes: 8 << 20}

// AdmissionOptions are the limits on the path of a review.
type AdmissionOptions struct {
	MaxReviewBytes   int64
	MaxInflightBytes int64
	MaxBackendCalls  int
	AuditWorkers     int
	AuditQueueSize   int
	AuditQueueBytes  int64
}

func (o *AdmissionOptions) validate() error {
	switch {
	case o.MaxReviewBytes <= 0 || o.MaxReviewBytes > maxReviewLimit:
		return fmt.Errorf("--max-review-bytes must be above 0 and at most %d", maxReviewLimit)
	case capacity.New(o.MaxInflightBytes).Largest() < o.MaxReviewBytes:
		return errors.New("three quarters of --max-inflight-bytes must hold one review of --max-review-bytes")
	case min(o.MaxBackendCalls, o.AuditWorkers, o.AuditQueueSize, int(o.AuditQueueBytes)) <= 0:
		return errors.New(
			"--max-backend-calls, --audit-workers, --audit-queue-size and --audit-queue-bytes must be above 0")
	}
	return nil
}

// admission is the path of a review.
type admission struct {
	handler     http.Handler
	dispatcher  *dispatch.Dispatcher
	cluster     call.Cluster
	namespaces  reconcile.Namespaces // nil without a cluster
	auditor     *auditqueue.Auditor
	teamAuditor *auditqueue.Auditor
	breakers    *breaker.Set
	answers     *reuse.Cache
	observer    *observe.Observer
	floor       tune.HeapFloor
	tasks       []func(context.Context)
}

func (s *server) newAdmission(ctx context.Context) (*admission, error) {
	o := s.Admission
	if err := o.validate(); err != nil {
		return nil, err
	}
	a := &admission{observer: s.observer, breakers: breaker.NewSet(o.MaxBackendCalls, s.observer.Registry, s.log)}
	a.answers = reuse.NewCache()
	a.floor.Fit(0)
	a.auditor = auditqueue.New(auditqueue.Limits{
		Workers: o.AuditWorkers, Events: o.AuditQueueSize, Bytes: int(o.AuditQueueBytes),
	}, s.observer, s.log)
	a.teamAuditor = auditqueue.New(teamAuditLimits, s.observer, s.log)
	a.teamAuditor.SetBackends(teamAuditLimits.Workers / 2)
	a.tasks = append(a.tasks, a.auditor.Run, a.teamAuditor.Run)

	var services dispatch.ServiceReader
	var reader call.Cluster = cluster.None{}
	if s.client != nil {
		live, err := cluster.NewLive(s.client.Config)
		if err != nil {
			return nil, err
		}
		reader = live
		a.namespaces = live
		services = live
		_ = live.ReadVersion(ctx) // Before the first review. FollowVersion tries again, and logs the cause.
		a.tasks = append(a.tasks, live.Run, func(ctx context.Context) { live.FollowVersion(ctx, s.log) })
		s.client.Identify(ctx, s.log, a.auditor.SetSelf) // before the gateway's first write
	}
	a.cluster = reader
	inflight := capacity.New(o.MaxInflightBytes)
	dispatching := dispatch.Options{
		Cluster:       reader,
		Services:      services,
		ClusterDomain: s.Cluster.Domain,
		SkipsMutator:  conditions.NewPodMutators(s.exemptNamespaces()).Skips,
		Capacity:      inflight,
		FullBudget:    fullBudgetByHand,
		Background: dispatch.Queued{
			Auditor: a.auditor, TeamAuditor: a.teamAuditor, Capacity: capacity.New(offPathBytes),
		},
	}
	options := webhook.Options{
		MaxReviewBytes: o.MaxReviewBytes, Capacity: inflight,
		Decided: s.observer.Decided, Rejected: s.observer.Metrics.Rejected,
	}
	if s.mode.Registers() {
		dispatching.RouteWait = routeWait
		dispatching.FullBudget = fullBudgetRegistered
		options.ProbeNamespace = s.Cluster.Namespace
	}
	a.dispatcher = dispatch.New(dispatching)
	var err error
	if options.Decider, err = s.withEvents(a, a.dispatcher); err != nil {
		return nil, err
	}
	s.observer.Metrics.FollowInflight(inflight.Used)
	a.handler = s.observer.TraceReviews(webhook.NewHandler(options))
	return a, nil
}

func (a *admission) run(ctx context.Context) {
	kube.RunAll(ctx, a.tasks...)
	a.breakers.Close()
}

// publish is the one place where the path of a change meets the path of a review.
func (a *admission) publish(s *reconcile.Snapshot) {
	backends := slices.Concat(s.Backends, s.Shadows)
	a.observer.SetBackends(backends, s.Bindings, s.Waiting())
	// A binding needs no breaker: its namespace's share bounds what a sick server can cost.
	served := a.breakers.Wrap(a.observer.TraceCalls(backends))
	if s.Guard != nil {
		served = append(served, s.Guard)
	}
	served = append(served, a.observer.TraceCalls(s.Bindings)...)
	served = backend.WithCache(a.answers, served)
	if s.Routing != nil {
		a.dispatcher.SetTable(routing.NewRegisteredTable(served, s.Removed))
	} else {
		a.dispatcher.SetTable(routing.NewTable(served))
	}
	audited := 0
	for _, b := range backends {
		if b.Mode == apis.Audit {
			audited++
		}
	}
	a.auditor.SetBackends(audited)
	a.floor.Fit(s.Connections())
}
