package takeback

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
)

// These are stored with users' objects, so no release may stop reading them.
const (
	version1Manifest = "containers: [{name: app, args: [--a]}]"
	version1Mutated  = "containers: [{name: app, args: [--a, --b, v], env: [{name: M, value: m}], " +
		"ports: [{containerPort: 80}]}], nodeSelector: {a: b}, tolerations: [{operator: Exists}]"
	version1 = `{"v":1,"kind":"Deployment.apps","added":{"m":[` +
		`{"path":["spec","containers",{"name":"app"},"args",{"#":"dff3424463ea"}],"sum":"dff3424463ea"},` +
		`{"path":["spec","containers",{"name":"app"},"args",{"#":"dff3424463ead1a4dc8b61ef"}],"sum":"d1a4dc8b61ef"},` +
		`{"path":["spec","containers",{"name":"app"},"env",{"name":"M"}],"made":1,"sum":"394d0b7e6a9a"},` +
		`{"path":["spec","containers",{"name":"app"},"ports",{"containerPort":80}],"made":1,"sum":"c7f5f8638a6a"},` +
		`{"path":["spec","nodeSelector","a"],"made":1,"sum":"c100f95c1913"},` +
		`{"path":["spec","tolerations",{"#":"954009383570"}],"made":1,"sum":"954009383570"}]}}`
)

func withRecord(object *jsondoc.Value, text string) *jsondoc.Value {
	return object.With(recordPath, jsondoc.NewString(text))
}

func TestTheStoredFormat(t *testing.T) {
	manifest, mutated := spec(t, version1Manifest), spec(t, version1Mutated)
	if got := admit(nil, manifest, turning(t, manifest, mutated)).Get(recordPath...).Text(); got != version1 {
		t.Errorf("written: %s", got)
	}
	stored := withRecord(mutated, version1)
	same(t, "read", admit(stored, stored, unselected), manifest)
}

func claim(paths ...string) string {
	return `{"v":1,"kind":"Deployment.apps","added":{"m":[{"path":` + strings.Join(paths, `},{"path":`) + `}]}}`
}

// void are records that take nothing away, even if they are stored.
var void = []string{
	"", "{", "null", "[]", `{"v":1,"kind":"Deployment.apps","added":{"m":null}}`,
	`{"v":1,"kind":"Deployment.apps","added":{"m":[null]}}`,
	strings.Replace(version1, `"v":1`, `"v":2`, 1), strings.Replace(version1, "Deployment", "ReplicaSet", 1),
	version1 + strings.Repeat(" ", maxRecordBytes),
	claim("[]", `["spec"]`, `["metadata","name"]`, `["metadata","annotations"]`, `["spec","containers","0"]`,
		`["spec",{"name":"app"}]`, `[{"a":1},"b"]`),
	claim("[7,7]"), claim(`["spec",{}]`), claim(`["spec",null]`),
}

func TestAForgedOrMalformedRecordTakesNothing(t *testing.T) {
	object := spec(t, version1Mutated)
	forged := withRecord(object, version1)
	same(t, "forged on creation", admit(nil, forged, unselected), object)
	same(t, "forged in an update", admit(object, forged, unselected), object)
	for _, text := range void {
		stored := withRecord(object, text)
		same(t, fmt.Sprintf("stored: %.200s", text), admit(stored, stored, unselected), object)
	}
}

func FuzzRecord(f *testing.F) {
	for _, text := range append(void, version1) {
		f.Add(text[:min(len(text), 2000)], version1)
	}
	template := spec(f, version1Mutated)
	added := parse(f, "{name: added}")
	f.Fuzz(func(t *testing.T, stored, incoming string) {
		object := template.Detach()
		old, arrived := withRecord(object, stored), withRecord(object, incoming)
		at := jsondoc.Pointer{"spec", "sidecar"}
		got := admit(old, arrived, func(object *jsondoc.Value) *jsondoc.Value { return object.With(at, added) })
		same(t, "the mutator's work", got.Get(at...), added)
		same(t, "the name", got.Get("metadata", "name"), object.Get("metadata", "name"))
		if _, err := jsondoc.Parse(got.Bytes()); err != nil {
			t.Error(err)
		}
		if len(readRecord(old).Added) == 0 {
			same(t, "without a stored record", got.With(at, nil).Get("spec"), object.Get("spec"))
		}
		admit(old, arrived, down)
	})
}

