package leader

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/workload"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// scheduling is the write that gives a Pod its node. It passes a backend that is down only from kube-scheduler.
var scheduling = &backendv1.Request{
	Operation: backendv1.Operation_OPERATION_CREATE, Namespace: metav1.NamespaceDefault, SubResource: "binding",
	Resource: &backendv1.GroupVersionResource{Version: "v1", Resource: "pods"},
}

// filling is the write by which the gateway gives a backend its certificate.
var filling = &backendv1.Request{
	Operation: backendv1.Operation_OPERATION_UPDATE, Namespace: metav1.NamespaceDefault,
	Resource: &backendv1.GroupVersionResource{Version: "v1", Resource: "secrets"},
}

// outage is what a backend refuses while its server is down, and what that server needs to come back.
// It is worked out beforehand for each backend, because every pair of them is compared.
type outage struct {
	backend string

	refusesStarts, refusesFilling, refusesScheduling bool
	// onName is the part of the namespaceSelector that is about a namespace's name, which no edit of labels can undo.
	onName []labels.Requirement

	// namespace is that of the server's Service. It is "" if that is exempt or not known.
	namespace string
	// hasOwnPods is set if the gateway can tell the server's Pods, and so passes the writes that start them.
	hasOwnPods   bool
	needsFilling bool
}

func (f *facts) outageOf(b *backend.Backend) *outage {
	o := &outage{backend: b.Name(), needsFilling: b.Endpoint.IssueTo() != nil}
	_, o.hasOwnPods = b.Endpoint.Service(f.clusterDomain)
	if namespace := serviceNamespace(&b.Endpoint); !slices.Contains(f.exemptNamespaces, namespace) {
		o.namespace = namespace
	}
	if !b.FailsClosed || b.Kind == backend.Offer {
		return o
	}
	o.refusesStarts = workload.CoversStartWrite(b.Rules)
	o.refusesFilling = rules.MatchAny(b.Rules, filling)
	o.refusesScheduling = rules.MatchAny(b.Rules, scheduling)
	selector, _ := metav1.LabelSelectorAsSelector(b.NamespaceSelector) // A Backend in force is valid.
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if r.Key() == corev1.LabelMetadataName {
			o.onName = append(o.onName, r)
		}
	}
	return o
}

// lockOutRisk describes how a backend that is down could block its own restart, or returns "".
func (f *facts) lockOutRisk(b *backend.Backend) string {
	if !b.FailsClosed {
		return ""
	}
	own := f.outageOf(b)
	if write := own.blockedWrite(own); write != "" {
		return "it fails closed on " + write + ", and its Service is in " + own.namespace +
			", which is not exempt: while it is down it can block its own restart"
	}
	if f.outages == nil {
		for _, other := range f.backends {
			f.outages = append(f.outages, f.outageOf(other))
		}
	}
	for _, other := range f.outages {
		if write := own.blockedWrite(other); write != "" && other.blockedWrite(own) != "" {
			return "it fails closed on " + write + " in the namespace of " + other.backend +
				", which can block it in turn: while both are down neither can restart"
		}
	}
	return ""
}

// blockedWrite names a write that a new Pod of server needs, and that is refused during o. It may be "".
func (o *outage) blockedWrite(server *outage) string {
	write := o.coveredWrite(server)
	if write == "" || server.namespace == "" || o.excludes(server.namespace) {
		return ""
	}
	return write
}

// coveredWrite names a refused write that a Pod of server needs, and that may not pass as one for its own Pod.
func (o *outage) coveredWrite(server *outage) string {
	switch {
	case o.refusesStarts && !server.hasOwnPods:
		return "writes that start a Pod (those of a backend's own pass only if its host is NAME.NAMESPACE.svc)"
	case o.refusesFilling && server.needsFilling:
		return "secrets (the gateway must fill the one in issueTo)"
	case o.refusesScheduling:
		return "pods/binding (a backend's own Pods pass only if kube-scheduler places them)"
	}
	return ""
}

func (o *outage) excludes(namespace string) bool {
	return slices.ContainsFunc(o.onName, func(r labels.Requirement) bool {
		return !r.Matches(labels.Set{corev1.LabelMetadataName: namespace})
	})
}

// serviceNamespace reads NAME.NAMESPACE, or NAME.NAMESPACE.svc in any domain. It returns "" for another host.
func serviceNamespace(endpoint *apis.Endpoint) string {
	parts := strings.Split(endpoint.Host(), ".")
	if svc := slices.Index(parts, "svc"); svc >= 2 {
		return parts[svc-1]
	}
	if len(parts) == 2 {
		return parts[1]
	}
	return ""
}
