package api

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/chain"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/rules"
	"github.com/admitgate/admitgate/internal/version"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// LastErrors remembers the latest failed call of each backend. The zero value is ready for use.
type LastErrors struct {
	byBackend sync.Map
}

// Note records a failure, and the rules that could not be evaluated.
func (l *LastErrors) Note(backend string, failure *verdict.Failure, rules []string) {
	l.byBackend.Store(backend, &gatewayv1.CallError{
		Cause: string(failure.Cause), Reason: redact.Name(failure.Reason), Time: time.Now().UTC().Format(time.RFC3339),
		Rules: rules,
	})
}

// Forget drops what is known of a Backend that has gone.
func (l *LastErrors) Forget(backend string) {
	l.byBackend.Delete(backend)
}

func (s *service) ListBackends(
	context.Context, *gatewayv1.ListBackendsRequest,
) (*gatewayv1.ListBackendsResponse, error) {
	recent := s.Traffic.Recent()
	response := &gatewayv1.ListBackendsResponse{
		Reviews: recent.Reviews, RecentSeconds: uint32(recent.Period.Seconds()), Version: version.String(),
	}
	state := s.State()
	if state == nil {
		response.Pending = dispatch.ErrNoRoutes.Error()
		return response, nil
	}
	if state.Held != nil {
		response.Pending = line(state.Held)
	}
	bindings := map[string]int32{}
	for _, b := range state.Bindings {
		bindings[b.Offer]++
	}
	all := slices.Concat(state.Backends, state.Shadows)
	for i, b := range all {
		out := describe(b)
		out.RunsWith = chain.RunsWith(all[:i], b)
		out.Bindings = bindings[b.Name()]
		out.Recent = recent.Backends[b.Name()]
		out.Agreement = s.Agreement(b.Name())
		if last, ok := s.LastErrors.byBackend.Load(b.Name()); ok {
			out.LastError = last.(*gatewayv1.CallError)
		}
		response.Backends = append(response.Backends, out)
	}
	return response, nil
}

func describe(b *backend.Backend) *gatewayv1.Backend {
	out := &gatewayv1.Backend{
		Name: b.Name(), Mode: string(b.Mode), FailurePolicy: redact.FailurePolicy(b.Policy),
		Timeout: b.Timeout.String(), Dedicated: b.Dedicated,
		NamespaceSelector: selector(b.NamespaceSelector), ObjectSelector: selector(b.ObjectSelector),
		Ready: b.Problem == nil, Generation: b.Revision.Generation,
		Reads: b.Reads.Pointers(), ReadsPinned: b.ReadsPinned, ShadowOf: b.ShadowOf, Offered: b.Kind == backend.Offer,
	}
	switch {
	case b.Endpoint.Bundled != "":
		out.Address = "bundled:" + b.Endpoint.Bundled
	case b.Endpoint.GRPC != nil:
		out.Address = b.Endpoint.GRPC.Address
	default:
		out.Address = b.Endpoint.Webhook.Target().String()
	}
	if b.Kind != backend.Shadow {
		out.FailurePolicyInEnforce = redact.FailurePolicy(verdict.Policy{FailsClosed: b.FailsClosedInEnforce})
	}
	if b.Problem != nil {
		out.Problem = line(b.Problem)
	}
	if b.Plays(routing.Mutate) {
		out.Roles = append(out.Roles, string(apis.Mutator))
	}
	if b.Plays(routing.Validate) {
		out.Roles = append(out.Roles, string(apis.Validator))
	}
	for _, in := range b.Rules {
		rule := &gatewayv1.Rule{
			ApiGroups: in.GetApiGroups(), ApiVersions: in.GetApiVersions(), Resources: in.GetResources(),
		}
		rule.Scope = string(*cmp.Or(rules.ToAPI(in).Scope, new(registrationv1.AllScopes)))
		for _, operation := range in.GetOperations() {
			rule.Operations = append(rule.Operations, rules.OperationName(operation))
		}
		out.Rules = append(out.Rules, rule)
	}
	return out
}

func selector(in *metav1.LabelSelector) string {
	out, _ := metav1.LabelSelectorAsSelector(in) // A Backend in force is valid.
	return out.String()
}

// line returns an error, which may quote a backend's answer to Describe, as text that fits a terminal.
func line(err error) string {
	return verdict.Line(err.Error(), 2048)
}
