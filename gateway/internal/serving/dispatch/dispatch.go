// Package dispatch decides a review. It finds the backends of the review's route, runs the mutators as a chain or
// the validators side by side, and hands their outcomes to verdict.
//
// This file has the steps of a review, and stack.go the layers of one validator.
// Most other files hold one optional feature.
package dispatch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
	"github.com/admitgate/admitgate/gateway/internal/serving/chain"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/deadline"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/tune"
)

// The reasons for which a review cannot be decided.
var (
	ErrNoRoutes     = errors.New("the gateway has not loaded its Backends yet")
	ErrUnknownRoute = errors.New("there is no dedicated backend of that name and role")
)

// Decide runs the backends of one route, and returns within budget.
func (d *Dispatcher) Decide(
	ctx context.Context, route routing.Route, r *review.Review, budget time.Duration,
) (*Result, error) {
	p := d.current.Load()
	if p == nil {
		return nil, ErrNoRoutes
	}
	if !p.table.Has(route) {
		start := time.Now()
		if p = d.awaitRoute(ctx, route, min(d.options.RouteWait, budget/2)); p == nil {
			return nil, ErrUnknownRoute
		}
		budget -= time.Since(start)
	}
	return p.decide(ctx, route, p.table.Candidates(route, r), r, budget), nil
}

// pipeline is one table of backends, with the stack that newStack has built for each of its validators.
// A change of the Backends or of their health makes a new one, and a review reads one from start to end.
type pipeline struct {
	table   *routing.Table
	options Options
	quotas  *quotas
	stacks  map[*backend.Backend]stack
	// downServers are the backends whose Pods pass the failures of unreachable backends.
	downServers downServers

	// simulation returns the same pipeline with Inline as its background.
	simulation func() *pipeline
	// replaced is closed when the next pipeline is in place.
	replaced chan struct{}
}

// decide runs some backends of a route, and merges their outcomes.
func (p *pipeline) decide(
	ctx context.Context, route routing.Route, backends []*backend.Backend, r *review.Review, budget time.Duration,
) *Result {
	timed := deadline.NewLazy(ctx, time.Now().Add(budget))
	defer timed.Cancel()
	ctx = timed
	ph := p.newPhase(ctx, route, r, budget, p.options.Capacity)
	defer ph.session.Close()
	ph.backends = backends

	result := &ph.result
	if route.Role == routing.Mutate {
		result.setOutcomes(ph.mutate(ctx))
	} else {
		result.setOutcomes(ph.validate(ctx))
	}
	p.failClosedIfHurried(result, backends, budget) // A requester's short timeout must not make a backend fail open.
	result.Decision = verdict.Decide(route.Role, result.Outcomes)
	result.Object = ph.root.Review().Object
	if result.Decision.Allowed() {
		result.Patch = jsondoc.Diff(r.Object, result.Object)
	}
	return ph.finish(ctx)
}

// phase is one review on one route, while it is being decided.
type phase struct {
	pipeline *pipeline
	backends []*backend.Backend
	// root is the review's own object.
	root *Subject
	// session has the review's reads of the cluster, and its claim on memory.
	session *call.Session
	start   time.Time
	result  Result

	// Each of these belongs to one layer, which keeps there what the validators of a review share.
	stored         storedObject
	template       templatePod
	storedTemplate storedTemplate
	quota          quotaClaim
	ownPod         ownPodLookup
	parent         followedParent

	// mu guards afterwards, which is what the layers want done once the review has been decided.
	mu         sync.Mutex
	afterwards []func(context.Context)
}

// newPhase begins a review whose views and replies count against memory. The caller must close its session.
func (p *pipeline) newPhase(
	ctx context.Context, route routing.Route, r *review.Review, budget time.Duration, memory *capacity.Capacity,
) *phase {
	ph := &phase{pipeline: p, start: time.Now(), result: Result{Route: route, Review: r}}
	ph.session = call.NewSession(ctx, r, budget, p.options.Cluster, memory)
	ph.root = &Subject{Document: call.NewDocument(ph.session, r), phase: ph}
	return ph
}

// mutate runs the mutators one after the other, and leaves their changes in the review's own object.
func (ph *phase) mutate(ctx context.Context) []verdict.Outcome {
	mutators := chain.Chain{
		Table: ph.pipeline.table, Route: ph.result.Route, Mutators: ph.backends,
		Queue: ph.pipeline.options.Background.forChain(ph.root), Waive: ph.root.waiveForOwnPod,
	}
	return mutators.Run(ctx, ph.root.Document)
}

// validate runs the validators side by side, and returns their outcomes in the order of the backends.
// The calls of those that have the same server are gathered, so that its client can send them together.
func (ph *phase) validate(ctx context.Context) []verdict.Outcome {
	tasks := ph.tasks()
	outcomes := make([]verdict.Outcome, len(tasks))
	for i := range tasks {
		tasks[i].outcome = &outcomes[i]
		ph.session.Expect(tasks[i].backend)
	}
	tasks = slices.DeleteFunc(tasks, ph.reuseAllow)
	gathered := gatherings(ctx, tasks) // It is empty unless validators share a server.
	for _, gathering := range gathered {
		defer gathering.Close()
	}
	var others call.Group
	defer others.Wait() // Also after a panic, no evaluator may outlive the review.
	for i, t := range tasks {
		gathering := gathered[serverOf(t.backend)]
		evaluate := func() {
			if gathering == nil {
				tune.GrowStack()
				*t.outcome = t.Evaluate(ctx, ph.root)
				return
			}
			defer gathering.Pause() // The calls of the others need no longer wait for this validator.
			*t.outcome = t.Evaluate(gathering.Context(), ph.root)
		}
		if i < len(tasks)-1 {
			others.Go(evaluate)
		} else {
			evaluate()
		}
	}
	others.Wait()
	return outcomes
}

// task is an evaluator that a review runs.
type task struct {
	Evaluator
	backend *backend.Backend
	// passesAllow is set if it judges the review's own object, and a reused allow can take its place.
	passesAllow bool
	// outcome is where its outcome goes.
	outcome *verdict.Outcome
}

// tasks returns the layers to run for each validator. One whose rules or selectors plainly
// leave the review out is skipped here, so that it costs no goroutine.
func (ph *phase) tasks() []task {
	request := ph.root.Request()
	tasks := make([]task, 0, len(ph.backends))
	for _, b := range ph.backends {
		stack := ph.pipeline.stacks[b]
		switch skip := ph.root.RulesOut(b); {
		case follows(b, request, skip): // The write is to a subresource, and changes what the validator reads.
			tasks = append(tasks, task{Evaluator: stack.parent, backend: stack.backend})
		case skip == "":
			tasks = append(tasks, task{Evaluator: stack.object, backend: stack.backend, passesAllow: stack.passesAllow})
		default:
			ph.result.addSkip(b.Name(), skip)
		}
		if template := stack.forTemplate(b, request); template != nil && ph.hasTemplateFor(b) {
			tasks = append(tasks, task{Evaluator: template, backend: stack.backend})
		}
	}
	return tasks
}

// after adds a function that is called once the review has been decided.
func (ph *phase) after(do func(context.Context)) {
	ph.mu.Lock()
	defer ph.mu.Unlock()
	ph.afterwards = append(ph.afterwards, do)
}

// finish returns the result, once it has its decision and no evaluator is running.
func (ph *phase) finish(ctx context.Context) *Result {
	for _, do := range ph.afterwards {
		do(ctx)
	}
	result := ph.result
	result.Namespace, result.Parent = ph.session.Metadata()
	result.Took = time.Since(ph.start)
	return &result
}
