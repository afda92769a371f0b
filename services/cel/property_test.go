package cel

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/services/cel/internal/complexity"
	"github.com/admitgate/admitgate/services/cel/internal/derive"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/sdk"
)

const objectsPerSeed = 12

var seeds = flag.Int("seeds", 1500, "how many random expressions to try")

// In a form, V is any value, B a bool, F a field, P the same field each time, and K a key.
// X and Y are names, bound within « and ».
var (
	valueForms = []string{
		"V.F", "V.F", "V.F", "V.F", "V[K]", "V[K]", "V[V]", "V.?F.orValue(V)", "V[?K].orValue(V)",
		"V.?F.?F.or(V[?V]).value()",
		"(B ? V : V)", "dyn([V, V])", "dyn([V, ?V.?F])", "dyn({'a': V, 'b': V})", "dyn({V: V})", "dyn({?'a': V.?F})",
		"dyn(V + V)", "dyn(V + [V])",
		"dyn(size(V))", "dyn(V.size())", "dyn(type(V))", "dyn(string(V))", "dyn('%s'.format([V]))",
		"optional.of(V).value()", "optional.ofNonZeroValue(V).orValue(V)",
		"dyn(V.map(X, «V»))", "dyn(V.map(X, «B», «V»))", "dyn(V.filter(X, «B»))",
		"dyn(V.transformList(X, Y, «V»))", "dyn(V.transformMap(X, Y, «B», «V»))",
		"dyn(V.transformMapEntry(X, Y, «{string(X): V}»))", "dyn(V.sortBy(X, «size(V)»))", "cel.bind(X, V, «V»)",
		"V.?F.optMap(X, «V»).orValue(V)", "V.?F.optFlatMap(X, «V.?F»).orValue(V)", "dyn(V.reverse())",
		"V.l.reverse()[0]", "dyn(V.distinct())", "V.first().orValue(V)", "dyn([V.?F].unwrapOpt())",
	}
	boolForms = []string{
		"V == V", "V != V", "V == null", "null != V", "V == K", "V < V", "has(V.F)", "has(V.F.F)", "V.?F.hasValue()",
		"K in V", "V in V", "V in [V]", "V in ['a', 'b']",
		"K in object.metadata.labels", "size(V) > 1", "type(V) == map", "V.?F == V.?F", "sets.contains(V, V)",
		"V.startsWith('a')", "!(B)", "(B && B)", "(B || B)",
		"object.P == oldObject.P", "object.P in [oldObject.P]", "[object.P] == [oldObject.P]",
		"optional.ofNonZeroValue(V).hasValue()",
		"V.all(X, «B»)", "V.exists(X, «B»)", "V.exists_one(X, «B»)",
		"V.all(X, Y, «B»)", "V.existsOne(X, Y, «B»)",
	}
)

type generator struct{ *rand.Rand }

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g generator) value(depth int, names []string) string {
	if depth > 0 && g.IntN(4) > 0 {
		return g.fill(g.pick(valueForms...), depth-1, names)
	}
	// The newest names are the likeliest.
	name := names[max(g.IntN(len(names)), g.IntN(len(names)))]
	return name + g.pick("", "", ".a", ".b", ".l", ".a.l", ".a.b")
}

