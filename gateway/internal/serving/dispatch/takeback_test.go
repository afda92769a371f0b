package dispatch_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const takingBack = "roles: [Mutator], mutation: {takeBack: true}, objectSelector: {matchLabels: {mt: 'on'}}"

var (
	recordAt = jsondoc.Pointer{"metadata", "annotations", "admitgate.io/take-back"}
	labelAt  = jsondoc.Pointer{"metadata", "labels", "mt"}
)

func workload(t *testing.T) *jsondoc.Value {
	t.Helper()
	return parse(t,
		[]byte(`{"metadata":{"labels":{"mt":"on"}},"spec":{"template":{"spec":{"containers":[{"name":"app"}]}}}}`))
}

// store takes a write of a Deployment by the user "dev" through every route.
func store(t *testing.T, old, object *jsondoc.Value, backends ...*backend.Backend) *jsondoc.Value {
	t.Helper()
	r := captured(t, "deployment-update")
	if r.OldObject, r.Object, r.Request.UserInfo.Username = old, object, "dev"; old == nil {
		r.Request.Operation = backendv1.Operation_OPERATION_CREATE
	}
	d := dispatch.New(dispatch.Options{Cluster: cluster.None{}})
	d.SetTable(routing.NewTable(fake.InOrder(backends...)))
	results, err := d.Simulate(t.Context(), r, budget, dispatch.Plugins{})
	harness.Check(t, err)
	last := results[len(results)-1]
	if !last.Decision.Allowed() {
		t.Fatal(last.Decision.Refusal)
	}
	return last.Object.Detach()
}

func wantEnv(t *testing.T, object *jsondoc.Value, want string) {
	t.Helper()
	var got []string
	for _, variable := range object.Get("spec", "template", "spec", "containers", "0", "env").Items() {
		got = append(got, variable.Get("name").Text()+"="+variable.Get("value").Text())
	}
	if strings.Join(got, " ") != want {
		t.Errorf("want %q in %s", want, object.Bytes())
	}
}

func wantObject(t *testing.T, got, want *jsondoc.Value) {
	t.Helper()
	if !jsondoc.Equal(got, want) {
		t.Errorf("\n got %s\nwant %s", got.Bytes(), want.Bytes())
	}
}

func TestTakeBackByTwoMutators(t *testing.T) {
	for _, routes := range [][2]bool{{false, false}, {false, true}, {true, true}} {
		both := func(value string) []*backend.Backend {
			return []*backend.Backend{
				fake.New("a", fmt.Sprint(takingBack, ", dedicated: ", routes[0]), ensuring("A", value)),
				fake.New("b", fmt.Sprint(takingBack, ", dedicated: ", routes[1]), ensuring("B", value)),
			}
		}
		stored := store(t, nil, workload(t), both("1")...)
		wantObject(t, store(t, stored, stored, both("1")...), stored)
		wantObject(t, store(t, stored, workload(t), both("1")...), stored)
		wantEnv(t, store(t, stored, stored, both("2")...), "A=2 B=2")
		unlabelled := store(t, stored, stored.With(labelAt, nil), both("1")...)
		if wantEnv(t, unlabelled, ""); unlabelled.Get(recordAt[:2]...) != nil {
			t.Errorf("left: %s", unlabelled.Bytes())
		}
	}
}

func TestAnEarlierRoutesWorkInAContainerIsNoEdit(t *testing.T) {
	sidecar := fake.New("b", takingBack+", dedicated: true",
		fake.Patching(`[{"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"sidecar"}}]`))
	injector := fake.New("a", takingBack, ensuring("A", "1"))
	stored := store(t, nil, workload(t), injector, sidecar)
	updated := store(t, stored, stored, injector, sidecar)
	wantObject(t, updated.Get("spec"), stored.Get("spec"))
	wantObject(t, store(t, updated, updated.With(labelAt, nil), injector, sidecar), workload(t).With(labelAt, nil))
}

