package cel

import (
	"fmt"
	"strings"
	"testing"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/services/cel/internal/derive"
)

// withBind adds cel.bind, which Kubernetes' libraries lack so far.
func withBind(t *testing.T, c *compiler) *compiler {
	t.Helper()
	var err error
	c.env, err = c.env.Extend(ext.Bindings())
	harness.Check(t, err)
	return c
}

func usageOf(t *testing.T, text string, variables ...string) derive.Usage {
	t.Helper()
	c := withBind(t, mustCompiler(t))
	for i, variable := range variables {
		harness.Check(t, c.declare(registrationv1.Variable{Name: fmt.Sprint("v", i), Expression: variable}))
	}
	e, err := c.compile(text, celgo.BoolType)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return e.derived.Usage
}

func TestReadsAreNarrow(t *testing.T) {
	variables := []string{
		"object.spec.containers + object.spec.?initContainers.orValue([])", "variables.v0.map(c, c.image)",
		"object.unused",
	}
	const images = "/spec/containers/*/image /spec/initContainers/*/image"
	for _, c := range [][2]string{
		{"object.spec.containers.all(c, c.image.startsWith('x'))", "/spec/containers/*/image"},
		{"object.spec.containers.exists(i, c, i > 0 && c.name == 'x')", "/spec/containers/*/name"},
		{
			"object.spec.containers.filter(c, has(c.ports)).map(c, c.name)[0] == 'x'",
			"/spec/containers/*/name /spec/containers/*/ports",
		},
		{"object.spec.containers.all(c, c.env.all(c, c.name != 'x'))", "/spec/containers/*/env/*/name"},
		{"object.spec.containers.all(object, object.name != .object.kind)", "/kind /spec/containers/*/name"},
		{"size(object.spec.containers) > 1 && object.spec.containers.all(c, c.name != 'x')", "/spec/containers/*/name"},
		{"object.spec.containers.sortBy(c, c.name)[0].image == 'x'", "/spec/containers"},
		{"object.spec.containers[0].name == 'x'", "/spec/containers/0/name"},
		{"size(object.data) >= size(oldObject.data)", "/data"},
		{"has(object.spec) && object.spec != null && object.spec.a + 1 == 2", "/spec/a"},
		{"has(object.spec.a)", "/spec/a"},
		{"object.?spec.?a.optMap(a, a.b).orValue(1) == 1", "/spec/a/b"},
		{"cel.bind(s, object.spec, s.a == s.b)", "/spec/a /spec/b"},
		{"object.spec[object.key].a == 1", "/key /spec/*/a"},
		{"object.metadata.labels['a.io/b~'] == 'x'", "/metadata/labels/a.io~1b~0"},
		{"'team' in object.metadata.labels", "/metadata/labels/team"},
		{"'team' in object.spec.teams", "/spec/teams"},
		{
			"(object.kind == 'Pod' ? object.spec : object.spec.template.spec).hostPID",
			"/kind /spec/hostPID /spec/template/spec/hostPID",
		},
		{"[object.a, oldObject.b].all(x, x.c) && {'k': object.d}.k.e", "/a/c /b/c /d/e"},
		{"oldObject == null || object.spec == oldObject.spec && object.spec.a", "/spec"},
		{"object == oldObject", ""},
		{"size(object) > 1", ""},
		{"request.name == 'x' && params.a == namespaceObject.b", "/kind"},
		{"variables.v1.all(i, i != 'x')", images},
		{"has(variables.v1) && variables.?v0.orValue([]).size() > 0", images},
		{"[object.a].all(variables, variables.v2)", "/a/v2"},
		{"has(object." + strings.Repeat("a", reads.MaxPointerBytes) + ")", ""},
	} {
		if got := strings.Join(usageOf(t, c[0], variables...).Reads(), " "); got != c[1] {
			t.Errorf("%s: got %q, want %q", c[0], got, c[1])
		}
	}
}

func TestReadsKeepToTheContractsLimits(t *testing.T) {
	for count, want := range map[int]int{reads.MaxPointers: reads.MaxPointers, reads.MaxPointers + 1: 1} {
		var terms []string
		for i := range count {
			terms = append(terms, fmt.Sprint("object.a", i))
		}
		if got := usageOf(t, strings.Join(terms, " && ")).FindingReads(); len(got) != want {
			t.Errorf("%d fields: got %d reads, want %d", count, len(got), want)
		}
	}
}

func TestVariablesThatEachDoubleTheSourcesStayCheap(t *testing.T) {
	variables := []string{"object.spec"}
	for i := range 60 {
		variables = append(variables, fmt.Sprintf("request.dryRun ? variables.v%d.a : variables.v%[1]d.b", i))
	}
	if got := usageOf(t, "variables.v60 == 1", variables...); len(got) > 8*derive.MaxSources {
		t.Errorf("it uses %d places", len(got))
	}
}

func TestAFindingThatLooksBeyondTheObjectDependsOnAllOfIt(t *testing.T) {
	for text, want := range map[string]string{
		"object.spec.a < params.limit":                                       "/spec/a",
		"object.spec.a || request.namespace == request.kind.kind":            "/spec/a",
		"object.spec.a || request.?name.orValue('') == 'x'":                  "/spec/a",
		"object.spec.a || request.userInfo.username == 'admin'":              "",
		"object.spec.a || request.operation == 'CREATE'":                     "",
		"object.spec.a || dyn(request) == {}":                                "",
		"object.spec.a || dyn(request)[object.kind] == 1":                    "",
		"object.spec.a || oldObject == null":                                 "",
		"object.spec.a || !has(namespaceObject.metadata.annotations.frozen)": "",
		"object.spec.a || parent.metadata.name == 'x'":                       "",
		"object.spec.a || variables.v0":                                      "",
		"request.namespace != 'frozen'":                                      "",
	} {
		if got := usageOf(t, text, "'ops' in request.userInfo.groups").FindingReads(); len(got) != 1 || got[0] != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