func (g generator) fill(form string, depth int, names []string) string {
	x := g.pick("x", "x", "y", "oldObject")
	y := g.pick("z", "z", "params")
	field := g.pick("a", "b", "l", "a.a")
	scope := names
	var out strings.Builder
	for i, r := range form {
		inWord := i > 0 && form[i-1] >= 'a' && form[i-1] <= 'z'
		switch {
		case inWord && r < 128:
			out.WriteRune(r)
		case r == 'V':
			out.WriteString(g.value(depth, scope))
		case r == 'B':
			out.WriteString(g.fill(g.pick(boolForms...), max(depth-1, 0), scope))
		case r == 'F':
			out.WriteString(g.pick("a", "a", "b", "l"))
		case r == 'P':
			out.WriteString(field)
		case r == 'K':
			out.WriteString(g.pick("'a'", "'b'", "'*'", "'~/'", "0", "1", "1u"))
		case r == 'X':
			out.WriteString(x)
		case r == 'Y':
			out.WriteString(y)
		case r == '«':
			scope = append(names[:len(names):len(names)], x, x)
			if strings.Contains(form, "Y") {
				scope = append(scope, y, y)
			}
		case r == '»':
			scope = names
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// json mostly puts objects under a and b, and lists under l, so that many expressions get far.
func (g generator) json(depth int, list bool) string {
	if depth == 0 || g.IntN(8) == 0 {
		return g.pick(`"a"`, `"b"`, `"l"`, "0", "1", "true", "null", "{}", "[]")
	}
	var parts []string
	if list != (g.IntN(8) == 0) {
		for range g.IntN(4) {
			parts = append(parts, g.json(depth-1-g.IntN(depth), false))
		}
		return "[" + strings.Join(parts, ",") + "]"
	}
	for _, name := range []string{"b", "a", "l"} {
		if g.IntN(8) > 0 {
			parts = append(parts, fmt.Sprintf("%q:%s", name, g.json(depth-1, name == "l")))
		}
	}
	if g.IntN(2) == 0 {
		parts = append(parts, fmt.Sprintf("%q:%s", g.pick("*", "~/", "0"), g.json(depth/2, false)))
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func (g generator) object(t *testing.T) *jsondoc.Value {
	t.Helper()
	object, err := jsondoc.Parse(fmt.Appendf(nil, `{"kind":"K","metadata":{"labels":{%q:"v"}},"a":%s,"b":%s,"l":%s}`,
		g.pick("a", "b", "~/"), g.json(4, false), g.json(g.IntN(4), false), g.json(4, true)))
	harness.Check(t, err)
	return object
}

// earlier returns an old object, which often differs only here and there.
func (g generator) earlier(t *testing.T, object *jsondoc.Value) *jsondoc.Value {
	t.Helper()
	switch g.IntN(6) {
	case 0:
		return nil
	case 1:
		return g.object(t)
	}
	edited, err := jsondoc.Parse(bytes.ReplaceAll(object.Bytes(), []byte(g.pick(":true", ":0", ":1")), []byte(":2")))
	harness.Check(t, err)
	return edited
}

// show writes a value in full, with its keys in order.
func show(value ref.Val) string {
	var parts []string
	switch value := value.(type) {
	case traits.Mapper:
		members := map[string]string{}
		for keys := value.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			members[show(key)] = show(value.Get(key))
		}
		return fmt.Sprint(members)
	case traits.Lister:
		for items := value.Iterator(); items.HasNext() == types.True; {
			parts = append(parts, show(items.Next()))
		}
		return fmt.Sprint(parts)
	}
	return fmt.Sprintf("%s(%v)", value.Type().TypeName(), value)
}

// outcome is the value or the error, and the cost. Whatever the verdict is, it follows from these.
func outcome(t *testing.T, c *compiler, e *expression, view *reads.Set, object, old *jsondoc.Value) string {
	request := &sdk.Request{Object: view.View(object), OldObject: view.View(old)}
	in := newInput(request, types.NullValue, c.variables, nil)
	var details *celgo.EvalDetails
	value, err := in.meter.Evaluate(t.Context(), meter.Evaluation{Run: func() (value ref.Val, err error) {
		value, details, err = e.program.Eval(in)
		return value, err
	}})
	if err != nil {
		return fmt.Sprintf("failure: %v", err)
	}
	return fmt.Sprintf("%s at a cost of %d", show(value), *details.ActualCost())
}

// crowded adds what other expressions might read: something else inside each place. A
// place that is only reached is then no longer read whole, so the view is the barest.
func crowded(own derive.Usage) derive.Usage {
	all := maps.Clone(own)
	for path := range own {
		all.Add(derive.Usage{path: derive.Entered, path + "/other": derive.Reached})
	}
	return all
}

// search returns the first case in which a view changes the outcome, and counts what it has tried.
func search(t *testing.T, narrow func([]string) []string) (counterexample string, views, values int) {
	t.Helper()
	c := withBind(t, mustCompiler(t))
	for seed := range uint64(*seeds) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		names := []string{".object", "oldObject", "object"}
		variable := g.value(1, names)
		clear(c.variables)
		clear(c.scope.Variables)
		// Each seed is a policy of its own, with the limits of one.
		c.budget = complexity.NewBudget(c.language.functions, c.variableTypes)
		if seed%3 == 0 && c.declare(registrationv1.Variable{Name: "v", Expression: variable}) == nil {
			names = append(names, "dyn(variables.v)")
		}
		text := g.fill(g.pick("V", "V", "dyn(B)"), 1+g.IntN(3), names)
		// Loops over the maps that an expression builds have no fixed order.
		loops := strings.Count(text+variable, "(x,") + strings.Count(text+variable, "(y,") +
			strings.Count(text+variable, "(oldObject,")
		if loops > 0 && strings.Contains(text+variable, "dyn({'a'") ||
			loops > 1 && strings.Contains(text+variable, "transformMap") {
			continue
		}
		e, err := c.compile(text, types.DynType)
		if err != nil {
			continue
		}
		used := e.derived.Usage
		if seed%4 > 0 {
			used = crowded(used)
		}
		view, err := reads.Parse(narrow(used.Reads()))
		harness.Check(t, err)
		if view == nil {
			continue
		}
		views++
		for range objectsPerSeed {
			object := g.object(t)
			old := g.earlier(t, object)
			got, want := outcome(t, c, e, view, object, old), outcome(t, c, e, nil, object, old)
			if got != want {
				return fmt.Sprintf(
					"seed %d: %s\nvariables.v: %s\nreads: %s\nobject: %s\noldObject: %s\nview:  %s\nwhole: %s",
					seed, text, variable, view, object.Bytes(), old.Bytes(), got, want), views, values
			}
			if !strings.HasPrefix(want, "failure") {
				values++
			}
		}
	}
	return "", views, values
}

func asDerived(pointers []string) []string { return pointers }

func TestAViewGivesTheOutcomeOfTheWholeObject(t *testing.T) {
	harness.Computes(t)
	counterexample, views, values := search(t, asDerived)
	if counterexample != "" {
		t.Fatal(counterexample)
	}
	t.Logf("%d expressions had a view, and gave %d values and %d failures", views, values, views*objectsPerSeed-values)
	if views < *seeds/3 || values < views*objectsPerSeed/5 {
		t.Error("that is too few to show anything")
	}
}

func TestAWeakerDerivationIsCaught(t *testing.T) {
	harness.Computes(t)
	sound := maps.Clone(derive.Treatments)
	for _, weaker := range []struct {
		function  string
		treatment derive.Treatment
	}{
		{operators.Equals, derive.Counts}, {operators.In, derive.Counts}, {operators.Add, derive.Counts},
		{operators.Conditional, derive.TellsKind}, {operators.Index, derive.Forwards},
		{operators.OptSelect, derive.Forwards}, {overloads.Size, derive.TellsKind}, {"orValue", derive.TellsKind},
		{"optional.ofNonZeroValue", derive.Forwards}, {"format", derive.Counts}, {"cel.@mapInsert", derive.TellsKind},
		{"reverse", derive.Forwards},
	} {
		derive.Treatments[weaker.function] = weaker.treatment
		counterexample, _, _ := search(t, asDerived)
		derive.Treatments = maps.Clone(sound)
		if counterexample == "" {
			t.Errorf("nothing shows that %s needs more", weaker.function)
		}
	}
	withoutLast := func(pointers []string) []string { return append(pointers[:len(pointers)-1], "/kind") }
	if counterexample, _, _ := search(t, withoutLast); counterexample == "" {
		t.Error("nothing shows that a read is missing")
	}
}
