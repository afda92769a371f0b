package dispatch_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const sidecar = `{"name":"sidecar","image":"sidecar"}`

func addingSidecar(spec string) fake.Func {
	return fake.Patching(`[{"op":"add","path":"` + spec + `/containers/0","value":` + sidecar + `}]`)
}

func TestAMutatorSeesTheDefaultsOfWhatAnEarlierOneAdded(t *testing.T) {
	var seen []*backendv1.Request
	result := decide(t, mutate, captured(t, "pod-create"), fake.New("a", "", addingSidecar("/spec")),
		fake.New("b", "", fake.Recording(&seen, allow)))
	if got := parse(t, seen[0].GetObject()).Get("spec", "containers", "0", "imagePullPolicy").Text(); got != "Always" {
		t.Errorf("b saw the pull policy %q", got)
	}
	if got := string(result.Patch.Bytes()); got != `[{"op":"add","path":"/spec/containers/0","value":`+sidecar+`}]` {
		t.Errorf("the apiserver gets %s", got)
	}
}

func TestOverwritingADefaultIsNoConflict(t *testing.T) {
	replacing := func(field string) *backend.Backend {
		return fake.New("b", "mutation: {onConflict: Deny}",
			fake.Patching(`[{"op":"replace","path":"/spec/containers/0/`+field+`","value":"Never"}]`))
	}
	a := fake.New("a", "", addingSidecar("/spec"))
	expect(t, decide(t, mutate, captured(t, "pod-create"), a, replacing("imagePullPolicy")), true,
		"a=patched b=patched")
	expect(t, decide(t, mutate, captured(t, "pod-create"), a, replacing("image")), false, "a=patched b=denied")
}

func TestTheTakeBackRecordNamesNoDefault(t *testing.T) {
	record := func(backends ...*backend.Backend) string {
		return decide(t, mutate, captured(t, "deployment-create"), backends...).Object.
			Get("metadata", "annotations", "admitgate.io/take-back").Text()
	}
	got := record(fake.New("a", "", addingSidecar("/spec/template/spec")), fake.New("b", "mutation: {takeBack: true}",
		fake.Patching(`[{"op":"test","path":"/spec/template/spec/containers/0/imagePullPolicy","value":"Always"},
			{"op":"add","path":"/spec/template/spec/containers/0/startupProbe","value":{"exec":{}}}]`)))
	if strings.Count(got, `"path"`) != 1 || !strings.Contains(got, `"startupProbe"`) {
		t.Errorf("the record is %s", got)
	}
}

func TestAValueOfTheWrongTypeIsTheFailureOfItsMutator(t *testing.T) {
	number := fake.Patching(`[{"op":"add","path":"/metadata/labels","value":{"count":1}}]`)
	for _, name := range []string{"pod-create", "custom-resource-create"} {
		open := decide(t, mutate, captured(t, name), fake.New("a", "failurePolicy: Ignore", number))
		expect(t, open, true, "a=illegal_reply")
		if len(open.Patch) > 0 {
			t.Errorf("the apiserver gets %s", open.Patch.Bytes())
		}
		closed := decide(t, mutate, captured(t, name), fake.New("a", "", number))
		expect(t, closed, false, "a=illegal_reply")
		harness.WantText(t, closed.Decision.Refusal.Message, "a: ", "metadata.labels.count", "must be a string")
	}
	expect(t, decide(t, mutate, captured(t, "pod-create"),
		fake.New("a", "", fake.Patching(`[{"op":"add","path":"/spec/newerField","value":1}]`))), true, "a=patched")
}

func TestAnEarlyCallIsRepeatedIfADefaultChangedWhatItReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []*backendv1.Request
		a := fake.New("a", "mutation: {paths: [/spec/hostNetwork]}",
			waiting(time.Second, fake.Patching(`[{"op":"add","path":"/spec/hostNetwork","value":true}]`)))
		b := fake.New("b", "reads: [/spec/containers/*/ports]", fake.Recording(&seen, allow))
		expect(t, decide(t, mutate, captured(t, "pod-create"), a, b), true, "a=patched b=allowed")
		if len(seen) != 2 || !strings.Contains(string(seen[1].GetObject()), `"hostPort"`) {
			t.Errorf("b saw %v", seen)
		}
	})
}

func TestAPatchWhoseDefaultsWouldFillMemoryIsRefused(t *testing.T) {
	harness.Computes(t)
	patch := `[{"op":"add","path":"/spec/containers","value":[{}` + strings.Repeat(",{}", 200_000) + `]}]`
	expect(t, decide(t, mutate, captured(t, "pod-create"), fake.New("a", "", fake.Patching(patch))), false,
		"a=illegal_reply")
}

func TestAnExcludedUserIsWarnedThatThePodsWillBeDenied(t *testing.T) {
	const warning = "p: the Pods of this workload will be denied: spec.template: no"
	for fields, want := range map[string]string{
		"podTemplates: Enforce, exclude: {users: [alice]}":                                                 warning,
		"podTemplates: Warn, exclude: {users: [alice]}":                                                    warning,
		"podTemplates: Enforce, exclude: {users: [alice]}, mode: Warn":                                     "",
		"podTemplates: Enforce, exclude: {users: [alice], groups: ['system:serviceaccounts:kube-system']}": "",
	} {
		var seen []*backendv1.Request
		decision := decide(t, validate, captured(t, "deployment-create"),
			ofPods("p", "Validator", fields, fake.Recording(&seen, fake.Denying("no")))).Decision
		if got := strings.Join(decision.Warnings, ""); got != want || !decision.Allowed() {
			t.Errorf("%s: got %q and %v, want %q", fields, got, decision.Refusal, want)
		}
		for _, request := range seen {
			if want == "" || request.GetUserInfo().GetUsername() == "alice" {
				t.Errorf("%s: the backend saw %v", fields, request.GetUserInfo())
			}
		}
	}
	broken := func(context.Context, *backendv1.Request) (backend.Reply, *verdict.Failure) {
		return backend.Reply{}, &verdict.Failure{Cause: verdict.Unavailable}
	}
	expect(t, decide(t, validate, captured(t, "deployment-create"),
		ofPods("p", "Validator", "podTemplates: Enforce, exclude: {users: [alice]}", broken)), true, "p=unavailable")
}

// silentCluster never answers a query for objects.
type silentCluster struct{ cluster.None }

func (silentCluster) Objects(ctx context.Context, _ apiobject.Query) ([]*jsondoc.Value, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestATemplateIsJudgedInTimeIfTheClusterIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		expect(t, decideIn(t, silentCluster{}, validate, captured(t, "deployment-create"),
			ofPods("m", "Mutator", "", addingSidecar("/spec")),
			ofPods("p", "Validator", "podTemplates: Enforce", fake.Denying("no"))), false, "p=denied")
		if took := time.Since(start); took != budget/4 {
			t.Errorf("it took %v", took)
		}
	})
}
