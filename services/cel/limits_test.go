package cel

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	grpccodes "google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/sdk"
)

// teamParamsBytes is the most that the gateway takes from a team.
const teamParamsBytes = 16 << 10

// teamParams names the variables v0, v1 and so on. The validations share a rule for Pods.
func teamParams(t testing.TB, variables []string, expressions ...string) []byte {
	t.Helper()
	var declared, validations []fields
	for i, expression := range variables {
		declared = append(declared, fields{"name": fmt.Sprint("v", i), "expression": expression})
	}
	for i, expression := range expressions {
		validations = append(validations, fields{"name": fmt.Sprint("v", i), "expression": expression})
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	harness.Check(t, encoder.Encode(fields{
		"matchConstraints": fields{"resourceRules": rulesFor("pods")}, "variables": declared,
		"validations": validations,
	}))
	if text.Len() > teamParamsBytes {
		t.Fatalf("the params have %d bytes", text.Len())
	}
	return []byte(text.String())
}

// series joins n copies of a text, in which # is the copy's number and @ the next one.
func series(n int, text, separator string) string {
	copies := make([]string, n)
	for i := range copies {
		copies[i] = strings.NewReplacer("#", fmt.Sprint(i), "@", fmt.Sprint(i+1)).Replace(text)
	}
	return strings.Join(copies, separator)
}

func several(n int, text string) []string { return strings.Split(series(n, text, "\n"), "\n") }

// doubled applies a step n times to x, whose type the checker does not know.
func doubled(start, step string, n int) string {
	return "[dyn(" + start + ")]" + strings.Repeat(".map(x, dyn("+step+"))", n) + "[0]"
}

type hostile struct {
	variables, expressions []string
	want                   string
}

func one(expression, want string) hostile { return hostile{nil, []string{expression}, want} }

func costlyToCompile() map[string]hostile {
	const (
		tooDeep  = "nests lists and maps too deeply"
		tooHeavy = "compiled, the params would take"
		tooLarge = "regular expression is too large"
	)
	return map[string]hostile{
		"maps as keys": one("[1]"+strings.Repeat(".map(x, {x: x})", 40)+" == []", tooDeep),
		"maps as computed keys": one("{1: 1}"+strings.Repeat(".transformMapEntry(k, v, {{k: v}: {k: v}})", 40)+
			" == {}", tooDeep),
		"variables as keys": {
			append([]string{"1"}, several(40, "{variables.v#: variables.v#}")...), []string{"true"}, tooDeep,
		},
		"deep lists": one(series(30, strings.Repeat("[", 240)+strings.Repeat("]", 240), "+")+" == []",
			tooDeep),
		"deep types": one("[1]"+
			strings.Repeat(".map(x, "+strings.Repeat("type(", 20)+"x"+strings.Repeat(")", 21), 40)+" == []", tooDeep),
		"many long expressions": {
			nil, several(10, series(2, series(240, "[]", "+")+"==[]", "&&")), "too many long expressions",
		},
		"many uses of a large type": one("[[[[[[[[[1]]]]]]]]].map(x, {x: x}).map(x, {x: x}).all(x, ["+series(7500, "x",
			",")+"] == [])", tooDeep),
		"names with a dot": one("[1]"+
			strings.Repeat(".map(x, "+strings.Repeat(".type(", 20)+"x"+strings.Repeat(")", 21), 40)+" == []", tooDeep),
		"a pattern with a dot": one(".matches('"+strings.Repeat("a{1000}", 2000)+"', 'a')", tooLarge),
		"many operators":       one(series(25, series(200, "[]", "+")+"==[]", "&&"), "more than 1000 operations"),
		"optMap":               one("object.?a"+strings.Repeat(".optMap(x, x)", 40)+".hasValue()", "optMap"),
		"optFlatMap": one("object.?a"+strings.Repeat(".optFlatMap(x, x.?a)", 40)+".hasValue()",
			"optFlatMap"),
		"a repeating pattern":   one("'a'.matches('"+strings.Repeat("a{1000}", 2000)+"')", tooLarge),
		"a folded pattern":      one("'a'.find(string('"+strings.Repeat("a{1000}", 2000)+"')) == ''", tooLarge),
		"a pattern of any case": one(`'a'.matches(r'(?i)`+strings.Repeat(`[B-\x{1E942}]`, 1000)+"')", tooLarge),
		"a pattern of groups":   one("'a'.matches('"+strings.Repeat("(a?)", 3500)+"')", tooLarge),
		"many patterns":         {nil, several(100, "'a'.matches('#"+strings.Repeat("a{1000}", 10)+"')"), tooHeavy},
		"many places": {
			[]string{"[" + series(60, "object."+strings.Repeat("a", 40)+"#", ",") + "][0]" + strings.Repeat(".a", 200)},
			several(200, "variables.v0.a#"), tooHeavy,
		},
	}
}

func TestWhatIsCostlyToCompileIsRefused(t *testing.T) {
	harness.Computes(t)
	client := backendv1.NewBackendServiceClient(harness.Serve(t, New()))
	for name, c := range costlyToCompile() {
		t.Run(name, func(t *testing.T) {
			_, err := client.Describe(t.Context(),
				&backendv1.DescribeRequest{Params: teamParams(t, c.variables, c.expressions...)})
			if status.Code(err) != grpccodes.InvalidArgument || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %.300v, want %s", err, c.want)
			}
		})
	}
}

