// Package chain applies the mutators of one route in order, each to the output of the one before.
// It is a loop and not a stack of layers, because take-back, conflicts and early calls need the whole chain.
package chain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/mutation"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/takeback"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Queue takes the calls that are made after the review has been answered. It is called at a mutator's turn.
type Queue interface {
	// Audit takes the call of a mutator in Audit mode. If it declines, the chain makes the call, to no effect.
	Audit(b *backend.Backend) (taken bool)
	// Shadow takes the calls of a mutator's shadows, which are compared with its outcome.
	Shadow(b *backend.Backend, outcome *verdict.Outcome)
}

// NoQueue is the Queue of a review that calls nobody later.
type NoQueue struct{}

// Audit implements Queue.
func (NoQueue) Audit(*backend.Backend) bool { return false }

// Shadow implements Queue.
func (NoQueue) Shadow(*backend.Backend, *verdict.Outcome) {}

// Chain is the mutators of one route.
type Chain struct {
	Table    *routing.Table
	Route    routing.Route
	Mutators []*backend.Backend
	Queue    Queue
	// Waive, if set, may change a mutator's failure into one that is ignored.
	Waive func(context.Context, *backend.Backend, *verdict.Outcome)
}

// run is one pass of a document through a chain.
type run struct {
	Chain
	document *call.Document
	outcomes []verdict.Outcome
	refused  bool

	// start is the time by which exceptions expire.
	start  time.Time
	budget timeBudget
	// spentUntil is the moment up to which the budget has been charged.
	spentUntil time.Time
	lookahead  *lookahead // or nil

	// draft keeps what the mutators wrote apart from the document, which has their defaults too.
	// The history and take-back go by what was written.
	draft    apiobject.Draft
	history  mutation.History
	takeBack *takeback.Session // or nil
	// recorded are the backends whose additions takeBack has.
	recorded []string
	// lastOutput is the object as each mutator that may be reinvoked left it.
	lastOutput map[*backend.Backend]*jsondoc.Value
}

// Run returns the outcomes in order, and leaves in the document the mutated object, to which the apiserver has yet to
// add the defaults. ctx must have a deadline.
// It goes on after a refusal, so that the client hears every denial at once.
func (c Chain) Run(ctx context.Context, document *call.Document) []verdict.Outcome {
	r := &run{Chain: c, document: document, lastOutput: map[*backend.Backend]*jsondoc.Value{}}
	r.outcomes = make([]verdict.Outcome, 0, len(c.Mutators))
	var covering, reinvoked []*backend.Backend
	for _, b := range c.Mutators {
		if skip := call.SkipByRules(b, document.Request()); skip != "" {
			r.outcomes = append(r.outcomes, call.Skipped(b, skip))
			continue
		}
		covering = append(covering, b)
		if b.Mutation.Reinvoke && b.Mode == apis.Enforce {
			reinvoked = append(reinvoked, b)
		}
	}
	if !document.Request().GetHousekeeping() {
		r.beginTakeBack(covering)
	}
	deadline, _ := ctx.Deadline()
	r.start = time.Now()
	r.spentUntil = r.start
	r.budget = newTimeBudget(deadline.Sub(r.start), covering, reinvoked)
	r.draft = apiobject.NewDraft(r.object())
	r.history.Add("", r.object())

	r.lookahead = newLookahead(ctx, r, covering)
	for _, b := range covering {
		r.turn(ctx, b, r.invokeFirst)
		r.lookahead.advance()
	}
	r.lookahead.stop()
	r.lookahead = nil
	for _, b := range reinvoked {
		r.turn(ctx, b, r.invokeAgain)
	}
	if result := r.draft.Result(); result != r.object() {
		document.SetObject(result)
	}
	if r.takeBack != nil {
		r.endTakeBack()
	}
	return r.outcomes
}

func (r *run) object() *jsondoc.Value {
	return r.document.Review().Object
}

func (r *run) turn(ctx context.Context, b *backend.Backend, invoke func(context.Context, *backend.Backend)) {
	r.budget.begin(b)
	invoke(ctx, b)
	r.spendTime(b)
}

// spendTime charges the budget for the time that has passed in a mutator's turn.
func (r *run) spendTime(b *backend.Backend) {
	now := time.Now()
	r.budget.spend(b, now.Sub(r.spentUntil))
	r.spentUntil = now
}

func (r *run) invokeFirst(ctx context.Context, b *backend.Backend) {
	if b.Mode == apis.Audit && r.sparing(b) == nil && r.Queue.Audit(b) {
		return
	}
	outcome := r.invoke(ctx, b)
	if (outcome.Failure != nil || outcome.PatchDropped) && r.takesBack(b) && !r.repeats(b) {
		r.write(b, r.draft.Rewritten(r.takeBack.Restore(b.Name(), r.draft.Written())))
	}
	if outcome.Verdict != nil && !outcome.AllWaived && b.Mutation.Reinvoke {
		r.lastOutput[b] = r.object()
	}
}

