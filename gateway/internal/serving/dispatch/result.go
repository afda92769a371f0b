package dispatch

import (
	"slices"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
)

// Result is one decided review. Like the review, it belongs to one goroutine at a time.
type Result struct {
	Route routing.Route
	// Review is as it came in.
	Review *review.Review
	// Outcomes are those of the backends that were not skipped, in Backend order.
	Outcomes []verdict.Outcome
	// Skipped are the other backends that were considered.
	Skipped []Skipped
	// TemplateMutations are the outcomes of the mutators that made the Pod of a workload's template.
	// They are to be reported, and have no part in the Decision.
	TemplateMutations []verdict.Outcome

	Decision verdict.Decision
	// Object is the object after the mutators, and Patch leads to it from the review's.
	Object *jsondoc.Value
	Patch  jsondoc.Patch
	Took   time.Duration
	// Namespace and Parent are their metadata as JSON, if a backend needed them read.
	Namespace, Parent []byte
	// ScaledParent is the whole parent before the write, if a validator followed a scale to it.
	ScaledParent *jsondoc.Value
}

// QueuedResult is one call that was made after its review had been answered: a shadow's, or one in Audit mode.
type QueuedResult struct {
	// Result has at most the outcome of that call, and the Decision of the review.
	*Result
	// Comparison is how a shadow relates to its original. It is nil for a call in Audit mode.
	Comparison *verdict.Comparison
}

// FailedOpen reports whether the review admitted a real write although an outcome's call, in Enforce mode, failed.
// Events, the decision log's list of such writes, and `admitgate status` all go by this.
func (r *Result) FailedOpen(o *verdict.Outcome) bool {
	return o.Failure != nil && o.Mode == apis.Enforce && r.Decision.Allowed() && !r.Review.Request.GetDryRun()
}

// Skipped is a backend that did not see a review.
type Skipped struct {
	Backend string
	Why     match.Skip
}

func (r *Result) addSkip(backend string, why match.Skip) {
	r.Skipped = append(r.Skipped, Skipped{Backend: backend, Why: why})
}

// setOutcomes sorts the skips out of a phase's outcomes. A backend counts as skipped only if it
// has judged neither the object nor its template, and then for its reason about the object.
func (r *Result) setOutcomes(outcomes []verdict.Outcome) {
	r.Outcomes = outcomes[:0]
	var judgedTemplate []string
	for _, o := range outcomes {
		if o.Skip == "" {
			r.Outcomes = append(r.Outcomes, o)
		}
		if o.Skip == "" && o.PodTemplate {
			judgedTemplate = append(judgedTemplate, o.Backend)
		}
		if o.Skip != "" && !o.PodTemplate {
			r.addSkip(o.Backend, o.Skip)
		}
	}
	r.Skipped = slices.DeleteFunc(r.Skipped, func(s Skipped) bool { return slices.Contains(judgedTemplate, s.Backend) })
}
