package fidelity

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
)

type (
	object = map[string]any
	// shown is the part of a request that is compared.
	shown map[string]any
)

func decode(data []byte) (o object) {
	_ = json.Unmarshal(data, &o) // A request may have no such object.
	return o
}

func text(o object, path ...string) string {
	value, _, _ := unstructured.NestedString(o, path...)
	return value
}

func byKindAndName(request *admissionv1.AdmissionRequest, o object) string {
	return request.Kind.Kind + " " + text(o, "metadata", "generateName") + text(o, "metadata", "labels", "model") +
		" " + generated.ReplaceAllString(request.Name, "")
}

// generated matches the end of a name that was made from a generateName.
var generated = regexp.MustCompile(`-[b-z2-9]{5}$`)

// mayDiffer is all that admitgate cannot know, and shows as a placeholder. Each pattern is for the request as JSON.
var mayDiffer = []struct {
	pattern *regexp.Regexp
	mask    string
}{
	{regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`), "UID"},
	{regexp.MustCompile(`20[2-9]\d-\d\d-\d\dT\d\d:\d\d:\d\dZ`), "TIME"},
	// Generated names: those of a CronJob's Job, of the token's volume and of a DaemonSet's node, and a random suffix.
	{regexp.MustCompile(`(cronjob-\d+)-\d{8}`), "$1-MINUTE"},
	{regexp.MustCompile(`("name":"[^"]*-)[bcdfghjklmnpqrstvwxz2456789]{5}"`), `${1}SUFFIX"`},
	{regexp.MustCompile(`("key":"metadata.name","operator":"In","values":\[")[^"]+`), "${1}NODE"},
	// Allocated addresses.
	{regexp.MustCompile(`127\.96\.\d+\.\d+|192\.0\.2\.1`), "IP"},
	{regexp.MustCompile(`("nodePort"|"healthCheckNodePort"):3\d{4}`), `$1:"PORT"`},
}

// masked returns a request without what may differ.
func masked(t *testing.T, request shown) *jsondoc.Value {
	t.Helper()
	data, _ := json.Marshal(request)
	copied := decode(data)
	var hash string
	for _, member := range []string{"object", "oldObject"} {
		o, _ := copied[member].(object)
		// The client's own bookkeeping.
		unstructured.RemoveNestedField(o, "metadata", "managedFields")
		unstructured.RemoveNestedField(o, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
		if annotations, _, _ := unstructured.NestedMap(o, "metadata", "annotations"); len(annotations) == 0 {
			unstructured.RemoveNestedField(o, "metadata", "annotations")
		}
		for _, label := range []string{"pod-template-hash", "controller-revision-hash"} {
			if value := text(o, "metadata", "labels", label); value != "" {
				hash = value[strings.LastIndex(value, "-")+1:]
			}
		}
	}
	data, _ = json.Marshal(copied)
	if hash != "" {
		data = []byte(strings.ReplaceAll(string(data), hash, "HASH"))
	}
	for _, difference := range mayDiffer {
		data = difference.pattern.ReplaceAll(data, []byte(difference.mask))
	}
	value, err := jsondoc.Parse(data)
	harness.Check(t, err)
	return value
}

// wantSame compares each request of the real apiserver with admitgate's, and wants at least that many.
func wantSame(t *testing.T, what string, atLeast int, actual, modelled map[string]shown) {
	t.Helper()
	if len(actual) < atLeast {
		t.Errorf("%s: the apiserver showed %d objects, want at least %d", what, len(actual), atLeast)
	}
	for _, key := range slices.Sorted(maps.Keys(actual)) {
		if modelled[key] == nil {
			t.Errorf("%s: admitgate did not show %s", what, key)
			continue
		}
		want := masked(t, actual[key])
		for _, change := range jsondoc.Diff(want, masked(t, modelled[key])) {
			t.Errorf("%s: %s: %s is %s in admitgate, and %s in the apiserver", what, key, change.Path,
				cmp.Or(string(change.Value.Bytes()), "missing"),
				cmp.Or(string(want.Get(change.Path...).Bytes()), "missing"))
		}
	}
	t.Logf("%s: compared %d objects", what, len(actual))
}
