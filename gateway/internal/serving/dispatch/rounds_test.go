package dispatch_test

import (
	"context"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/conditions"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// The mutators of a Pod are called alike in a simulation of its creation, and for the template of a workload.
func TestMutatorsAreReinvokedAsTheApiserverWould(t *testing.T) {
	const (
		again  = "order: 0, mutation: {reinvoke: true}"
		own    = ", dedicated: true"
		meshed = ", objectSelector: {matchLabels: {mesh: here}}"
	)
	for name, c := range map[string]struct {
		a, b    string
		changes bool
		want    string
	}{
		"a dedicated one":                 {again + own, "order: 1", true, "aba"},
		"before one that changes nothing": {again + own, "order: 1", false, "ab"},
		"one that does not ask for it":    {"order: 0" + own, "order: 1", true, "ab"},
		"one that was not called":         {again + own + meshed, "order: 1", true, "b"},
		"a shared one":                    {again, "order: 1", true, "aba"},
		"before a dedicated one":          {again, "order: 1" + own, true, "aba"},
		"a shared one that b selects":     {again + meshed, "order: 1", true, "ba"},
		"one that nothing selects":        {again + meshed, "order: 1", false, "b"},
	} {
		var calls string
		logged := func(name string, next fake.Func) fake.Func {
			return func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
				calls += name
				return next(ctx, request)
			}
		}
		second := fake.Patching("")
		if c.changes {
			second = label("mesh", "here")
		}
		backends, _ := routing.Place(fake.InOrder(
			ofPods("a", "Mutator", c.a, logged("a", allow)), ofPods("b", "Mutator", c.b, logged("b", second)),
			ofPods("v", "Validator", "podTemplates: Enforce", allow)), nil)
		for _, write := range []string{"pod-create", "deployment-create"} {
			calls = ""
			_, err := dispatcherOf(backends...).Simulate(t.Context(), captured(t, write), budget, dispatch.Plugins{})
			harness.Check(t, err)
			if calls != c.want {
				t.Errorf("%s, %s: the calls are %q, want %q", name, write, calls, c.want)
			}
		}
	}
}

func TestAMutatorIsReinvokedIfALaterOneUndoesItsChange(t *testing.T) {
	var judged []*backendv1.Request
	decide(t, validate, captured(t, "deployment-create"),
		ofPods("a", "Mutator", "dedicated: true, mutation: {reinvoke: true}", label("mesh", "here")),
		ofPods("b", "Mutator", "order: 1", fake.Patching(`[{"op":"remove","path":"/metadata/labels/mesh"}]`)),
		ofPods("v", "Validator", "podTemplates: Enforce", fake.Recording(&judged, allow)))
	harness.WantText(t, string(judged[0].GetObject()), `"mesh":"here"`)
}

func TestATemplatesPodHasWhatAReinvokedMutatorAdds(t *testing.T) {
	var mutated, judged []*backendv1.Request
	sidecar := fake.Patching(`[{"op":"add","path":"/spec/containers/0","value":{"name":"sidecar"}}]`)
	decide(t, validate, captured(t, "deployment-create"),
		ofPods("a", "Mutator", "dedicated: true, mutation: {reinvoke: true}",
			fake.Recording(&mutated, ensuring("ADDED", "1"))),
		ofPods("b", "Mutator", "order: 1", sidecar),
		ofPods("v", "Validator", "podTemplates: Enforce", fake.Recording(&judged, allow)))
	first := parse(t, judged[0].GetObject()).Get("spec", "containers", "0")
	harness.WantText(t, string(first.Bytes()), `"sidecar"`, `"ADDED"`)
	// The apiserver runs its admission plug-ins again before it reinvokes a webhook.
	first = parse(t, mutated[1].GetObject()).Get("spec", "containers", "0")
	harness.WantText(t, string(first.Bytes()), `"sidecar"`, "kube-api-access-")
}

// The offline commands attach the conditions, and must decide as a gateway does.
func TestAttachedConditionsSeeATemplatesPodAsNoDryRun(t *testing.T) {
	mutator, _, err := conditions.Attach(ofPods("m", "Mutator",
		`matchConditions: [{name: real, expression: "!request.dryRun"}]`, label("mesh", "here")), true)
	harness.Check(t, err)
	var judged []*backendv1.Request
	decide(t, validate, captured(t, "deployment-create"), mutator,
		ofPods("v", "Validator", "podTemplates: Enforce", fake.Recording(&judged, allow)))
	if !strings.Contains(string(judged[0].GetObject()), `"mesh":"here"`) {
		t.Error("the mutator was left out")
	}
}
