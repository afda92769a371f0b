package observe

import (
	"cmp"
	"context"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/observe/alert"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/observe/tracing"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Decided reports a review. It waits for nothing, and keeps nothing of result.
func (o *Observer) Decided(ctx context.Context, result *dispatch.Result) {
	filter := redact.Filter{Tainted: o.Redactor.Tainted(result.Review)}
	outcomes := filter.Outcomes(result.Outcomes)
	o.Metrics.Decided(result, outcomes)
	for i := range result.TemplateMutations {
		o.noteTemplateMutation(result, &result.TemplateMutations[i])
	}
	o.noteProblems(result, outcomes)
	o.raiseFindings(result, outcomes)
	o.decisions.Write(ctx, result, outcomes)
	if o.Events != nil {
		o.Events.Record(result, outcomes, filter.Tainted)
	}
	if o.Capture != nil {
		o.Capture.Record(result)
	}
	if o.tracer != nil {
		tracing.Decided(ctx, result)
	}
}

// Called reports a shadow's call, or one in Audit mode. It implements auditqueue.Observer.
func (o *Observer) Called(ctx context.Context, queued *dispatch.QueuedResult) {
	result := queued.Result
	filter := redact.Filter{Tainted: o.Redactor.Tainted(result.Review)}
	outcomes := filter.Outcomes(result.Outcomes)
	o.Metrics.Called(queued, outcomes)
	for i := range result.TemplateMutations {
		// Off the request path, a lack of room says nothing about the mutator.
		if m := &result.TemplateMutations[i]; m.Failure == nil || m.Failure.Cause != verdict.Overloaded {
			o.noteTemplateMutation(result, m)
		}
	}
	o.noteProblems(result, outcomes)
	if queued.Comparison == nil { // A shadow is only on trial.
		o.raiseFindings(result, outcomes)
	}
	o.decisions.WriteQueued(ctx, queued, outcomes)
	if o.Capture != nil {
		o.Capture.RecordQueued(queued)
	}
}

func (o *Observer) noteTemplateMutation(result *dispatch.Result, mutation *verdict.Outcome) {
	o.Metrics.MutatedTemplate(mutation)
	o.noteFailures(result, routing.Mutate, mutation)
}

// noteProblems logs the failures and the dropped patches of the cluster's own backends. Of a binding it logs only a
// panic, which is the gateway's fault, so that a team can crowd no warning out of the log.
func (o *Observer) noteProblems(result *dispatch.Result, outcomes []verdict.Outcome) {
	for i := range outcomes {
		outcome := &outcomes[i]
		if outcome.Offer != "" {
			o.notePanic(outcome)
			continue
		}
		o.noteFailures(result, result.Route.Role, outcome)
		if outcome.PatchDropped {
			request := redact.RequestOf(result.Review)
			o.Log.Warn("patch dropped", "backend", outcome.Backend, "resource", request.Resource,
				"namespace", request.Namespace, "name", request.Name,
				"reason", "it changes a controller's copy of a template")
		}
	}
}

// noteFailures tells of a failed call, and of what has failed behind a verdict.
func (o *Observer) noteFailures(result *dispatch.Result, role backendv1.Role, outcome *verdict.Outcome) {
	rules := outcome.FailedRules()
	if outcome.Failure == nil && outcome.StoredFailure == nil && rules == nil || outcome.FailedForMutator() {
		return
	}
	log := o.Log.With("backend", outcome.Backend, "phase", routing.Route{Role: role}.Phase(),
		"uid", redact.Name(result.Review.Request.GetUid()))
	if rules != nil {
		log = log.With("rules", rules)
	}
	if outcome.PodTemplate {
		log = log.With("podTemplate", true)
	}
	failure := cmp.Or(outcome.Failure, outcome.StoredFailure)
	switch {
	case outcome.Failure != nil:
		log.Warn("backend call failed", "cause", failure.Cause, "reason", failure.Reason, "failOpen",
			!outcome.FailsClosed)
	case outcome.StoredFailure != nil:
		log.Warn("backend cannot judge the stored object", "cause", failure.Cause, "reason", failure.Reason)
	default:
		failure = &verdict.Failure{Cause: verdict.BackendError, Reason: "it gave a verdict without some of its rules"}
		log.Warn("backend cannot evaluate some rules")
	}
	o.LastErrors.Note(outcome.Backend, failure, rules)
	o.notePanic(outcome)
}

func (o *Observer) notePanic(outcome *verdict.Outcome) {
	if failure := cmp.Or(outcome.Failure, outcome.StoredFailure); failure != nil && failure.Stack != "" {
		o.Log.Error("panic in a call", "backend", outcome.Backend, "stack", failure.Stack)
	}
}

// raiseFindings counts the findings about a real write, and sends their alerts. What is waived has been accepted,
// and a team can page nobody.
func (o *Observer) raiseFindings(result *dispatch.Result, outcomes []verdict.Outcome) {
	if result.Review.Request.GetDryRun() {
		return
	}
	for i := range outcomes {
		if outcome := &outcomes[i]; outcome.Offer == "" && outcome.Failure == nil && !outcome.AllWaived {
			o.raise(result, outcome)
		}
	}
}

func (o *Observer) raise(result *dispatch.Result, outcome *verdict.Outcome) {
	for _, finding := range redact.AlertFindings(result.Review, outcome) {
		o.Metrics.Found(outcome.Backend, finding.Severity)
		if o.alerts.Any() {
			o.alerts.Send(&alert.Alert{
				Time: time.Now().UTC(), Backend: outcome.Backend, Mode: outcome.Mode, Phase: result.Route.Phase(),
				Finding: finding, Request: redact.RequestOf(result.Review), Admitted: result.Decision.Allowed(),
			})
		}
	}
}