// In these a type doubles after the fact, when a comparison tells the checker what an empty list holds.
func TestTypesThatAreInferredLateDoNotGrow(t *testing.T) {
	client := backendv1.NewBackendServiceClient(harness.Serve(t, New()))
	for name, source := range map[string]string{
		"literal": "[]", "function": "object.slice(0, 0)", "optional": "[optional.none().value()]",
	} {
		t.Run(name, func(t *testing.T) {
			expression := series(41, source+".all(x#, ", "") + series(40, "x# == {x@: x@}", " && ") +
				strings.Repeat(")", 41)
			_, err := client.Describe(t.Context(), &backendv1.DescribeRequest{Params: teamParams(t, nil, expression)})
			harness.Check(t, err)
		})
	}
}

func costlyToEvaluate() map[string]hostile {
	const denied = "denied: the object is too large"
	text := func(doublings int) string { return doubled("'a'", "x + x", doublings) }
	with := func(value, expression string) hostile { return one("["+value+"].all(x, "+expression+")", denied) }
	tree := doubled("1", "[x, x]", 40)
	return map[string]hostile{
		"a doubling string": one(text(40)+" == ''", denied),
		"doubling bytes":    one(doubled("b'a'", "x + x", 40)+" == b''", denied),
		"a doubling list":   one("2 in "+doubled("[1]", "x + x", 40), denied),
		"an appended list": one("optional.of([]).optMap(x, size(x + [1]) + "+series(40, "size(x + x)", " + ")+
			").value() == 1", "allowed"),
		"a list in itself": one("optional.of([]).optMap(x, x + [dyn(x)] != x).value()", "allowed"),
		"many variables": {
			several(100, "lists.range(500000)"), []string{series(100, "size(variables.v#) > 0", " && ")}, denied,
		},
		"long list literals": one("lists.range(30000).map(i, [i"+strings.Repeat(",1", 7000)+"]) == []", denied),
		"long map literals":  one("lists.range(15000).map(i, {0: i, "+series(1500, "@: 1", ",")+"}) == []", denied),
		"merged maps": with("lists.range(20000).transformMap(i, v, v)",
			"lists.range(9000).map(i, [1].transformMapEntry(j, v, x)) == []"),
		"equal trees":      with(tree, "x == x"),
		"a tree in a list": with(tree, "x in [x]"),
		"a flattened tree": with(tree, "x.flatten(50) == []"),
		"a formatted tree": with(tree, "'%s'.format([x]) == ''"),
		"a searched tree":  with(tree, "x.indexOf(1 / 0) == 0"),
		"a tree as an optional": one("([optional.of(1)] + dyn(["+tree+"])).all(x, [?x] != [] || {?1: x} != {})",
			"must be an optional"),
		"a tree as a message": with(tree, "google.protobuf.ListValue{values: x} == []"),
		"replace":             with(text(17), "x.replace('a', x) == ''"),
		"join":                with(text(17), "x.split('').join(x) == ''"),
		"split":               with(text(21), "size(x.split('')) == 0"),
		"precision": one("'"+strings.Repeat("%.999999e", 1000)+"'.format(["+series(1000, "1.0", ",")+
			"]) == ''", denied),
		"indexOf":            with(text(19), "(x + x).indexOf(x + 'b') == 0"),
		"distinct":           one("lists.range(300000).distinct() == []", denied),
		"sets":               with("lists.range(300000)", "sets.contains(x, x)"),
		"a large quantity":   one("quantity('1e999999999').isLessThan(quantity('1m'))", denied),
		"a small quantity":   one("isQuantity('1e-999999999')", denied),
		"a long quantity":    one("isQuantity("+doubled("'9'", "x + x", 22)+")", denied),
		"a long version":     one("isSemver('1.1.1-' + "+doubled("'a.'", "x + x", 20)+" + 'a')", denied),
		"a computed pattern": one("'a'.matches("+doubled("'a{1000}'", "x + x", 11)+")", denied),
		"findAll":            with(text(20), "size(x.findAll('a')) == 0"),
		"long errors":        {[]string{text(21)}, several(20, "{'a': true}[variables.v0]"), `failed [v0 v1 `},
	}
}

