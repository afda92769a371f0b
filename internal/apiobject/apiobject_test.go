package apiobject_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes/scheme"

	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
)

func parse(t testing.TB, text string) *jsondoc.Value {
	t.Helper()
	documents, err := manifest.Read("test", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return documents[0].Object
}

func normal(t testing.TB, text string) *jsondoc.Value {
	t.Helper()
	object := parse(t, text)
	object, err := apiobject.KindOf(object).Normalize(object)
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func pod(spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop}, spec: " + spec + "}"
}

func wantJSON(t *testing.T, got *jsondoc.Value, want string) {
	t.Helper()
	expected, err := jsondoc.ParseOptional([]byte(want))
	if err != nil || !jsondoc.Equal(got, expected) {
		t.Errorf("got %s, want %s", got.Bytes(), want)
	}
}

func TestNormalize(t *testing.T) {
	for _, c := range []struct{ spec, path, want string }{
		{`{priorityClassName: ""}`, "/spec/priorityClassName", ""},
		{`{hostNetwork: false}`, "/spec/hostNetwork", ""},
		{`{hostNetwork: true, containers: [{ports: [{containerPort: 0}]}]}`, "/spec/containers/0/ports/0/hostPort", ""},
		{`{volumes: []}`, "/spec/volumes", ""},
		{`{hostUsers: false}`, "/spec/hostUsers", "false"},
		{`{terminationGracePeriodSeconds: 0}`, "/spec/terminationGracePeriodSeconds", "0"},
		{`{terminationGracePeriodSeconds: null}`, "/spec/terminationGracePeriodSeconds", "30"},
		{`{newerField: {empty: ""}}`, "/spec/newerField", `{"empty":""}`},
		{`{volumes: [{name: a, newerSource: {}}]}`, "/spec/volumes/0/emptyDir", ""},
		{`{overhead: {cpu: 0.5, memory: 1024Mi, a: 1u}}`, "/spec/overhead", `{"cpu":"500m","memory":"1Gi","a":"1m"}`},
		{`{overhead: {cpu: "1e-999999999"}}`, "/spec/overhead/cpu", `"1e-999999999"`},
		{`{containers: [{resources: {limits: {cpu: 1}}}]}`, "/spec/containers/0/resources/requests", `{"cpu":"1"}`},
	} {
		path, _ := jsondoc.ParsePointer(c.path)
		t.Run(c.spec, func(t *testing.T) { wantJSON(t, normal(t, pod(c.spec)).Get(path...), c.want) })
	}
}

func TestTypeErrorNamesTheFieldAndNotTheValue(t *testing.T) {
	for text, want := range map[string]string{
		pod(`{containers: [{}, {env: [{value: 7}]}]}`): "spec.containers[1].env[0].value: must be a string " +
			"(put it in quotes), got number",
		pod(`{priority: 3000000000}`):    "spec.priority: must be a whole number (int32), got number",
		pod(`{containers: {name: a}}`):   "spec.containers: must be a list, got object",
		pod(`{overhead: {cpu: hunter}}`): "spec.overhead.cpu: must be a quantity, such as 500m or 2Gi, got string",
		`{apiVersion: a.io/v1, kind: A, metadata: {labels: {a.io/b: true}}, spec: 1}`: "metadata.labels[a.io/b]: " +
			"must be a string (put it in quotes), got bool",
	} {
		object := parse(t, text)
		if _, err := apiobject.KindOf(object).Normalize(object); fmt.Sprint(err) != want {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

// What a rule adds must be normal, or an object would change each time that it is normalized.
func TestEveryBuiltinKindHasAStableNormalForm(t *testing.T) {
	for name := range scheme.Scheme.AllKnownTypes() {
		empty := jsondoc.Format(`{"apiVersion":%s,"kind":%s}`, name.GroupVersion().String(), name.Kind)
		kind := apiobject.KindOf(empty)
		once, err := kind.Normalize(empty)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if twice, err := kind.Normalize(once); err != nil || !jsondoc.Equal(once, twice) {
			t.Errorf("%s: %s became %s (%v)", name, once.Bytes(), twice.Bytes(), err)
		}
	}
}

func TestWhatOnlySetsMetadataNeedsNoNormalizing(t *testing.T) {
	skipped := 0
	for name := range scheme.Scheme.AllKnownTypes() {
		before, err := apiobject.KindNamed(name).Normalize(jsondoc.Format(
			`{"metadata": {"name": "web", "labels": {"old": "a"}, "annotations": {"old": "a"}}}`))
		if err != nil {
			continue // Some kinds of options have no object metadata.
		}
		for _, text := range []string{
			`{"labels": {"old": "b", "new": ""}}`, `{"annotations": {"old": "", "new": "b"}}`,
			`{"labels": {"kubernetes.io/metadata.name": "other"}}`, `{"labels": {"old": 1}}`,
		} {
			metadata := jsondoc.Format(text).WithDefaults(before.Get("metadata"))
			after := before.Set(metadata, "metadata")
			if !apiobject.OnlySetsMetadata(jsondoc.Diff(before, after)) {
				continue
			}
			skipped++
			got, err := apiobject.KindNamed(name).NormalizeChange(before, after)
			if err != nil || !jsondoc.Equal(got, after) {
				t.Errorf("%v: %s is normalized to %s, %v", name, after.Bytes(), got.Bytes(), err)
			}
		}
	}
	if skipped == 0 {
		t.Error("every change needs normalizing")
	}
}

func TestLimitRangeTimesContainersIsBounded(t *testing.T) {
	var defaults []string
	for i := range 5000 {
		defaults = append(defaults, fmt.Sprintf("example.com/r%d: 1", i))
	}
	limits := normal(t, "{apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, default: {"+
		strings.Join(defaults, ", ")+"}}]}}")
	object := normal(t, pod("{containers: ["+strings.Repeat("{name: a}, ", 1000)+"]}"))
	admitted := apiobject.KindOf(object).Admit(object, func(query apiobject.Query) []*jsondoc.Value {
		if query.Resource == apiobject.LimitRanges {
			return []*jsondoc.Value{limits}
		}
		return nil
	})
	if admitted.Size() > 4<<20 {
		t.Errorf("the Pod has %d bytes", admitted.Size())
	}
}
