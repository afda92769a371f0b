package dispatch

import (
	"context"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/internal/review"
)

// Plugins are the steps that the apiserver takes between its webhooks. Each may be nil.
type Plugins struct {
	// Readmit runs the admission plug-ins again, before a mutator is reinvoked.
	Readmit func(*review.Review) *review.Review
	// BeforeValidators turns the review that the mutators have left into the one that validators see.
	BeforeValidators func(*review.Review) *review.Review
}

// Simulate takes a review through every route as the apiserver would: the mutating ones in turn, up to a refusal,
// and then all the validating ones. It calls the backends in Audit mode in line, and no shadow.
// The results name every backend that was skipped.
func (d *Dispatcher) Simulate(
	ctx context.Context, r *review.Review, budget time.Duration, plugins Plugins,
) (results []*Result, _ error) {
	p := d.current.Load()
	if p == nil {
		return nil, ErrNoRoutes
	}
	p = p.simulation()
	r, refused := MutateOnEachRoute(p.table, r, func(route routing.Route, r *review.Review) Mutation {
		result := p.decide(ctx, route, p.table.On(route, r), r, budget)
		results = append(results, result)
		return Mutation{Object: result.Object, Outcomes: result.Outcomes, Ends: !result.Decision.Allowed()}
	}, plugins.Readmit)
	if refused {
		return results, nil
	}
	if plugins.BeforeValidators != nil {
		r = plugins.BeforeValidators(r)
	}
	return append(results, p.validateOnEachRoute(ctx, r, budget)...), nil
}

// SimulateValidation is Simulate for a review whose object has been through the mutators.
func (d *Dispatcher) SimulateValidation(
	ctx context.Context, r *review.Review, budget time.Duration,
) ([]*Result, error) {
	p := d.current.Load()
	if p == nil {
		return nil, ErrNoRoutes
	}
	return p.simulation().validateOnEachRoute(ctx, r, budget), nil
}

func (p *pipeline) validateOnEachRoute(ctx context.Context, r *review.Review, budget time.Duration) []*Result {
	var results []*Result
	for _, route := range p.table.Routes(routing.Validate) {
		results = append(results, p.decide(ctx, route, p.table.On(route, r), r, budget))
	}
	return results
}
