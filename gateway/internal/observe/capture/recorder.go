// Package capture keeps the reviews in which a backend denied, failed or differed from its shadow,
// and writes them as cases.
package capture

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/cases"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// maxPaths bounds the paths of a difference.
const maxPaths = 16

// Recorder turns results into captures.
type Recorder struct {
	Ring     *Ring
	Cluster  call.Cluster
	Redactor *redact.Redactor
}

// Record captures a review if it is of interest. It waits for nothing, and copies what it keeps.
func (r *Recorder) Record(result *dispatch.Result) {
	if slices.ContainsFunc(result.Outcomes, notable) {
		r.capture(result, nil)
	}
}

// RecordQueued is Record for a shadow's call, or one in Audit mode. The denial of a shadow that agrees has been
// captured with the original's call.
func (r *Recorder) RecordQueued(result *dispatch.QueuedResult) {
	switch comparison := result.Comparison; {
	case comparison == nil, comparison.Agreement == verdict.Unanswered:
		r.Record(result.Result)
	case comparison.Agreement == verdict.Differed:
		r.capture(result.Result, comparison)
	}
}

// capture takes the comparison of a shadow that differs, or nil.
func (r *Recorder) capture(result *dispatch.Result, comparison *verdict.Comparison) {
	differed := comparison != nil
	tainted := r.Redactor.Tainted(result.Review)
	shown, losses := redact.Review(result.Review, tainted)
	document := r.document(result, shown, losses)
	if !r.Ring.fits(document.Size()) { // before the objects are copied
		r.Ring.skip()
		return
	}
	request := redact.RequestOf(shown)
	c := &gatewayv1.Capture{
		Time: time.Now().UTC().Format(time.RFC3339Nano), Uid: request.UID, User: request.User,
		Operation: request.Operation,
		Resource:  request.Resource, Namespace: request.Namespace, Name: request.Name,
		Allowed: result.Decision.Allowed(), Object: string(document.Bytes()),
	}
	filter := redact.Filter{Tainted: tainted}
	outcomes := filter.Outcomes(result.Outcomes)
	for i := range outcomes {
		if differed || notable(outcomes[i]) {
			c.Calls = append(c.Calls, newCall(result.Route.Phase(), &outcomes[i]))
		}
	}
	if differed {
		sawSecrets := tainted || comparison.Original.SawSecrets ||
			slices.ContainsFunc(outcomes, func(o verdict.Outcome) bool { return o.SawSecrets })
		c.Difference = newDifference(comparison, sawSecrets)
		for _, skipped := range result.Skipped { // A shadow that was not called has no outcome.
			why := redact.Message(string(skipped.Why))
			c.Calls = append(c.Calls, &gatewayv1.Call{
				Backend: skipped.Backend, Phase: result.Route.Phase(), Outcome: "skipped", Message: why,
			})
		}
	}
	r.Ring.add(c)
}

func notable(o verdict.Outcome) bool {
	return o.Result() == verdict.Denied || o.Result() == verdict.Failed || len(o.Verdict.GetFailedRules()) > 0
}

// document returns a review as a case with no outcome. It refers to the review's memory.
func (r *Recorder) document(result *dispatch.Result, shown *review.Review, losses []string) *jsondoc.Value {
	document := jsondoc.NewObject()
	if result.Route.Role == routing.Validate {
		document = document.With(jsondoc.Pointer{"phase"}, jsondoc.NewString(cases.ValidatePhase))
	}
	var gaps []*jsondoc.Value
	for _, loss := range losses {
		gaps = append(gaps, jsondoc.NewString(loss))
	}
	if gaps != nil {
		document = document.With(jsondoc.Pointer{"gaps"}, jsondoc.NewArray(gaps...))
	}
	namespace, _ := jsondoc.ParseOptional(r.namespace(result)) // The gateway has encoded it.
	return document.
		With(jsondoc.Pointer{"namespaceObject"}, namespace).
		With(jsondoc.Pointer{"parent"}, parentOf(result)).
		With(jsondoc.Pointer{"manifest"}, admissionReview(shown))
}

// parentOf returns as much of a subresource's parent as the backends were given, or nil.
func parentOf(result *dispatch.Result) *jsondoc.Value {
	if result.Review.HoldsSecrets() { // it would be the Secret's own metadata
		return nil
	}
	if whole := result.ScaledParent; whole != nil {
		return whole.With(jsondoc.Pointer{"metadata", "managedFields"}, nil).With(review.LastApplied, nil)
	}
	metadata, _ := jsondoc.ParseOptional(result.Parent) // The gateway has encoded it.
	return metadata
}

// namespace returns the Namespace that the backends were given, or else the cached one, or nil.
func (r *Recorder) namespace(result *dispatch.Result) []byte {
	request := result.Review.Request
	if result.Namespace != nil || !rules.Namespaced(request) {
		return result.Namespace
	}
	// With no time for a read, only the cache can answer.
	ctx, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	_, namespace, _ := r.Cluster.Namespace(ctx, request.GetNamespace()) // A replay says so if it lacks the Namespace.
	return namespace
}

func newCall(phase string, o *verdict.Outcome) *gatewayv1.Call {
	var message string
	switch {
	case o.Failure != nil:
		message = o.Failure.Error() // without the backend's own error text, which is for the requester
	case o.Result() == verdict.Denied:
		message = o.Message()
	case o.FailedRules() != nil:
		message = "cannot evaluate " + strings.Join(o.FailedRules(), ", ")
	}
	return &gatewayv1.Call{
		Backend: o.Backend, Phase: phase, Mode: string(o.Mode), Outcome: string(o.Result()),
		Message:      redact.Message(message),
		Enforced:     o.Enforced(),
		Milliseconds: float64(o.Took.Microseconds()) / 1000, PodTemplate: o.PodTemplate,
	}
}

func newDifference(c *verdict.Comparison, sawSecrets bool) *gatewayv1.Difference {
	d := &gatewayv1.Difference{Original: c.Original.Backend, OriginalDenied: c.Original.Denied}
	if sawSecrets { // a key can hold a secret too
		return d
	}
	for _, path := range c.Paths[:min(len(c.Paths), maxPaths)] {
		d.Paths = append(d.Paths, redact.Name(path))
	}
	return d
}
