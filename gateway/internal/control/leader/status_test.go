package leader

import (
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/registration"
	"github.com/admitgate/admitgate/gateway/internal/control/replica"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
)

func TestLockOutRisk(t *testing.T) {
	const pods = `roles: [Validator], rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], ` +
		`operations: [CREATE]}]`
	const secrets = `rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [UPDATE]}]`
	for fields, want := range map[string]bool{
		"grpc: {address: 'a.team:1', plaintext: false, tls: {issueTo: {namespace: team, name: a}}}, " + secrets: true,

		"grpc: {address: 'a.team.svc:9000'}, " + secrets:                      false,
		"grpc: null, bundled: cel":                                            false,
		"grpc: {address: 'a.team.svc:9000'}":                                  true,
		"grpc: {address: 'a.team:9000'}":                                      true,
		"grpc: {address: 'a-0.a.team.svc.cluster.local:9000'}":                true,
		"grpc: null, webhook: {service: {namespace: team, name: a}}, " + pods: false,
		"grpc: {address: 'a.team.svc:9000'}, " + pods:                         false,
		"grpc: {address: 'a.team.svc.other.domain:9000'}, " + pods:            true,
		"grpc: {address: 'a.team.svc.k8s.example:9000'}, " + pods:             false,
		"grpc: {address: 'a.admitgate.svc:9000'}":                             false,
		"grpc: {address: 'a:9000'}":                                           false,
		"grpc: {address: '127.0.0.1:9000'}":                                   false,
		"grpc: {address: 'a.team.svc:9000'}, mode: Warn":                      false,
		`grpc: {address: 'a.team.svc:9000'}, rules: [{apiGroups: [apps], apiVersions: [v1], resources: ["*"], ` +
			`operations: ["*"]}]`: false,
		`grpc: {address: 'a.team.svc:9000'}, rules: [{apiGroups: ["*"], apiVersions: [v1], resources: ["*"], ` +
			`operations: ["*"]}]`: false,
	} {
		b := fake.New("a", fields, nil)
		f := facts{routing: &reconcile.Routing{}, exemptNamespaces: []string{"admitgate"}, clusterDomain: "k8s.example"}
		if got := meta.IsStatusConditionTrue(f.warnings(b), apis.LockOutRisk); got != want {
			t.Errorf("%s: the risk is %t", fields, got)
		}
	}
}

func TestBackendsThatSpareOnlyThemselvesCanLockEachOtherOut(t *testing.T) {
	in := func(name, namespace string) *backend.Backend {
		return fake.New(name, "grpc: {address: 'a."+namespace+".svc:9000'}, "+
			"namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: ["+
			namespace+"]}]}", nil)
	}
	for namespace, want := range map[string]bool{"one": false, "admitgate": false, "two": true} {
		f := facts{
			routing: &reconcile.Routing{}, exemptNamespaces: []string{"admitgate"},
			backends: []*backend.Backend{in("a", "one"), in("b", namespace)},
		}
		if got := meta.IsStatusConditionTrue(f.warnings(f.backends[0]), apis.LockOutRisk); got != want {
			t.Errorf("beside one in %s: the risk is %t", namespace, got)
		}
	}
}

// The leader drafts every status at each change, so work for each pair of backends would delay Ready by seconds.
func TestTheCostOfTheWarningsGrowsWithTheNumberOfBackends(t *testing.T) {
	allocations := func(count int) float64 {
		var backends []*backend.Backend
		for i := range count {
			backends = append(backends, fake.New(fmt.Sprint("b", i), "grpc: {address: 'a.admitgate.svc:9000'}", nil))
		}
		return testing.AllocsPerRun(1, func() {
			f := facts{routing: &reconcile.Routing{}, exemptNamespaces: []string{"admitgate"}, backends: backends}
			for _, b := range backends {
				f.warnings(b)
			}
		})
	}
	if few, many := allocations(10), allocations(100); many > 20*few {
		t.Errorf("10 backends take %v allocations, and 100 take %v", few, many)
	}
}

// situation is a Backend that has every reason to be Ready, and whose status says that it is on its way.
type situation struct {
	facts
	stored   *apis.AdmissionBackend
	answer   error
	snapshot *reconcile.Snapshot
}

func newTestFacts() facts {
	return facts{author: author{name: "g", namespace: "home", registers: true}, lagging: sets.New[string]()}
}

func newSituation() *situation {
	s := &situation{
		stored: fake.Config("a", ""), facts: newTestFacts(),
	}
	s.stored.UID = "a"
	s.stored.Generation = 1
	s.activate()
	s.stored.Status, _ = s.backendStatus(&s.snapshot.States[0])
	s.activate()
	s.replicas = replica.Replicas{{Name: "one", Report: replica.ReportOf(s.snapshot)}}
	s.evidence = evidence{
		written: map[string]bool{s.snapshot.States[0].Fingerprint: true}, confirmed: true, intact: true,
	}
	return s
}

