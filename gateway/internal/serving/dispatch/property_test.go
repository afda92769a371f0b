package dispatch_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Chains of random mutators run on real reviews. The apiserver's patch library
// must get the gateway's final document from the gateway's patch, and the same normal
// object from the patches that the gateway accepted, one after the other.
func TestThePatchLeadsToTheFinalDocument(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"pod-create", "deployment-update", "custom-resource-create", "secret-create", "pod-exec-connect"}
	accepted := 0
	for round := range rounds(1000) {
		r := captured(t, names[round%len(names)])
		var patches [][]byte
		mutator := func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
			patches = append(patches, randomPatch(random, parse(t, request.GetObject())))
			return fake.Patching(string(patches[len(patches)-1]))(ctx, request)
		}
		var backends []*backend.Backend
		for i := range 6 {
			backends = append(backends, fake.New(fmt.Sprint("m", i), "failurePolicy: Ignore", mutator))
		}
		result := decide(t, mutate, r, backends...)

		kind := apiobject.KindOf(r.Object)
		stepwise := r.Object
		for i, o := range result.Outcomes {
			if o.Failure == nil {
				patched := parse(t, applyAsAPIServer(t, stepwise.Bytes(), patches[i]))
				stepwise = kind.TryNormalizeChange(stepwise, patched)
				accepted++
			}
		}
		want := decode(t, result.Object.Bytes())
		if got := applyAsAPIServer(t, r.Object.Bytes(), result.Patch.Bytes()); !reflect.DeepEqual(decode(t, got),
			want) {
			t.Fatalf("round %d: patch %s gives\n%s\nwant\n%s", round, result.Patch.Bytes(), got, result.Object.Bytes())
		}
		if diff := jsondoc.Diff(stepwise, kind.TryNormalizeChange(r.Object, result.Object)); len(diff) > 0 {
			t.Fatalf("round %d: the gateway's result differs from that of %s by %s", round, patches, diff.Bytes())
		}
	}
	if accepted < rounds(600) {
		t.Errorf("only %d patches were legal", accepted)
	}
}

func randomPatch(random *rand.Rand, object *jsondoc.Value) []byte {
	values := []string{`null`, `9007199254740993`, `"<é>"`, `[]`, `[1,2,1]`, `{"name":"web"}`, `{"a/b":{"~":[{}]}}`}
	ops := []jsondoc.Op{jsondoc.Add, jsondoc.Add, jsondoc.Remove, jsondoc.Replace, jsondoc.Move, jsondoc.Copy}
	var patch jsondoc.Patch
	for range 1 + random.IntN(3) {
		o := jsondoc.Operation{
			Op: ops[random.IntN(len(ops))], Path: randomPath(random, object), From: randomPath(random, object),
		}
		if o.Op == jsondoc.Add || o.Op == jsondoc.Replace {
			o.Value, _ = jsondoc.Parse([]byte(values[random.IntN(len(values))]))
		}
		if o.Op == jsondoc.Add && random.IntN(2) == 0 {
			o.Path[len(o.Path)-1] = []string{"-", "0", "example.com/role", "~1"}[random.IntN(4)]
		}
		patch = append(patch, o)
	}
	return patch.Bytes()
}

func randomPath(random *rand.Rand, value *jsondoc.Value) jsondoc.Pointer {
	var path jsondoc.Pointer
	for value.Len() > 0 && (len(path) < 2 || random.IntN(5) > 0) {
		var segments []string
		for name, member := range value.Members() {
			// Most of the root's plain members are its identity.
			if len(path) > 0 || member.Kind() != jsondoc.String {
				segments = append(segments, name)
			}
		}
		for i := range value.Items() {
			segments = append(segments, strconv.Itoa(i))
		}
		if len(segments) == 0 {
			return jsondoc.Pointer{"new"}
		}
		path = append(path, segments[random.IntN(len(segments))])
		value = value.Get(path[len(path)-1])
	}
	return path
}

func applyAsAPIServer(t *testing.T, object, patchJSON []byte) []byte {
	t.Helper()
	if patchJSON == nil {
		return object
	}
	patch, err := jsonpatch.DecodePatch(patchJSON)
	harness.Check(t, err)
	patched, err := patch.Apply(object)
	harness.Check(t, err)
	return patched
}

func decode(t *testing.T, text []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	harness.Check(t, decoder.Decode(&value))
	return value
}

// Simulate tries every backend, and Decide only those that its index finds.
func TestTheIndexHidesNoBackend(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var backends []*backend.Backend
	for i := range 300 {
		backends = append(backends, fake.New(fmt.Sprint("b", i), fmt.Sprintf(
			"roles: [Validator], rules: [{apiGroups: [%s], apiVersions: ['*'], operations: ['*'], resources: [%s]}], "+
				"objectSelector: {matchLabels: {%s}}",
			pick("''", "apps", "'*'", "'', apps"), pick("pods", "'*'", "'*/*'", "pods/exec, pods", "deployments/*",
				"'*/scale'"),
			pick("", "team: checkout", "team: other", "team: ''", "team: checkout, app.kubernetes.io/name: web",
				"absent: ''")), allow))
	}
	d := dispatch.New(dispatch.Options{Cluster: cluster.None{}})
	d.SetTable(routing.NewTable(fake.InOrder(backends...)))
	for _, name := range []string{
		"pod-create", "pod-delete", "pod-exec-connect", "deployment-update", "deployment-scale", "secret-create",
	} {
		all, err := d.Simulate(t.Context(), captured(t, name), budget, dispatch.Plugins{})
		harness.Check(t, err)
		var want []string
		for _, o := range all[1].Outcomes {
			want = append(want, o.Backend+"=allowed")
		}
		if len(want) == 0 {
			t.Errorf("%s matches nothing", name)
		}
		expect(t, decide(t, validate, captured(t, name), backends...), true, strings.Join(want, " "))
	}
}
