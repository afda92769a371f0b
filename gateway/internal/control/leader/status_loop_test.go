package leader

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
)

func TestAnEditIsWrittenBeforeAStormOfOutages(t *testing.T) {
	at := func(resourceVersion string, generation int64, reason string) draft[*metav1.ObjectMeta] {
		return draft[*metav1.ObjectMeta]{
			object:    &metav1.ObjectMeta{ResourceVersion: resourceVersion, Generation: generation},
			condition: &metav1.Condition{Type: apis.Ready, ObservedGeneration: 1, Reason: reason},
		}
	}
	want := []draft[*metav1.ObjectMeta]{
		at("20", 2, apis.InForce), at("3", 1, apis.Progressing), at("2", 1, apis.ReplicaBehind),
		at("100", 1, apis.InForce),
	}
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, compareUrgency)
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestWhenAStatusIsWritten(t *testing.T) {
	object := &metav1.ObjectMeta{ResourceVersion: "2"}
	statusWith := func(reason string, seconds int64) apis.Summary {
		return apis.Summary{
			Conditions: []metav1.Condition{{Reason: reason, LastTransitionTime: metav1.Unix(seconds, 0)}},
		}
	}
	stored, wanted := statusWith("old", 1), statusWith("new", 2)
	same := statusDigest(object, statusWith("new", 1))
	for name, c := range map[string]struct {
		wanted         any
		claimedByOther bool
		last           lastWrite
		want           bool
	}{
		"it differs":             {wanted: wanted, want: true},
		"it is as stored":        {wanted: stored},
		"it is to stay":          {},
		"the snapshot is behind": {wanted: wanted, last: lastWrite{resourceVersion: "2", superseded: true}},
		"the snapshot has followed": {
			wanted: wanted, last: lastWrite{resourceVersion: "1", superseded: true}, want: true,
		},
		"the CRD drops a field":   {wanted: wanted, last: lastWrite{resourceVersion: "2", digest: same}},
		"the same, with a change": {wanted: wanted, last: lastWrite{resourceVersion: "2", digest: "x"}, want: true},
		"somebody has erased it":  {wanted: wanted, last: lastWrite{resourceVersion: "1", digest: same}, want: true},
		"another gateway insists": {
			wanted: wanted, claimedByOther: true, last: lastWrite{resourceVersion: "1", digest: same},
		},
		"another gateway had it": {wanted: wanted, claimedByOther: true, want: true},
		"its Backend is another gateway's": {
			wanted: wanted, last: lastWrite{resourceVersion: "2", leftToOther: true},
		},
	} {
		d := draft[*metav1.ObjectMeta]{
			object: object, stored: stored, wanted: c.wanted, claimedByOther: c.claimedByOther,
		}
		if got := d.shouldWrite(&c.last); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAGatewayKnowsItsOwnPromiseByTheFieldsAlone(t *testing.T) {
	for name, c := range map[string]struct {
		gateway, namespace string
		hasConflict, want  bool
	}{
		"its own":                          {"g", "home", false, true},
		"its own, from before a conflict":  {"g", "home", true, true},
		"another name":                     {"canary", "home", false, false},
		"another namespace":                {"g", "away", false, false},
		"from the last release":            {"g", "", false, true},
		"from the last release's conflict": {"g", "", true, false},
		"nobody's":                         {"", "", false, false},
	} {
		self := author{name: "g", namespace: "home", hasConflict: c.hasConflict}
		status := &apis.Summary{
			Gateway: c.gateway, GatewayNamespace: c.namespace,
			Conditions: []metav1.Condition{condition(apis.Ready, true, apis.InForce, "in other words")},
		}
		if got := self.hasPromised(status); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAGatewayTakesItsNameOffABindingWhoseOfferHasMoved(t *testing.T) {
	for gateway, leftToOther := range map[string]bool{"g": false, "canary": true} {
		binding := source.NewBinding(&apis.NamespacedAdmissionBackend{}, nil)
		binding.Spec.BackendName = "moved"
		binding.Status.Summary = apis.Summary{
			Gateway: gateway, GatewayNamespace: "home",
			Conditions: []metav1.Condition{notReady(apis.OfferNotReady, "its offer is not Ready")},
		}
		f := newTestFacts()
		drafts := f.bindingDrafts(&reconcile.Snapshot{
			BindingStates: []reconcile.BindingState{{Desired: binding, Held: reconcile.ErrNoSuchOffer}},
		})
		if got := drafts[0].missingBackend != ""; got != leftToOther {
			t.Errorf("the status of %s is left to the gateway that has the offer: %t", gateway, got)
		}
	}
}