// invokeAgain calls a mutator once more if a later one has changed the object.
func (r *run) invokeAgain(ctx context.Context, b *backend.Backend) {
	if output := r.lastOutput[b]; output != nil && !r.refused && !jsondoc.Equal(output, r.object()) {
		r.invoke(ctx, b)
	}
}

// invoke calls a mutator if it matches now, and applies its patch if its mode allows.
func (r *run) invoke(ctx context.Context, b *backend.Backend) *verdict.Outcome {
	outcome := r.evaluate(ctx, b)
	if !outcome.AllWaived { // A mutator that was not called has no answer to compare.
		r.Queue.Shadow(b, &outcome)
	}
	if r.Waive != nil {
		r.Waive(ctx, b, &outcome)
	}
	r.dropRevisionPatch(&outcome)
	next := r.draft
	if outcome.Object != nil {
		next = next.Patched(outcome.Object, outcome.NormalObject)
	}
	if b.Mutation.OnConflict != apis.AllowOnConflict {
		reportConflicts(&outcome, r.history.Conflicts(b.Name(), outcome.Changes, next.Written()), b.Mutation.OnConflict)
	}
	if outcome.Result() == verdict.Patched && b.Mode == apis.Enforce {
		if r.takesBack(b) {
			r.takeBack.Record(b.Name(), r.draft.Written(), next.Written())
			r.recorded = append(r.recorded, b.Name())
		}
		r.write(b, next)
	}
	r.refused = r.refused || outcome.Refuses()
	r.outcomes = append(r.outcomes, outcome)
	return &outcome
}

// evaluate returns a mutator's outcome for the object as it stands.
func (r *run) evaluate(ctx context.Context, b *backend.Backend) verdict.Outcome {
	if outcome := r.screen(b); outcome != nil {
		return *outcome
	}
	if r.lookahead != nil {
		return r.lookahead.evaluate(ctx)
	}
	c := r.newCall(b)
	c.Send(ctx, r.budget.timeout(b))
	return c.Outcome()
}

// newCall makes the call of the mutator whose turn it is.
func (r *run) newCall(b *backend.Backend) *call.Call {
	c := call.New(r.document, b, routing.Mutate)
	c.MaxWait = r.budget.spare(b)
	return c
}

// screen returns the outcome of a mutator that is not to be called for the object as it stands, or nil.
// An exception also spares an object from a mutator that is not ready.
func (r *run) screen(b *backend.Backend) *verdict.Outcome {
	outcome := r.document.Screen(b, routing.Mutate, r.selected(b))
	if outcome != nil && outcome.Skip != "" {
		return outcome
	}
	if exception := r.sparing(b); exception != nil {
		return new(exception.Spared(b.Policy))
	}
	return outcome
}

// sparing returns the exception that spares the object as it stands from a mutator, or nil.
func (r *run) sparing(b *backend.Backend) *verdict.Exception {
	if covering := verdict.Covering(b.Exceptions, apis.Mutator, r.document.Review(), r.start); len(covering) > 0 {
		return covering[0]
	}
	return nil
}

// selected returns the review that a mutator's selectors judge.
func (r *run) selected(b *backend.Backend) *review.Review {
	if r.takesBack(b) {
		// Otherwise the old object's label would bring back what removing it is meant to remove.
		return withoutOldObject(r.document.Review())
	}
	return r.document.Review()
}

func (r *run) write(b *backend.Backend, draft apiobject.Draft) {
	r.draft = draft
	r.history.Add(b.Name(), draft.Written())
	r.document.SetObject(draft.Shown())
}

// reportConflicts adds warnings to an outcome, or turns it into a denial.
func reportConflicts(o *verdict.Outcome, conflicts []mutation.Conflict, policy apis.OnConflict) {
	if len(conflicts) == 0 {
		return
	}
	texts := make([]string, len(conflicts))
	for i, conflict := range conflicts {
		texts[i] = fmt.Sprintf("overwrites %s, which %s wrote", conflict.Path, conflict.Earlier)
	}
	if policy == apis.DenyOnConflict {
		o.Verdict = withWarnings(o.Verdict)
		o.Changes = nil
		o.Object = nil
		o.NormalObject = nil
		o.Verdict.Result = &backendv1.Verdict_Deny{Deny: &backendv1.Deny{Message: strings.Join(texts, ", and ")}}
	} else {
		o.Verdict = withWarnings(o.Verdict, texts...)
	}
}

// withWarnings returns a copy of v with the gateway's warnings ahead of the backend's own.
func withWarnings(v *backendv1.Verdict, texts ...string) *backendv1.Verdict {
	v = proto.CloneOf(v)
	v.Warnings = slices.Concat(texts, v.GetWarnings())
	return v
}
