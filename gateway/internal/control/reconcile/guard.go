package reconcile

import (
	"context"
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// guardConfig has a name that no Backend can have.
var guardConfig = apis.AdmissionBackend{
	ObjectMeta: metav1.ObjectMeta{Name: "limits." + apis.Group},
	Spec: apis.Spec{
		Roles: []apis.Role{apis.Validator}, Reads: []string{"/spec"}, Timeout: "100ms",
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
			Rule: registrationv1.Rule{
				APIGroups: []string{apis.Group}, APIVersions: []string{"*"}, Resources: []string{apis.BindingResource},
			},
		}},
	},
}

// newGuard returns a validator inside the gateway, which refuses a binding beyond the limits. It returns nil while
// there is neither an offer nor a binding. Every replica holds every binding, and a CRD can limit neither their number
// nor their size.
//
// The guard fails open in a gateway without offers, if another serves a binding and so guards them too.
// Otherwise a canary that is down would keep every team from editing its bindings.
func newGuard(count *bindingCount, s *Snapshot) *backend.Backend {
	hasOffer := slices.ContainsFunc(s.Backends, func(b *backend.Backend) bool { return b.Kind == backend.Offer })
	if !hasOffer && len(s.BindingStates) == 0 {
		return nil
	}
	isServedByAnother := func(state BindingState) bool {
		b := state.Desired
		return b.Status.Gateway != "" && b.Status.Applied != nil && s.State(b.Spec.BackendName) == nil
	}
	config := guardConfig
	if !hasOffer && slices.ContainsFunc(s.BindingStates, isServedByAnother) {
		config.Spec.FailurePolicy = registrationv1.Ignore
	}
	return backend.New(&config, nil, count)
}

// bindingCount counts the bindings of one snapshot.
type bindingCount struct {
	byNamespace map[string]int
	// total leaves out those beyond their namespace's limit.
	total int
}

// checkLimits returns why a namespace cannot have one more binding, or nil.
func (c *bindingCount) checkLimits(namespace string) error {
	switch {
	case c.byNamespace[namespace] >= apis.MaxBindingsInNamespace:
		return fmt.Errorf("%w: the limit for a namespace is %d", ErrTooMany, apis.MaxBindingsInNamespace)
	case c.total >= apis.MaxBindings:
		return fmt.Errorf("%w: the limit for a cluster is %d", ErrTooMany, apis.MaxBindings)
	}
	return nil
}

// add counts a binding, or returns which limit it is beyond.
func (c *bindingCount) add(namespace string) error {
	err := c.checkLimits(namespace)
	if err == nil {
		c.byNamespace[namespace]++
		c.total++
	}
	return err
}

// Call implements backend.Caller.
func (c *bindingCount) Call(
	_ context.Context, _ backendv1.Role, request *backendv1.Request,
) (backend.Reply, *verdict.Failure) {
	binding, _ := apis.DecodeBinding(request.GetObject()) // Its status tells of any other fault.
	var err error = binding.Spec.Validate().ToAggregate()
	if err == nil && request.GetOperation() == backendv1.Operation_OPERATION_CREATE {
		err = c.checkLimits(request.GetNamespace())
	}
	answer := &backendv1.Verdict{Result: &backendv1.Verdict_Allow{Allow: &backendv1.Allow{}}}
	if err != nil && !request.GetHousekeeping() {
		answer.Result = &backendv1.Verdict_Deny{Deny: &backendv1.Deny{Message: err.Error()}}
	}
	return backend.Reply{Verdict: answer}, nil
}
