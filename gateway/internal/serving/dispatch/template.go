package dispatch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/chain"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/gateway/internal/serving/workload"
	"github.com/admitgate/admitgate/internal/review"
)

// template runs the inner layers on the Pod that a workload would make, and words their verdict for the workload.
// The review must have a template: see hasTemplateFor.
type template struct {
	next    Evaluator
	backend *backend.Backend
}

func (e template) Evaluate(ctx context.Context, s *Subject) verdict.Outcome {
	t := s.phase.podTemplate()
	t.mutating.Do(func() { t.mutate(ctx, s.phase, e.backend) })
	if t.failed != nil {
		return e.withoutPod(t)
	}
	outcome := e.next.Evaluate(ctx, t.pod)
	outcome.PodTemplate = true
	t.pod.Read(func(pod *review.Review) { outcome.Verdict = t.template.Translate(outcome.Verdict, pod.Object) })
	return outcome
}

// withoutPod is the outcome when a mutator has failed closed. The validator's own policy decides what that means,
// unless it would not have seen the Pod.
func (e template) withoutPod(t *templatePod) verdict.Outcome {
	outcome := verdict.Outcome{Policy: e.backend.Policy, PodTemplate: true}
	if outcome.Skip, _ = t.pod.Selects(e.backend, t.pod.Review()); outcome.Skip == "" {
		reason := "the Pod of the template cannot be made, as the mutator " + t.failed.Backend + " fails"
		outcome.Failure = &verdict.Failure{
			Cause:  verdict.MutatorFailed,
			Late:   t.failed.Failure.OutOfTime(),
			Reason: reason + " (" + string(t.failed.Failure.Cause) + ")",
		}
	}
	return outcome
}

// templatePod is the Pod of a review's template, which all its validators share.
type templatePod struct {
	finding  sync.Once
	template *workload.Template // nil if the review brings no template to judge
	pod      *Subject
	// copied is set if a controller has taken the template from a workload, which has been judged.
	copied bool

	mutating call.Once
	// failed is the outcome of a mutator without which the Pod is not the one that would be judged, or nil.
	failed *verdict.Outcome
}

// podTemplate returns the review's template. Its Pod has not been mutated until a template layer has run.
func (ph *phase) podTemplate() *templatePod {
	t := &ph.template
	t.finding.Do(func() {
		ph.root.Read(func(r *review.Review) {
			if t.template = workload.TemplateOf(r); t.template == nil {
				t.template = workload.CopiedTemplateOf(r)
				t.copied = true
			}
		})
		if t.template != nil {
			t.pod = ph.root.Derive(t.template.Pod)
		}
	})
	return t
}

// hasTemplateFor reports whether the review has a template that a backend may have to judge.
// The backend's objectSelector has to wait for the mutators.
func (ph *phase) hasTemplateFor(b *backend.Backend) bool {
	t := ph.podTemplate()
	// A webhook can add a fault to a copy. That must not be stored if the Pods of a stored template are waived.
	if t.copied && !b.AllowsExistingPods() {
		return false
	}
	return t.template != nil && t.pod.RulesOut(b) != match.NamespaceSelector
}

// mutate takes the Pod through the admission plug-ins and every mutating route, and leaves the validators their time.
// If a mutator denies the Pod, the workload is still judged: that denial comes when the controller creates the Pod.
func (t *templatePod) mutate(ctx context.Context, ph *phase, judge *backend.Backend) {
	deadline, _ := ctx.Deadline()
	reserved := min(max(judge.Timeout, ph.longestTemplateTimeout()), time.Until(deadline)/2)
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(-reserved))
	defer cancel()

	lookup := ph.session.NewLookup()
	pod, failed := MutateOnEachRoute(ph.pipeline.table, t.template.ForMutators(lookup),
		func(route routing.Route, pod *review.Review) Mutation { return t.mutateOn(ctx, ph, route, pod) },
		func(pod *review.Review) *review.Review { return workload.Admitted(pod, lookup) })
	if !failed {
		pod = t.template.ForValidators(pod.Object, lookup)
	}
	t.pod = t.pod.Derive(pod)
}

// mutateOn takes the Pod through the enforced mutators of one route that the apiserver would call for it.
func (t *templatePod) mutateOn(ctx context.Context, ph *phase, route routing.Route, r *review.Review) Mutation {
	table, skips := ph.pipeline.table, ph.pipeline.options.SkipsMutator
	var mutators []*backend.Backend
	for _, b := range table.On(route, r) {
		if b.Mode == apis.Enforce && (skips == nil || !skips(b, r)) {
			mutators = append(mutators, ignoringDryRun(b))
		}
	}
	pod := t.pod.Derive(r)
	onRoute := chain.Chain{Table: table, Route: route, Mutators: mutators, Queue: chain.NoQueue{}}
	outcomes := onRoute.Run(ctx, pod.Document)
	for _, o := range outcomes {
		if o.Skip != "" {
			continue
		}
		o.PodTemplate = true
		ph.result.TemplateMutations = append(ph.result.TemplateMutations, o)
		if t.failed == nil && o.Failure != nil && o.FailsClosed && !hasMatchConditions(mutators, o.Backend) {
			t.failed = &o
		}
	}
	return Mutation{Object: pod.Review().Object, Outcomes: outcomes, Ends: t.failed != nil}
}

// ignoringDryRun returns a mutator whose attached conditions, if it has any, see the Pod as no dry run.
func ignoringDryRun(b *backend.Backend) *backend.Backend {
	if conditions := b.Matcher.Conditions(); conditions != nil {
		return b.WithConditions(conditions.IgnoringDryRun())
	}
	return b
}

// longestTemplateTimeout returns the longest timeout among the validators of templates that a review waits for.
func (ph *phase) longestTemplateTimeout() (longest time.Duration) {
	for _, b := range ph.backends {
		if b.Mode != apis.Audit && b.JudgesTemplates() && ph.hasTemplateFor(b) {
			longest = max(longest, b.Timeout)
		}
	}
	return longest
}

// hasMatchConditions reports whether only the apiserver knows if a mutator sees a Pod.
// Its conditions may leave out its own server's Pods, whose workload must not be refused while it is down.
func hasMatchConditions(mutators []*backend.Backend, name string) bool {
	return slices.ContainsFunc(mutators, func(b *backend.Backend) bool {
		return b.Name() == name && len(b.MatchConditions) > 0
	})
}