func TestWhatIsCostlyToEvaluateIsStopped(t *testing.T) {
	harness.Computes(t)
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	for name, c := range costlyToEvaluate() {
		t.Run(name, func(t *testing.T) {
			params := teamParams(t, c.variables, c.expressions...)
			got := summary(client.Validate(t.Context(),
				&backendv1.ValidateRequest{Request: createPod(), Params: params}))
			if !strings.Contains(got, c.want) || len(got) > 1<<20 {
				t.Errorf("got %d bytes: %.300s, want %s", len(got), got, c.want)
			}
		})
	}
}

func TestEvaluationEndsWithTheCall(t *testing.T) {
	harness.Computes(t)
	for name, source := range map[string]string{
		"a long match": doubled("'a'", "x + x", 21) + ".matches('" + strings.Repeat("[ab]{1000}", 10) + "c')",
		"many matches": doubled("'a'", "x + x", 18) + ".findAll('a*b|a')",
		"many calls":   "[" + doubled("1", "[x, x]", 21) + "].all(x, " + series(400, "x == x", " && ") + ")",
		"a short loop": "[" + doubled("'a'", "x + x", 22) + "].all(x, [{x: true}].all(m, lists.range(90).all(i, " +
			series(400, "m[x]", " && ") + ")))",
	} {
		t.Run(name, func(t *testing.T) {
			e, err := mustCompiler(t).compileVariable(source)
			harness.Check(t, err)
			// Each would take many seconds, and has too few turns for cel-go to look at the time.
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			_, err = e.evaluate(ctx, inputOf(nil))
			if !(failedExpression{err: err}).isCircumstantial() {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestNoExpressionStartsAfterTheCall(t *testing.T) {
	e, err := mustCompiler(t).compileVariable("true")
	harness.Check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := e.evaluate(ctx, inputOf(nil)); !(failedExpression{err: err}).isCircumstantial() {
		t.Errorf("got %v", err)
	}
}

func TestLargeButRealisticWorkIsAllowed(t *testing.T) {
	harness.Computes(t)
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	request := createPod()
	request.Object = []byte(`{"text": "` + strings.Repeat("some words\\n", 90_000) + `", "names": [` + series(600,
		`"name-#"`, ",") + `],
		"items": [` + series(5000, `{"name": "item-#", "env": [{"name": "A", "value": "b"}]}`, ",") + `]}`)
	for _, expressions := range [][]string{
		several(30, "object.text.lowerAscii().split('\\n').size() > #"),
		{
			"!object.text.matches('(?i)password[:=]')", "object.text.find('w[a-z]+s') == 'words'",
			"object.text.indexOf('a secret of some length') < 0",
		},
		{"object.text.replace('some', 'many').startsWith('many')", "object.text.findAll('[a-z]+').size() == 180000"},
		{
			"object == object", "object.items.map(i, i.env).flatten().size() == 5000",
			"object.items.sortBy(i, i.name)[0].name == 'item-0'",
		},
		{
			"object.names.distinct() == object.names", "sets.contains(object.names, object.names)",
			"'%s'.format([object.names]) != ''",
		},
		{
			"object.items.all(i, !(i.name in object.names + object.names))",
			"object.items.transformMapEntry(n, i, {i.name: i.env}).size() == 5000",
		},
		{
			`object.names.all(n, n.matches(r'^[\pL\pN]([-\pL\pN]{0,251}[\pL\pN])?$'))`,
			series(150, "object.items[#].name == 'item-#'", " && "),
		},
		{
			"(has(object.text) ? 'a,b'.split(',') : []).all(s, [s, 'c'].size() == 2)",
			"{'a': {}, 'b': {'c': [[{'d': [1]}]]}}.size() == 2",
		},
		{"{'a': [1]}" + strings.Repeat(".transformMap(k, v, v)", 6) + ".size() == 1"},
		{
			"object.?a.optMap(x, x.b).optMap(x, x.c).optFlatMap(x, x.?d).orValue(true)",
			"[?object.?a, ?object.?names].size() == 1",
		},
		{
			"object.?items.orValue([]).all(i, has(i.name) && i.name != '' && size(i.env) == 1 && i.env[0].name == " +
				"'A' && i.env.all(e, e.name != i.name))",
		},
	} {
		got := summary(client.Validate(t.Context(), &backendv1.ValidateRequest{
			Request: request, Params: teamParams(t, nil, expressions...),
		}))
		if got != "allowed map[]" {
			t.Errorf("%.200s: got %.300s", expressions, got)
		}
	}
}

// BenchmarkHostileParams compiles and evaluates each of them once in a turn.
func BenchmarkHostileParams(b *testing.B) {
	for _, cases := range []map[string]hostile{costlyToCompile(), costlyToEvaluate(), costliestAccepted()} {
		for name, c := range cases {
			b.Run(name, func(b *testing.B) {
				var spec params
				harness.Check(b, json.Unmarshal(teamParams(b, c.variables, c.expressions...), &spec))
				request := &sdk.Request{Operation: "CREATE", Object: createPod().GetObject()}
				request.Resource.Version = "v1"
				request.Resource.Resource = "pods"
				b.ReportAllocs()
				for b.Loop() {
					if p, err := newPolicy(spec, newResources()); err == nil {
						_, _ = p.validate(b.Context(), request)
					}
				}
			})
		}
	}
}

// costliestAccepted are just within the limits of compilation.
func costliestAccepted() map[string]hostile {
	deep := "[" + strings.Repeat("[", 8) + "1" + strings.Repeat("]", 8) + "].map(x, {x: x}).map(x, {x: x})"
	return map[string]hostile{
		"accepted operators":   {nil, several(44, series(104, "[]", "+")+"==[]"), ""},
		"accepted comparisons": {nil, several(2, "[1].all(a,"+series(490, "a==a", "&&")+")"), ""},
		"accepted types":       {nil, several(10, deep+".all(x,"+series(200, "x==x", "&&")+")"), ""},
		"accepted type uses":   {nil, several(16, deep+".all(x,["+series(400, "x", ",")+"]==[])"), ""},
		"accepted brackets":    {nil, several(30, strings.Repeat("(", 240)+"true"+strings.Repeat(")", 240)), ""},
		"accepted literals":    one("["+series(7900, "1", ",")+"]==[]", ""),
		"accepted validations": {nil, several(200, "true"), ""},
		"accepted selections":  one(series(32, "object"+strings.Repeat(".a", 240), "&&"), ""),
	}
}