func (s *situation) activate() {
	described := reconcile.Observation{}.After(apis.NewDescription(fake.Everything()).Proto(), nil)
	if s.answer != nil {
		described = described.After(nil, s.answer)
	}
	_, s.snapshot, _ = reconcile.Activate(reconcile.State{}, reconcile.Inputs{
		Desired:      &source.Desired{Backends: []*source.Backend{{AdmissionBackend: new(*s.stored)}}},
		Observations: map[reconcile.LinkID]reconcile.Observation{reconcile.LinkOf(&s.stored.Spec): described},
		Registered:   &registration.Registered{Shared: sets.New(registration.RoutesOf(fake.New("a", "", nil))...)},
		Resources:    resources,
		Trials:       map[string]error{registration.TrialKey(fake.New("a", "", nil)): nil},
	})
	s.routing = s.snapshot.Routing
}

func (s *situation) conditions() []metav1.Condition {
	if status, shouldWrite := s.backendStatus(&s.snapshot.States[0]); shouldWrite {
		s.stored.Status = status
	}
	return s.stored.Status.Conditions
}

func TestWhatReadyNeedsAndWhatTakesItBack(t *testing.T) {
	failure := errors.New("no")
	empty := replica.ReportOf(&reconcile.Snapshot{})
	for name, c := range map[string]struct {
		change       func(*situation)
		first, later string
	}{
		"nothing":               {func(*situation) {}, apis.InForce, apis.InForce},
		"entries being written": {func(s *situation) { s.written = nil }, apis.Progressing, apis.InForce},
		"an entry that is deleted": {
			func(s *situation) { s.routing.Registered.Shared = nil }, apis.Progressing, apis.Progressing,
		},
		"a plan without it": {func(s *situation) { clear(s.written) }, apis.Progressing, apis.Progressing},
		"no probe yet":      {func(s *situation) { s.confirmed = false }, apis.Progressing, apis.InForce},
		"a probe without answer": {
			func(s *situation) { s.confirmed, s.unconfirmed = false, failure }, apis.GatewayUnreachable, apis.InForce,
		},
		"a probe that fails": {
			func(s *situation) { s.unreachable = failure }, apis.GatewayUnreachable, apis.GatewayUnreachable,
		},
		"a write that fails": {func(s *situation) { s.unwritten = failure }, apis.NotRegistered, apis.InForce},
		"the same after drift": {
			func(s *situation) { s.unwritten, s.intact = failure, false }, apis.NotRegistered, apis.NotRegistered,
		},
		"a replica without Lease": {
			func(s *situation) { s.replicas = append(s.replicas, replica.Replica{}) }, apis.ReplicaBehind, apis.InForce,
		},
		"a replica that lacks it": {
			func(s *situation) { s.replicas[0].Report = empty }, apis.ReplicaBehind, apis.ReplicaBehind,
		},
		"replicas unknown": {
			func(s *situation) { s.replicas, s.replicasErr = nil, failure }, apis.ReplicaBehind, apis.InForce,
		},
		"break-glass": {
			func(s *situation) { s.routing.Registered.Suspended = fake.Everything().GetRoles() }, apis.BreakGlass,
			apis.BreakGlass,
		},
		"no registration": {func(s *situation) { s.routing = nil }, apis.Routed, apis.Routed},
		"a backend that is down": {func(s *situation) {
			s.answer = failure
			s.activate()
		}, apis.BackendNotReady, apis.BackendNotReady},
	} {
		for promised, want := range map[bool]string{false: c.first, true: c.later} {
			s := newSituation()
			if promised {
				s.conditions()
				s.activate()
			}
			c.change(s)
			conditions := s.conditions()
			ready := conditions[0]
			if ready.Reason != want || isTrue(&ready) == meta.IsStatusConditionTrue(conditions, apis.Reconciling) {
				t.Errorf("%s, promised %t: want %s, got %v", name, promised, want, conditions)
			}
		}
	}
}

func TestOnlyWhatNeedsAnEditIsStalled(t *testing.T) {
	for reason, want := range map[string]string{
		apis.ParamsRefused: apis.Stalled, apis.Invalid: apis.Stalled, apis.BackendNotReady: apis.Reconciling,
	} {
		if got := progress(metav1.Condition{Reason: reason}); got.Type != want || !isTrue(&got) {
			t.Errorf("%s: got %v", reason, got)
		}
	}
}
