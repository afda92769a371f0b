package leader

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/replica"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

// facts are what statuses are drafted from. They also record what the drafts depend on.
type facts struct {
	author
	now           time.Time
	backends      []*backend.Backend // in force
	replicas      replica.Replicas
	replicasErr   error
	clusterDomain string
	// outages has that of each backend, once a warning has needed them.
	outages []*outage

	// routing is nil if the gateway does not register. The next two are then empty too.
	routing          *reconcile.Routing
	exemptNamespaces []string
	evidence

	// usesReplicas is set once a draft has depended on the replicas, and lagging names those that hold back a status.
	usesReplicas bool
	lagging      sets.Set[string]
	// validFor is the time after which the drafts must be made again without any event, or 0.
	validFor time.Duration
}

func (t *term) newFacts(s *reconcile.Snapshot) *facts {
	f := &facts{
		author: t.author(s), now: time.Now(), backends: s.Backends, routing: s.Routing, evidence: t.load(),
		lagging: sets.New[string](), clusterDomain: t.ClusterDomain,
	}
	if t.Registration != nil {
		f.exemptNamespaces = t.Registration.ExemptNamespaces
	}
	return f
}

// laggingReplicas names the replicas whose report does not pass isCurrent.
//
// A new promise needs a report from every replica, so a list that failed or is empty gives an error. A promise that
// has been made stays until a report contradicts it: a replica without a report has started since, and has read
// the promised version.
func (f *facts) laggingReplicas(promised bool, isCurrent func(*replica.Report) bool) ([]string, error) {
	f.usesReplicas = true
	if !promised && len(f.replicas) == 0 {
		return nil, cmp.Or(f.replicasErr, replica.ErrNone)
	}
	var names []string
	for _, r := range f.replicas {
		if r.Report == nil && !promised || r.Report != nil && !isCurrent(r.Report) {
			names = append(names, r.Name)
		}
	}
	f.lagging.Insert(names...)
	return names, nil
}

// replicasProblem returns why the drafts lack the list of replicas that they depend on, or nil.
func (f *facts) replicasProblem() error {
	if !f.usesReplicas || len(f.replicas) > 0 {
		return nil
	}
	return cmp.Or(f.replicasErr, replica.ErrNone)
}

// awaitsReplicas reports whether a draft waits for a change among the replicas that may come without an event, such
// as the end of a Pod that has no Lease.
func (f *facts) awaitsReplicas() bool {
	return f.lagging.Len() > 0 || f.replicasProblem() != nil
}

// expireIn shortens validFor.
func (f *facts) expireIn(left time.Duration) {
	f.validFor = min(left, cmp.Or(f.validFor, left))
}

// author is a gateway as the writer of statuses.
type author struct {
	// name and namespace are those of the leader's Lease.
	name, namespace string
	registers       bool
	// hasConflict is set if another installation with the same name owns the webhook configurations.
	hasConflict bool
}

func (l *Leader) author(s *reconcile.Snapshot) author {
	return author{
		name: l.Name, namespace: l.Namespace, registers: l.Registration != nil,
		hasConflict: s.HasRegistrationConflict(),
	}
}

// sign marks a status as this gateway's.
func (a author) sign(status *apis.Summary) {
	status.Gateway = a.name
	status.GatewayNamespace = a.namespace
}

// wrote reports whether a status is this gateway's. An earlier release stored no namespace. Its statuses count as
// those of the installation that owns the webhook configurations of that name.
func (a author) wrote(status *apis.Summary) bool {
	if status.GatewayNamespace == "" {
		return status.Gateway == a.name && !a.hasConflict
	}
	return status.Gateway == a.name && status.GatewayNamespace == a.namespace
}

// hasPromised reports whether a status has a true Ready from this gateway, for whichever generation.
func (a author) hasPromised(status *apis.Summary) bool {
	return a.wrote(status) && isTrue(readyOf(status))
}

// isClaimedByOther reports whether another gateway has written a status, and has not withdrawn it.
func (a author) isClaimedByOther(status *apis.Summary) bool {
	return status.Gateway != "" && !a.wrote(status) && !isWithdrawn(status)
}

// isWithdrawn reports whether the writer of a status has left it to any other gateway.
func isWithdrawn(status *apis.Summary) bool {
	return meta.IsStatusConditionPresentAndEqual(status.Conditions, apis.Ready, metav1.ConditionUnknown)
}

// promise returns a true Ready. Nothing can change a status once the gateway and its rights are gone, so the
// message says where to see whether it still holds.
func (a author) promise(reason string) metav1.Condition {
	what := "the apiserver calls the gateway, and every replica serves it"
	if !a.registers {
		what = "every replica serves it, and leaves the webhook configurations to others"
	}
	return condition(apis.Ready, true, reason,
		what+"; this is kept true only while the Lease "+a.namespace+"/"+a.name+" is renewed")
}
