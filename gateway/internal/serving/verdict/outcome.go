// Package verdict merges the outcomes of a review's calls into one decision.
// It is pure: the same outcomes always give the same decision.
package verdict

import (
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Policy is what a backend's outcome counts for.
type Policy struct {
	Backend string
	Mode    apis.Mode
	// FailsClosed is never set outside Enforce mode.
	FailsClosed bool
	// Offer is set for a binding, whose Backend is then NAMESPACE/NAME.
	Offer string
	// Help is spec.help as one clean line. A binding has its offer's.
	Help string
	// ReadsCluster is set if the backend has the grant Cluster, so that its messages may quote other objects.
	ReadsCluster bool
}

// WithHelp returns a message of the backend, followed by its help if it has any.
func (p Policy) WithHelp(message string) string {
	if p.Help == "" {
		return message
	}
	return message + " (help: " + p.Help + ")"
}

// Outcome is how one call ended. It has one of a Verdict, a Failure and a Skip.
type Outcome struct {
	Policy
	Verdict *backendv1.Verdict
	Failure *Failure
	// Skip is why the backend was not called. Such an outcome is not given to Decide.
	Skip match.Skip
	// FindingsDropped is set if the verdict has lost its findings, for want of room.
	FindingsDropped bool
	// Changes is what a mutator changed, or outside Enforce would have. Its
	// values may be secret: only its paths are fit to show.
	Changes jsondoc.Patch
	// PatchDropped is set if a mutator's patch does not count, as it changes a controller's copy of a template.
	PatchDropped bool
	// Object is the object with those changes, or nil if there are none. It may hold secret values too.
	Object *jsondoc.Value
	// NormalObject is Object as the apiserver would show it to the next webhook, with its defaults.
	NormalObject *jsondoc.Value
	Took         time.Duration
	// SawSecrets is set if the backend was given secret values. What it wrote
	// may then repeat them, and is for the requester alone.
	SawSecrets bool
	// View is the backend's own reads, though it may have been sent a merged view. ViewMissed is set if View is the
	// whole object because the backend did not confirm a narrower one.
	View       *reads.Set
	ViewMissed bool
	// Reused is set if no call was made, because the answer to an equal one was at hand.
	// ReuseDeclined is set if an anonymous call had to be made again with the full request.
	Reused, ReuseDeclined bool
	// Wave is the same, and above 0, for the mutators of a review that were called together.
	Wave int
	// PodTemplate is set if the backend judged the Pod that the review's workload would make.
	PodTemplate bool
	// Waived has the findings of a denial that do not count, in their order. The denial stands unless AllWaived.
	Waived    []Waiver
	AllWaived bool
	// StoredFailure is why the backend could not judge the stored object, if it was asked to.
	StoredFailure *Failure
	// OwnPodOf is set if a fail-closed backend's failure is ignored. It names the backend that needs the review's Pod.
	OwnPodOf string
	// Changed is the path whose change keeps a stored fault from being waived, if there is one.
	Changed string
}

// Result is an outcome in one word.
type Result string

// The results.
const (
	Allowed Result = "allowed"
	Patched Result = "patched"
	Denied  Result = "denied"
	Waived  Result = "waived"
	Failed  Result = "failed"
	Skipped Result = "skipped"
)

// Result returns how the call ended.
func (o *Outcome) Result() Result {
	switch {
	case o.Skip != "":
		return Skipped
	case o.Failure != nil:
		return Failed
	case o.AllWaived:
		return Waived
	case o.Verdict.GetDeny() != nil:
		return Denied
	case len(o.Changes) > 0:
		return Patched
	}
	return Allowed
}

// Loggable returns a text that the backend chose, such as a path, as it may go into a log.
func (o *Outcome) Loggable(text string, limit int) string {
	if o.SawSecrets {
		return "(withheld)"
	}
	return Line(text, limit)
}

// FailedRules returns the first rules that the backend could not evaluate, as they may go into a log.
func (o *Outcome) FailedRules() []string {
	rules := o.Verdict.GetFailedRules()
	if o.Failure != nil {
		rules = o.Failure.Rules
	}
	var names []string
	for _, rule := range rules[:min(len(rules), maxRules)] {
		names = append(names, o.Loggable(rule, maxRuleName))
	}
	return names
}

// FailedForMutator reports whether the backend was not called because a mutator had failed on a template's Pod.
// That failure is the mutator's, and is reported under its name.
func (o *Outcome) FailedForMutator() bool {
	return o.Failure != nil && o.Failure.Cause == MutatorFailed
}

// Enforced reports whether the outcome counts: the mode is Enforce, and it is no failure that is ignored.
func (o *Outcome) Enforced() bool {
	return o.Mode == apis.Enforce && (o.Failure == nil || o.FailsClosed)
}

// Cause is the kind of a failure. There are few, so it can label a metric.
type Cause string

// The causes.
const (
	// Timeout: the backend did not answer in time.
	Timeout Cause = "timeout"
	// Unavailable: the backend could not be reached.
	Unavailable Cause = "unavailable"
	// BackendError: the backend answered with an error.
	BackendError Cause = "error"
	// IllegalReply: the reply breaks the contract.
	IllegalReply Cause = "illegal_reply"
	// NotReady: the backend has not described itself, or cannot be used as configured.
	NotReady Cause = "not_ready"
	// MutatorFailed: a mutator failed on the Pod of a template, so the backend had nothing to judge.
	MutatorFailed Cause = "mutator_failed"
	// Lookup: the gateway could not read something that the call needs from the cluster.
	Lookup Cause = "lookup"
	// CircuitOpen: the backend's last calls all timed out or could not reach it.
	CircuitOpen Cause = "circuit_open"
	// Overloaded: there was no room for the call, or for its reply.
	Overloaded Cause = "overloaded"
	// Canceled: the apiserver went away first.
	Canceled Cause = "canceled"
	// Internal: the gateway panicked during the call.
	Internal Cause = "internal"
)

// Failure is a call that ended without a verdict.
type Failure struct {
	Cause Cause
	// Reason is in the gateway's own words, and safe to log.
	Reason string
	// Quote is the backend's error text. It may repeat parts of the object, so
	// it goes to the requester and nowhere else.
	Quote string
	// Rules are those that the backend says it could not evaluate.
	Rules []string
	// NotFound is set if the cause is an object that does not exist.
	NotFound bool
	// Late is set if more time might have helped, although the cause is not Timeout.
	Late bool
	// Stack is where the gateway panicked, if it did.
	Stack string
}

// OutOfTime reports whether the call might have succeeded with more time.
func (f *Failure) OutOfTime() bool {
	return f.Cause == Timeout || f.Late
}

// Error returns what is safe to log.
func (f *Failure) Error() string {
	return string(f.Cause) + ": " + f.Reason
}

// ForRequester returns the whole failure, quote included.
func (f *Failure) ForRequester() string {
	if f.Quote == "" {
		return f.Error()
	}
	return f.Error() + ": " + f.Quote
}
