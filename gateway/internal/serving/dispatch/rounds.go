package dispatch

import (
	"cmp"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
)

// Mutation is what the mutators of one route have made of a review.
type Mutation struct {
	Object   *jsondoc.Value
	Outcomes []verdict.Outcome
	// Ends is set if no further route is to be called, as after a refusal.
	Ends bool
}

// MutateOnEachRoute takes a review through the mutating routes as the apiserver would: each in turn, and then once more
// those of the mutators with reinvoke whose object has changed since. It leaves out a repeated call that would show a
// mutator nothing new. Between the two rounds it calls readmit, which may be nil, for the admission plug-ins.
//
// It returns the review that the routes leave. If one ends the rounds, it returns the review that this one was sent.
func MutateOnEachRoute(
	table *routing.Table, r *review.Review,
	mutate func(routing.Route, *review.Review) Mutation, readmit func(*review.Review) *review.Review,
) (_ *review.Review, ended bool) {
	w := rounds{table: table, review: r, mutate: mutate, written: r.Object, known: map[string]*jsondoc.Value{}}
	routes := table.Routes(routing.Mutate)
	for _, route := range routes {
		if w.isInFirstRound(route) && w.visit(route) {
			return w.review, true
		}
	}
	if len(w.known) == 0 || !w.changed {
		return w.review, false
	}
	if readmit != nil {
		w.review = readmit(w.review)
	}
	for _, route := range routes {
		if w.isInSecondRound(route) && w.visit(route) {
			return w.review, true
		}
	}
	return w.review, false
}

// rounds is one review on its way through the mutating routes.
type rounds struct {
	table  *routing.Table
	review *review.Review
	mutate func(routing.Route, *review.Review) Mutation
	// written is the object before any mutator.
	written *jsondoc.Value
	// changed is set once any route has changed the object, even if a later one undoes that.
	changed bool
	// known has an object for each mutator with reinvoke that was called. Any other object is new to that mutator.
	known map[string]*jsondoc.Value
}

// isInFirstRound reports whether the first round calls a route. It calls all of them, except for the own route of a
// shared mutator that has nothing new to see.
func (w *rounds) isInFirstRound(route routing.Route) bool {
	b := w.table.Named(route.Backend)
	if b == nil || !routing.Repeats(b) {
		return true
	}
	known := cmp.Or(w.known[b.Name()], w.written)
	return call.SkipByRules(b, w.review.Request) == "" && !jsondoc.Equal(known, w.review.Object)
}

func (w *rounds) isInSecondRound(route routing.Route) bool {
	known, wasCalled := w.known[route.Backend]
	return wasCalled && !jsondoc.Equal(known, w.review.Object)
}

// visit calls a route, and reports whether that ends the rounds.
func (w *rounds) visit(route routing.Route) (ends bool) {
	before := w.review.Object
	mutation := w.mutate(route, w.review)
	if mutation.Ends {
		return true
	}
	// The apiserver adds the defaults after each webhook.
	w.review = w.review.WithObject(apiobject.KindOf(before).TryNormalizeChange(before, mutation.Object))
	w.changed = w.changed || !jsondoc.Equal(before, w.review.Object)

	// A mutator has not seen the patches that follow its call on the same route.
	lastPatch := -1
	for i, o := range mutation.Outcomes {
		if o.Result() == verdict.Patched && o.Mode == apis.Enforce {
			lastPatch = i
		}
	}
	for i, o := range mutation.Outcomes {
		if b := w.table.Named(o.Backend); o.Skip != "" || b == nil || !b.Mutation.Reinvoke {
			continue
		}
		w.known[o.Backend] = w.review.Object
		if i < lastPatch {
			w.known[o.Backend] = before
		}
	}
	return false
}
