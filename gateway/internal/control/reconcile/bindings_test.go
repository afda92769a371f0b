package reconcile

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
)

const offered = pinned + ", offeredTo: {namespaceSelector: {}}"

func bindingOf(namespace, name string) *source.Binding {
	return &source.Binding{NamespacedAdmissionBackend: &apis.NamespacedAdmissionBackend{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, UID: types.UID(namespace + "/" + name), Generation: 1,
		},
		Spec: apis.BindingSpec{
			BackendName: "offer", Params: &runtime.RawExtension{Raw: fmt.Appendf(nil, "%q", namespace+name)},
		},
	}}
}

func onceInForce(b *source.Binding) *source.Binding {
	b.Status.Applied = &apis.AppliedBinding{Generation: b.Generation, Spec: b.Spec}
	b.Status.Description = apis.NewDescription(wanting("pods"))
	return b
}

func TestAReplicaCallsABindingFromItsFirstSnapshotAndWaitsForNoTeam(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hanging = -1
		w := start(t, hanging, &source.Desired{
			Backends: []*source.Backend{stored("offer", 1, offered)},
			Bindings: []*source.Binding{onceInForce(bindingOf("shop", "a"))},
		})
		synctest.Wait()
		s := w.Snapshot()
		if s == nil || !s.Ready || len(s.Bindings) != 1 || s.Bindings[0].Blocked || s.Bindings[0].Caller == nil {
			t.Fatalf("got %+v", s)
		}
	})
}

func TestOneTeamsCostlyParamsLeaveASharedServerToTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		desired := &source.Desired{Backends: []*source.Backend{stored("offer", 1, offered)}, AsWhole: true}
		for i := range apis.MaxBindingsInNamespace {
			desired.Bindings = append(desired.Bindings, bindingOf("costly", fmt.Sprint("b", i)))
		}
		w := start(t, time.Second, desired)
		synctest.Wait()
		w.set(&source.Desired{
			Backends: desired.Backends, Bindings: append(desired.Bindings, bindingOf("other", "a")), AsWhole: true,
		})
		time.Sleep(3 * time.Second)
		if got := w.Snapshot().Bindings; len(got) != 2 || got[1].Name() != "other/a" || w.describes.Load() != 2 {
			t.Errorf("%d are in force, after %d descriptions", len(got), w.describes.Load())
		}
		time.Sleep(2 * time.Minute)
		if got := len(w.Snapshot().Bindings); got != 11 {
			t.Errorf("in the end %d are in force", got)
		}
	})
}

func TestBindingsBeyondTheLimitsAreTheNewest(t *testing.T) {
	desired := &source.Desired{Backends: []*source.Backend{stored("offer", 1, offered)}}
	for i := range apis.MaxBindings - 1 {
		desired.Bindings = append(desired.Bindings,
			onceInForce(bindingOf(fmt.Sprint("team-", i/apis.MaxBindingsInNamespace), fmt.Sprint("old-", i))))
	}
	desired.Bindings = append(desired.Bindings, bindingOf("team-0", "a"), bindingOf("x", "last"),
		bindingOf("y", "beyond"))
	var beyond []string
	_, s, _ := Activate(State{}, Inputs{Desired: desired, Namespaces: map[string]*metav1.ObjectMeta{}})
	for _, state := range s.BindingStates {
		if errors.Is(state.Held, ErrTooMany) {
			beyond = append(beyond, state.Desired.Key())
		}
	}
	if got := fmt.Sprint(beyond); got != "[team-0/a y/beyond]" || len(s.Bindings) != apis.MaxBindings-1 {
		t.Errorf("%s are beyond the limits, and %d in force", got, len(s.Bindings))
	}
}

// describeBindings answers the links of the bindings that the replica asks for, each by its params.
func (r *replica) describeBindings(answers map[string]error) {
	_, _, needs := r.next()
	for id, link := range needs.Links {
		if err, known := answers[string(link.Spec.ParamsJSON())]; known {
			r.in.Observations[id] = Observation{Caller: caller{}}.After(wanting("pods"), err)
		}
	}
	r.activate()
}

func TestBindingsInFilesTakeEffectAsAWhole(t *testing.T) {
	r := newReplica(t, true)
	files := func(offer, binding string) {
		b := bindingOf("shop", binding)
		b.UID = ""
		b.Spec.BackendName = offer
		r.in.Desired = &source.Desired{
			AsWhole: true, Backends: []*source.Backend{inFile(offer, offered)}, Bindings: []*source.Binding{b},
		}
	}
	expect := func(want string) {
		t.Helper()
		var names []string
		for _, b := range r.snapshot.Bindings {
			names = append(names, b.Name())
		}
		if got := fmt.Sprint(names, " ready=", r.snapshot.Ready, " current=", r.snapshot.Current()); got != want {
			t.Fatalf("got %s, want %s: %v", got, want, r.snapshot.Held())
		}
	}
	files("first", "a")
	r.describeBindings(map[string]error{`"shopa"`: errDown})
	expect("[] ready=false current=false")
	r.describeBindings(map[string]error{`"shopa"`: nil})
	expect("[shop/a] ready=true current=true")

	files("second", "b")
	r.describeBindings(nil)
	expect("[shop/a] ready=true current=false")
	r.describeBindings(map[string]error{`"shopb"`: errRefused})
	expect("[shop/a] ready=true current=false")
	if !errors.Is(r.snapshot.Held(), errRefused) {
		t.Errorf("got %v", r.snapshot.Held())
	}
	r.describeBindings(map[string]error{`"shopb"`: nil})
	expect("[shop/b] ready=true current=true")
}

func TestOnlyAGatewayThatMayBeAloneGuardsBindingsWhileItIsDown(t *testing.T) {
	signed := onceInForce(bindingOf("shop", "signed"))
	signed.Status.Gateway = "main"
	// A gateway signs the status of any binding that names one of its Backends, offer or not.
	neverServed := bindingOf("shop", "never")
	neverServed.Status.Gateway = "main"
	for name, c := range map[string]struct {
		backend     *source.Backend
		bindings    []*source.Binding
		failsClosed bool
	}{
		"with an offer":                    {stored("offer", 1, offered), []*source.Binding{signed}, true},
		"without one":                      {stored("a", 1, pinned), []*source.Binding{bindingOf("shop", "a")}, true},
		"beside a gateway that has offers": {stored("a", 1, pinned), []*source.Binding{signed}, false},
		"beside one that has none":         {stored("a", 1, pinned), []*source.Binding{neverServed}, true},
		"whose own offer has ended":        {stored("offer", 1, pinned), []*source.Binding{signed}, true},
	} {
		m := newTeams(t, c.backend, c.bindings...)
		m.activate()
		m.answerLinks()
		m.activate()
		if guard := m.snapshot.Guard; guard == nil || guard.FailsClosed != c.failsClosed {
			t.Errorf("%s: the guard is %+v", name, guard)
		}
	}
}
