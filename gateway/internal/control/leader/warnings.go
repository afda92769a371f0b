package leader

import (
	"net"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// warnings returns the conditions that tell of a likely mistake in a registered backend.
func (f *facts) warnings(b *backend.Backend) []metav1.Condition {
	var warnings []metav1.Condition
	if lacking := f.routing.Unserved[b.Name()]; len(lacking) > 0 {
		warnings = append(warnings, condition(apis.UnservedRules, true, "NotInDiscovery", "the cluster does not serve "+strings.Join(lacking, ", ")))
	}
	if uncalled := f.routing.Uncalled[b.Name()]; len(uncalled) > 0 {
		warnings = append(warnings, condition(apis.UncalledRules, true, "NeverCalled", "the apiserver never calls a webhook for "+strings.Join(uncalled, ", ")))
	}
	namespace := serviceNamespace(&b.Config.Spec.Endpoint)
	createPod := &backendv1.Request{
		Operation: backendv1.Operation_OPERATION_CREATE, Namespace: namespace, Resource: &backendv1.GroupVersionResource{Version: "v1", Resource: "pods"},
	}
	if b.FailsClosed && namespace != "" && !slices.Contains(f.exemptNamespaces, namespace) && rules.MatchAny(b.Rules, createPod) {
		warnings = append(warnings, condition(apis.LockOutRisk, true, "ServiceNotExempt",
			"it fails closed on Pods, and its Service is in "+namespace+", which is not exempt: while it is down it can block its own restart"))
	}
	return warnings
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
