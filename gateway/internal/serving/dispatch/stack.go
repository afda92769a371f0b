package dispatch

import (
	"context"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Evaluator gives one backend's outcome for a subject. A skip is an outcome too, with its reason.
// Each feature of a validator is an Evaluator that wraps another.
type Evaluator interface {
	Evaluate(ctx context.Context, s *Subject) verdict.Outcome
}

// Subject is one object as it stands, for the evaluators to judge. Its Document is the JSON with the lock on it.
// All the subjects of a review share its phase, and with that one table, one set of look-ups and one claim on memory.
type Subject struct {
	*call.Document
	phase *phase
}

// Derive returns the subject for another object of the same review, such as the stored object or a template's Pod.
func (s *Subject) Derive(r *review.Review) *Subject {
	return &Subject{Document: s.Document.Derive(r), phase: s.phase}
}

// stack is all the layers of one validator.
type stack struct {
	// backend is the validator as the layers call it.
	backend *backend.Backend
	// object judges the object of a review.
	object Evaluator
	// passesAllow is set if those layers leave an allow unchanged, so that a cached allow can bypass them.
	passesAllow bool
	// parent judges the parent of a subresource. It is nil for a backend that follows none.
	parent Evaluator
	// template judges the Pod that a workload would make. It is nil for a backend that does not.
	template Evaluator
	// excludedTemplate takes its place for a user whom the backend excludes. It is nil if Pods are never refused.
	excludedTemplate Evaluator
}

// newStack builds a validator's layers, from the inside. A new feature is a new line here, and also in newPodStack
// and newParentStack if it applies to templates or subresources. See passesAllow if it only acts on denials.
// Each with... function returns its argument unless the backend needs that layer with this table.
//
// What wraps each call that is really sent, such as a trace's span or the circuit breaker, is no Evaluator but
// a backend.Caller. Those are attached by publish, in gateway/admission.go.
func (p *pipeline) newStack(b *backend.Backend) stack {
	b = p.quotas.limitCalls(b)
	background := p.options.Background

	var object Evaluator = remote{b, routing.Validate}                              // makes the call
	object = background.withShadows(object, p.table.ShadowsOf(b), routing.Validate) // queues the shadows' calls
	object = withWaivers(object, b)                                                 // waives excepted and old findings
	object = p.quotas.withQuota(object, b)                                          // keeps a binding within its share
	object = selector{object, b, routing.Validate}                                  // matches, and checks readiness
	object = withOwnPods(object, b)                                                 // lets a down server's Pods start
	object = background.withAudit(object, b)                                        // queues it all, in Audit mode

	layers := stack{backend: b, object: object, passesAllow: passesAllow(object), parent: p.newParentStack(b)}
	judge := b.ForTemplates()
	if judge == nil {
		return layers
	}
	pod := template{p.newPodStack(judge), judge} // gives the inner layers the Pod in place of the workload
	layers.template = background.withAudit(copiedTemplate{pod, judge}, judge)
	if b.Mode == apis.Enforce && !b.AllowsExistingPods() {
		judge = judge.CappedAt(apis.Warn)
		layers.excludedTemplate = podWarning{template{asController{p.newPodStack(judge)}, judge}}
	}
	return layers
}

// newPodStack builds the layers that judge the Pod of a template.
func (p *pipeline) newPodStack(judge *backend.Backend) Evaluator {
	var pod Evaluator = remote{judge, routing.Validate}
	pod = withTemplateWaivers(pod, judge)
	pod = p.quotas.withQuota(pod, judge)
	return selector{pod, judge, routing.Validate}
}

// forTemplate returns the layers that judge the template of a request, or nil.
func (s stack) forTemplate(b *backend.Backend, request *backendv1.Request) Evaluator {
	if s.template != nil && b.Matcher.Excludes(request) {
		return s.excludedTemplate
	}
	return s.template
}

// selector passes on a subject that the backend's rules and selectors match.
// It fails instead if the backend is not ready, or cannot judge the subject's version.
type selector struct {
	next    Evaluator
	backend *backend.Backend
	role    backendv1.Role
}

func (e selector) Evaluate(ctx context.Context, s *Subject) verdict.Outcome {
	if skip := call.SkipByRules(e.backend, s.Request()); skip != "" { // the rules
		return call.Skipped(e.backend, skip)
	}
	if outcome := s.Screen(e.backend, e.role, s.Review()); outcome != nil { // the selectors, readiness and versions
		return *outcome
	}
	return e.next.Evaluate(ctx, s)
}

// remote is the innermost layer. It sends the backend its view of the subject, and verifies the reply.
type remote struct {
	backend *backend.Backend
	role    backendv1.Role
}

func (e remote) Evaluate(ctx context.Context, s *Subject) verdict.Outcome {
	c := call.New(s.Document, e.backend, e.role)
	c.MaxWait = e.backend.Timeout // No validator waits for another, so only the deadline limits it.
	c.Send(ctx, e.backend.Timeout)
	return c.Outcome()
}