// randomPair returns the members of a spec as a user wrote them, and with a mutator's additions.
func randomPair(random *rand.Rand, depth int) (manifest, mutated string) {
	var own, all []string
	both := func(name, before, after string) {
		if before != "" {
			own = append(own, name+": "+before)
		}
		if after != "" {
			all = append(all, name+": "+after)
		}
	}
	wrap := func(brackets string, parts []string) string {
		if len(parts) == 0 {
			return ""
		}
		return brackets[:1] + strings.Join(parts, ", ") + brackets[1:]
	}
	for _, holder := range []struct{ name, brackets, format string }{
		{"labels", "{}", "k%d: v"}, {"env", "[]", "{name: e%d}"}, {"terms", "[]", "{weight: 1%d}"},
		{"containers", "[]", "{name: c%d}"},
	} {
		var before, after []string
		for _, i := range random.Perm(random.IntN(5)) {
			was, is := fmt.Sprintf(holder.format, i), fmt.Sprintf(holder.format, i)
			if holder.name == "containers" && depth > 0 {
				inner, innerMutated := randomPair(random, depth-1)
				was, is = fmt.Sprintf("{name: c%d, %s}", i, inner), fmt.Sprintf("{name: c%d, %s}", i, innerMutated)
			}
			if after = append(after, is); random.IntN(2) == 0 {
				before = append(before, was)
			}
		}
		both(holder.name, wrap(holder.brackets, before), wrap(holder.brackets, after))
	}
	flags := func(prefix string) (words []string) {
		for i := range random.IntN(3) {
			words = append(words, fmt.Sprint(prefix, i), fmt.Sprint("v", random.IntN(2)))
		}
		return words
	}
	args := flags("--own")
	both("args", wrap("[]", args),
		wrap("[]", slices.Insert(slices.Clone(args), random.IntN(2)*len(args), flags("--added")...)))
	return strings.Join(own, ", "), strings.Join(all, ", ")
}

func TestAnyAdditionsComeAndGoCleanly(t *testing.T) {
	harness.Computes(t)
	for seed := range uint64(300) {
		manifest, mutated := randomPair(rand.New(rand.NewPCG(seed, 0)), 1)
		if checkLife(t, spec(t, manifest), spec(t, mutated)); t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

// BenchmarkEntries updates an object whose every list item has an addition.
// It sets the entries directly, since no stored record has room for so many.
func BenchmarkEntries(b *testing.B) {
	for _, n := range []int{100, 1000, 10000} {
		var own, all, fields []string
		for i := range n {
			own, all = append(own, fmt.Sprintf("{name: c%d}", i)), append(all,
				fmt.Sprintf("{name: c%d, env: [{name: M}]}", i))
			fields = append(fields, fmt.Sprintf(`'k:{"name":"c%d"}': {'.': {}}`, i))
		}
		managers := parse(b, "[{operation: Apply, fieldsV1: {'f:spec': {'f:l': {"+strings.Join(fields, ",")+"}}}}]")
		manifest := spec(b, "l: ["+strings.Join(own, ",")+"]").With(jsondoc.Pointer{"metadata", "managedFields"},
			managers)
		mutated := withSpec(manifest, spec(b, "l: ["+strings.Join(all, ",")+"]")).Detach()
		entries := additions(nil, nil, 0, manifest, mutated)
		for _, outcome := range []string{"answered", "failed"} {
			b.Run(fmt.Sprintf("%s/entries=%d", outcome, n), func(b *testing.B) {
				for b.Loop() {
					s := Begin(write(mutated.Detach(), mutated.Detach()))
					s.stored.Added = map[string][]entry{"m": entries}
					object := s.Take("m", s.arrived, func(*jsondoc.Value) bool { return true })
					if outcome == "failed" {
						object = s.Restore("m", object)
					} else {
						s.Record("m", object, s.arrived)
						object = s.arrived
					}
					if s.End(object); len(s.added["m"]) != n {
						b.Fatalf("%d entries", len(s.added["m"]))
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/entry")
			})
		}
	}
}