func TestAMutatorThatDoesNotAnswerKeepsItsAdditions(t *testing.T) {
	stored := store(t, nil, workload(t), fake.New("a", takingBack, ensuring("A", "1")))
	const open = takingBack + ", failurePolicy: Ignore"
	for _, b := range []*backend.Backend{
		fake.New("a", open, fake.Replying(nil, "")), backend.New(fake.Config("a", open), nil, allow),
	} {
		wantObject(t, store(t, stored, stored, b), stored)
		wantObject(t, store(t, stored, workload(t), b), stored)
		wantObject(t, store(t, stored, stored.With(labelAt, nil), b), workload(t).With(labelAt, nil))
	}
}

func TestAMutatorThatDoesNotCountTakesNothingBack(t *testing.T) {
	stored := store(t, nil, workload(t), fake.New("a", takingBack, ensuring("A", "1")))
	for _, field := range []string{"mode: Warn", "mode: Audit", "exclude: {users: [dev]}"} {
		b := fake.New("a", takingBack+", "+field, ensuring("A", "2"))
		wantObject(t, store(t, stored, stored, b), stored)
		wantObject(t, store(t, stored, stored.With(recordAt, nil), b), stored)
		wantObject(t, store(t, stored, workload(t), b), workload(t))
		wantObject(t, store(t, nil, stored, b), stored.With(recordAt[:2], nil)) // a record that it did not write
	}
}

func forge(object *jsondoc.Value, backend, path string) *jsondoc.Value {
	return object.With(recordAt,
		jsondoc.NewString(fmt.Sprintf(`{"v":1,"kind":"Deployment.apps","added":{%q:[{"path":%s}]}}`, backend, path)))
}

func TestARecordCannotTakeAwayTheSelectingLabel(t *testing.T) {
	forged := forge(workload(t), "a", `["metadata","labels","mt"]`)
	wantEnv(t, store(t, forged, forged, fake.New("a", takingBack, ensuring("A", "1"))), "A=1")
}

// The apiserver calls a dedicated mutator only for the objects that it selects,
// so the earlier route alone sees the record that is made up for it.
func TestARecordCannotTurnALaterRouteAgainstAnEarlierOne(t *testing.T) {
	later := fake.New("later", takingBack+", dedicated: true", allow)
	for _, dedicated := range []string{"false", "true"} {
		guard := fake.New("guard", "roles: [Mutator], dedicated: "+dedicated, ensuring("GUARD", "1"))
		forged := forge(workload(t), "later",
			`["spec","template","spec","containers",{"name":"app"},"env",{"name":"GUARD"}]`)
		route := mutate
		if guard.Dedicated {
			route.Backend = "guard"
		}
		stored := decide(t, route, captured(t, "deployment-create").WithObject(forged), guard, later).Object
		wantEnv(t, store(t, stored, stored, guard, later), "GUARD=1")
	}
}

func TestASecondCallOfADedicatedMutatorKeepsItsRecord(t *testing.T) {
	reinvoked := fake.New("a", "roles: [Mutator], dedicated: true, mutation: {takeBack: true, reinvoke: true}",
		ensuring("A", "1"))
	first := store(t, nil, workload(t), reinvoked)
	wantObject(t, decide(t, routing.Route{Role: routing.Mutate, Backend: "a"},
		captured(t, "deployment-create").WithObject(first), reinvoked).Object, first)

	moving := fake.New("a", takingBack, ensuring("A", "1"))
	moving.Dedicated = true
	wantObject(t, store(t, nil, workload(t), moving), first)
}

func TestARecordThatDoesNotFitGivesAWarning(t *testing.T) {
	operations := make([]string, 2000)
	for i := range operations {
		operations[i] = fmt.Sprintf(`{"op":"add","path":"/metadata/labels/l%d","value":"v"}`, i)
	}
	result := decide(t, mutate, captured(t, "deployment-create").WithObject(workload(t)),
		fake.New("a", takingBack, fake.Patching("["+strings.Join(operations, ",")+"]")))
	expect(t, result, true, "a=patched")
	if result.Object.Get(recordAt...) != nil ||
		!strings.Contains(fmt.Sprint(result.Decision.Warnings), "a: the take-back record is too large") {
		t.Errorf("warnings: %q", result.Decision.Warnings)
	}
}
