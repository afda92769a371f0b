package source

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/registration"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// The types of condition.
const (
	ready       = "Ready"
	registered  = "Registered"
	lockOutRisk = "LockOutRisk"
	unserved    = "UnservedRules"
)

// maxMessage bounds a message, which can quote a backend.
const maxMessage = 2048

// Facts are what a status is made from.
type Facts struct {
	reconcile.Standing
	Gateway string

	// Plan is nil if the gateway does not register. The rest is then empty too.
	Plan             *registration.Plan
	ExemptNamespaces []string
	Suspended        bool
	// Unregistered is why the version in force is not in the webhook configurations.
	Unregistered error
}

// Status returns the Backend's status. A condition that has not changed keeps its time.
func (f *Facts) Status() apis.Status {
	status := apis.Status{ObservedGeneration: f.Latest.Generation, Gateway: f.Gateway}
	b := f.InForce
	if b != nil {
		status.Description = apis.NewDescription(b.Description)
		status.Applied = &apis.Applied{Generation: b.Config.Generation, Spec: b.Config.Spec}
	} else {
		b = backend.New(&apis.AdmissionBackend{Spec: apis.Spec{
			Roles: f.Latest.Spec.Roles, Mode: f.Latest.Spec.Mode, FailurePolicy: f.Latest.Spec.FailurePolicy,
		}}, nil, nil)
	}
	status.Mode, status.FailurePolicy = b.Mode, registration.FailurePolicy(b)
	for _, role := range apis.RoleNames(b.Roles) {
		status.Roles = strings.TrimPrefix(status.Roles+","+string(role), ",")
	}
	for _, condition := range slices.Concat([]metav1.Condition{f.ready()}, f.registration(), f.unserved(), f.risks()) {
		condition.ObservedGeneration = f.Latest.Generation
		if old := meta.FindStatusCondition(f.Latest.Status.Conditions, condition.Type); old != nil && old.Status == condition.Status {
			condition.LastTransitionTime = old.LastTransitionTime
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	return status
}

func condition(kind string, holds bool, reason string, message any) metav1.Condition {
	c := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason}
	c.Message = strings.ToValidUTF8(fmt.Sprintf("%.*s", maxMessage, message), "?")
	if holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}

func (f *Facts) ready() metav1.Condition {
	if f.Held != nil {
		if f.InForce == nil {
			return condition(ready, false, f.reason(f.Held), f.Held)
		}
		return condition(ready, false, f.reason(f.Held), fmt.Sprintf("generation %d stays in force as it was: %v", f.InForce.Config.Generation, f.Held))
	}
	for _, c := range f.registration() {
		if c.Status == metav1.ConditionFalse {
			return condition(ready, false, c.Reason, c.Message)
		}
	}
	switch {
	case f.InForce.Problem != nil:
		return condition(ready, false, f.reason(f.InForce.Problem), f.InForce.Problem)
	case f.Plan == nil:
		return condition(ready, true, "Routed", "the gateway routes to it, and leaves the webhook configurations to others")
	default:
		return condition(ready, true, "InForce", "the apiserver calls the gateway, and the backend answers")
	}
}

func (f *Facts) reason(err error) string {
	switch {
	case f.Invalid != nil:
		return "Invalid"
	case errors.Is(err, backend.ErrRefused):
		return "ParamsRefused"
	case errors.Is(err, registration.ErrEntryRefused):
		return "EntryRefused"
	case errors.Is(err, registration.ErrUntried):
		return "NotRegistered"
	default:
		return "BackendNotReady"
	}
}

func (f *Facts) registration() []metav1.Condition {
	var c metav1.Condition
	switch {
	case f.Plan == nil:
		return nil
	case f.InForce == nil:
		c = condition(registered, false, "NotRouted", "no version of it has taken effect")
	case f.Suspended:
		c = condition(registered, false, "BreakGlass", registration.ErrSuspended)
	case f.Unregistered != nil:
		c = condition(registered, false, "NotRegistered", f.Unregistered)
	case f.Plan.Conflicts[f.Latest.Name] != "":
		c = condition(registered, true, "VersionConflict", "it has an entry of its own, or it would be bypassed: "+f.Plan.Conflicts[f.Latest.Name])
	case f.Plan.Dedicated(f.InForce):
		c = condition(registered, true, "Dedicated", "it has an entry of its own")
	default:
		c = condition(registered, true, "Shared", "its rules are in the shared entry")
	}
	return []metav1.Condition{c}
}

// unserved warns of rules that may be mistyped.
func (f *Facts) unserved() []metav1.Condition {
	if f.Plan == nil || len(f.Plan.Unserved[f.Latest.Name]) == 0 {
		return nil
	}
	return []metav1.Condition{condition(unserved, true, "NotInDiscovery", "the cluster does not serve "+strings.Join(f.Plan.Unserved[f.Latest.Name], ", "))}
}

// risks warns of a backend that would refuse its own Pods while it is down.
func (f *Facts) risks() []metav1.Condition {
	if f.Plan == nil || f.InForce == nil || !f.InForce.FailsClosed {
		return nil
	}
	namespace := serviceNamespace(&f.InForce.Config.Spec.Endpoint)
	createPod := &backendv1.Request{
		Operation: backendv1.Operation_OPERATION_CREATE, Namespace: namespace, Resource: &backendv1.GroupVersionResource{Version: "v1", Resource: "pods"},
	}
	if namespace == "" || slices.Contains(f.ExemptNamespaces, namespace) || !rules.MatchAny(f.InForce.Rules, createPod) {
		return nil
	}
	return []metav1.Condition{condition(lockOutRisk, true, "ServiceNotExempt",
		"it fails closed on Pods, and its Service is in "+namespace+", which is not exempt: while it is down it can block its own restart")}
}

// serviceNamespace reads NAME.NAMESPACE or NAME.NAMESPACE.svc..., and returns "" for any other host.
func serviceNamespace(endpoint *apis.Endpoint) string {
	var host string
	if endpoint.GRPC != nil {
		host, _, _ = net.SplitHostPort(endpoint.GRPC.Address)
	} else {
		host = endpoint.Webhook.Target().Hostname()
	}
	labels := strings.Split(host, ".")
	if svc := slices.Index(labels, "svc"); svc >= 2 {
		return labels[svc-1]
	}
	if len(labels) == 2 {
		return labels[1]
	}
	return ""
}
