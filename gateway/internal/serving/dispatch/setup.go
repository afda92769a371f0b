package dispatch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
)

// Options are a Dispatcher's dependencies and limits.
type Options struct {
	Cluster call.Cluster
	// Services tells which Pods are a backend's own. With nil, none is.
	Services ServiceReader
	// ClusterDomain is the DNS domain of the cluster's Services, if that is not cluster.local.
	ClusterDomain string
	// SkipsMutator reports whether the apiserver would leave a mutator out for the Pod of a template. It may be nil.
	SkipsMutator func(mutator *backend.Backend, pod *review.Review) bool
	// Capacity bounds the views and replies that reviews keep. Nil has no limit.
	Capacity *capacity.Capacity
	// Background takes the calls of shadows and of backends in Audit mode. The default is Inline.
	Background Background
	// FullBudget is the time from which a review never counts as hurried, whatever its backends need.
	// In a review with less than this, and less than its backends need, a call that is cut short fails closed.
	FullBudget time.Duration
	// RouteWait is how long a review waits for a route that the table lacks.
	RouteWait time.Duration
}

// Dispatcher decides reviews with the table that it was last given.
type Dispatcher struct {
	options Options
	current atomic.Pointer[pipeline]
}

// New returns a dispatcher that has no table yet.
func New(options Options) *Dispatcher {
	if options.Background == nil {
		options.Background = Inline{}
	}
	return &Dispatcher{options: options}
}

// SetTable replaces the table. Reviews in progress finish with the old one. Calls of it must not overlap.
func (d *Dispatcher) SetTable(table *routing.Table) {
	previous := d.current.Load()
	d.current.Store(newPipeline(table, d.options, previous))
	if previous != nil {
		close(previous.replaced)
	}
}

// awaitRoute returns the first pipeline that has a route, or nil after the wait.
func (d *Dispatcher) awaitRoute(ctx context.Context, route routing.Route, wait time.Duration) *pipeline {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		p := d.current.Load()
		if p.table.Has(route) {
			return p
		}
		select {
		case <-p.replaced:
		case <-ctx.Done():
			return nil
		}
	}
}

// newPipeline takes over the quotas of the previous pipeline, which may be nil.
func newPipeline(table *routing.Table, options Options, previous *pipeline) *pipeline {
	var before *quotas
	if previous != nil {
		before = previous.quotas
	}
	quotas := newQuotas(table.Called(), before)
	p := buildStacks(table, options, quotas, mergeViews(table.Called()))
	p.replaced = make(chan struct{})
	p.simulation = sync.OnceValue(func() *pipeline {
		options.Background = Inline{}
		// Each validator gets its own view. A merged one would hide from a test a read that it forgot to declare.
		return buildStacks(table, options, quotas, nil)
	})
	return p
}

func buildStacks(
	table *routing.Table, options Options, quotas *quotas, mergedViews map[*backend.Backend]*reads.Set,
) *pipeline {
	p := &pipeline{table: table, options: options, quotas: quotas, stacks: map[*backend.Backend]stack{}}
	p.downServers = findDownServers(table.Called(), options.ClusterDomain)
	for _, b := range table.Called() {
		if b.MayPlay(routing.Validate) {
			p.stacks[b] = p.newStack(b.WithMergedView(mergedViews[b]))
		}
	}
	return p
}
