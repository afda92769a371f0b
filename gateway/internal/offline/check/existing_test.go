package check_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/offline/check"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/manifest"
)

func TestAnOldViolatorsTemplateComesFromOld(t *testing.T) {
	set := func(annotations, image string) string {
		return fmt.Sprintf("apiVersion: apps/v1\nkind: ReplicaSet\nmetadata: {name: web, uid: u}\nspec: {template: "+
			"{metadata: {annotations: {%s}}, spec: {containers: [{name: a, image: %s}]}}}", annotations, image)
	}
	const replacement = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
		"uid": "1", "operation": "CREATE", "namespace": "default", "name": "web-abcde",
		"kind": {"version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"},
		"userInfo": {"username": "system:kube-controller-manager"},
		"object": {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "a", "image": "a"}]},
			"metadata": {"name": "web-abcde", "generateName": "web-", "namespace": "default", "ownerReferences": [
				{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "u", "controller": true}]}}}}`
	// The replacement has nothing from the plug-in ServiceAccount, as in a cluster where that is off.
	b := fake.New("a", "roles: [Validator], existingViolations: Allow, podTemplates: Enforce, "+
		"reads: [/spec/volumes, /spec/containers/*/volumeMounts, /spec/serviceAccountName, /spec/serviceAccount], "+
		"rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]", fake.Denying("no"))
	read := func(text string) []manifest.Document {
		documents, err := manifest.Read("in", strings.NewReader(text))
		harness.Check(t, err)
		return documents
	}
	old := set("", "a")
	with := func(field string) string { return strings.Replace(replacement, `"spec": {`, `"spec": {`+field+",", 1) }
	for name, c := range map[string]struct {
		old, input string
		passes     bool
	}{
		"a restart":          {old, set("kubectl.kubernetes.io/restartedAt: '2030-01-01T00:00:00Z'", "a"), true},
		"a new image":        {old, set("", "b"), false},
		"a controller's Pod": {old, replacement, true},
		"another volume":     {old, with(`"volumes": [{"name": "host", "hostPath": {"path": "/"}}]`), false},
		"another account":    {old, with(`"serviceAccountName": "admin"`), false},
		"without its owner":  {strings.Replace(old, "web", "other", 1), replacement, false},
	} {
		withOld := options
		withOld.Old = read(c.old)
		report, err := check.Run(t.Context(), []*backend.Backend{b}, read(c.input), withOld)
		harness.Check(t, err)
		if report.Allowed != c.passes {
			t.Errorf("%s: allowed is %v", name, report.Allowed)
		}
	}
}
