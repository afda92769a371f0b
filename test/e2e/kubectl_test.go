package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/admitgate/admitgate/internal/harness"
)

// marker is a mutator that makes check print each object. Its finalizer is taken off again.
const marker = `params: {roles: [Mutator], patch: [{op: add, path: /metadata/finalizers, value: [seen]}]}`

func TestCheckReadsFilesAsKubectlDoes(t *testing.T) {
	t.Parallel()
	c := shared.Get(t)
	backends := harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"),
		harness.StartScripted(t).Manifest("mark", patient, marker))
	head := func(name string) string { return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n" }
	inJSON := func(name, rest string) string {
		return `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"` + name + `"}` + rest + "}"
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian,
		unicode.UseBOM).NewEncoder().String(head("utf-16") + "data: {a: é}\n")
	harness.Check(t, err)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"merge.yaml":      head("merge") + "  labels: &base {a: one, b: two}\ndata:\n  <<: *base\n  b: three\n",
		"merge-last.yaml": head("merge-last") + "  labels: &base {a: one}\ndata:\n  a: two\n  <<: *base\n",
		"merge-list.yaml": head("merge-list") +
			"  labels: &l {a: one}\n  annotations: &a {a: two, b: two}\ndata:\n  <<: [*l, *a]\n",
		"label-twice.yaml":  head("label-twice") + "  labels:\n    app: one\n    app: two\n",
		"no-separator.yaml": head("lost") + "data: {a: b}\n" + head("no-separator"),
		"comments.yaml":     "# Source: chart/templates/off.yaml\n",
		"empty.yaml":        "",
		"helm.yaml": "---\n# Source: a\n---\n" + head("helm-a") + "--- # b\n\n---\nnull\n---\n" +
			head("helm-b") + "...\n",
		"windows.yaml": "\uFEFF" + strings.ReplaceAll(head("windows")+"data:\n  a: |\n    one\n    two\n", "\n",
			"\r\n"),
		"utf-16.yaml":     utf16,
		"latin-1.yaml":    head("latin-1") + "data: {a: caf\xe9\xe9}\n",
		"no-newline.yaml": head("no-newline") + "data:\n  a: |\n    text",
		"text.yaml": head("text") +
			"data:\n  a: |\n    ```\n    \u00a0b\n    \tc\n    ---\n  on: 2001-01-01\n  010: !!str 1\n",
		"key-twice.json": inJSON("key-twice", `,"data":{"a":"1"},"data":{"b":"\/2"}`),
		"in-a-row.json":  inJSON("row-a", "") + "\n" + inJSON("row-b", ""),
		"numbers.json": `{"apiVersion":"v1","kind":"ReplicationController","metadata":{"name":"numbers"},` +
			`"spec":{"replicas":3.0,"minReadySeconds":1e1}}`,
		"numbers.yaml": "apiVersion: v1\nkind: ReplicationController\nmetadata: {name: octal}\n" +
			"spec: {replicas: 010, minReadySeconds: 1_0.0}\n",
		"list.yaml":       "apiVersion: v1\nkind: List\nitems:\n  - " + inJSON("item", "") + "\n",
		"typed-list.json": `{"apiVersion":"v1","kind":"ConfigMapList","items":[{"metadata":{"name":"typed"}}]}`,
		"disguised-list.yaml": head("disguise") + "items:\n" +
			"  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: hidden}}\n",
		"deep/er/short.yml": head("deep"),
		".hidden/.too.yaml": head("dotted"),
		"upper.YAML":        head("upper"),
		"notes.txt":         "[",
	} {
		harness.WriteFile(t, filepath.Join(dir, name), text)
	}

	type object = map[string]any
	plain := func(o object) object {
		metadata := o["metadata"].(object)
		delete(metadata, "finalizers")
		delete(metadata, "namespace")
		delete(o, "status")
		return o
	}
	for _, recursive := range []string{"--recursive=true", "--recursive=false"} {
		var want, got []object
		sent := json.NewDecoder(strings.NewReader(c.Kubectl(t, "create", "--dry-run=client", "--validate=false",
			"-o=json", "-f", dir, recursive).OK(t)))
		for sent.More() {
			var o object
			harness.Check(t, sent.Decode(&o))
			want = append(want, plain(o))
		}
		var report struct {
			Items []struct{ Object object }
			Notes []string
		}
		harness.Check(t,
			json.Unmarshal([]byte(admitgate(t, "check", "--backends", backends, "-o=json", dir, recursive).OK(t)),
				&report))
		for _, item := range report.Items {
			got = append(got, plain(item.Object))
		}
		if diff := cmp.Diff(want, got); diff != "" || len(want) < 20 {
			t.Errorf("%s: %d objects, -kubectl +check:\n%s", recursive, len(want), diff)
		}
		harness.WantText(t, strings.Join(report.Notes, "\n"), `label-twice.yaml: line 7: the key "app" is given twice`,
			`merge-last.yaml: line 8: << overrides the key "a"`,
			`key-twice.json: line 1: the key "data"`, "latin-1.yaml: line 5: the text is not UTF-8",
			"comments.yaml: holds no object", "upper.YAML was not read")
	}

	pod := "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n    - name: a\n      image: a\n"
	for text, says := range map[string]string{
		head("a") + "data:\n\ta: b\n":           "line 6: it is indented with a tab",
		head("a") + "data:\n\u00a0\u00a0a: b\n": "line 6: a no-break space",
		"```yaml\n" + head("a") + "```\n":       "line 1: a Markdown fence",
		"--- " + inJSON("a", ""):                "line 1: only a comment may follow ---",
		head("a") +
			"  namespace: 123\n": "line 5: metadata.namespace: must be a string (put it in quotes), got number",
		pod + "      ports: [{containerPort: '80'}]\n": "line 8: spec.containers[0].ports[0].containerPort: must " +
			"be a whole number (int32), got string",
		pod + "      resources: {limits: {memory: 1GB}}": "line 8: spec.containers[0].resources.limits.memory: " +
			"must be a quantity",
		"apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\nspec:\n  replicas: \"3\"\n": "line 5: " +
			"spec.replicas: must be a whole number",
	} {
		file := harness.WriteFile(t, filepath.Join(t.TempDir(), "wrong.yaml"), text)
		if c.Kubectl(t, "apply", "--dry-run=server", "-f", file).Code == 0 {
			t.Errorf("kubectl takes %q", text)
		}
		wantExit(t, admitgate(t, "check", "--backends", backends, file), 2, says)
	}
}

func TestCheckAgreesWithAnApplyToTheCluster(t *testing.T) {
	t.Parallel()
	cel := harness.StartBundled(t, "cel")
	c := shared.Get(t)
	c.Objects.Apply(t,
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: mice.apply.example.com},
  spec: {
  group: apply.example.com, scope: Namespaced, names: {kind: Mouse, plural: mice},
  versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`).OK(t)
	c.InstallCRDs(t)
	c.Kubectl(t, "apply", "--dry-run=server", "-f", harness.Path(t, policyRepo+"/policies")).OK(t)
	policy := cel.Manifest("owned", patient, "namespaceSelector: {matchLabels: {tier: prod}}", `params: {
    matchConstraints: {resourceRules: [{apiGroups: [apps, apply.example.com], apiVersions: [v1],
    resources: [deployments, mice], operations: [CREATE, UPDATE]}]},
    validations: [
      {name: team, expression: "'team' in object.metadata.?labels.orValue({})"},
      {name: frozen, expression: "oldObject == null || object.spec == oldObject.spec"}]}`)
	behindAPIServer(t, harness.GatewayOptions{Backends: policy, Args: []string{"--kubeconfig", c.Kubeconfig}}, "v1",
		"applied")
	c.Kubectl(t, "label", "namespace", "applied", "tier=prod").OK(t)
	c.KubectlWith(t, policy, "apply").OK(t)

	deployment := func(name, labels, image string) string {
		return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: applied, labels: {%s}},
 spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {initContainers: null,
   containers: [{name: a, image: %s, resources: {limits: {cpu: 0.5}}}]}}}}
`, name, labels, image)
	}
	mouse := func(labels, size string) string {
		return fmt.Sprintf("---\n{apiVersion: apply.example.com/v1, kind: Mouse, metadata: {name: a, "+
			"namespace: applied, labels: {%s}}, spec: {size: %s}}\n", labels, size)
	}
	c.KubectlWith(t, deployment("web", "team: a", "one")+mouse("team: a", "1"), "apply").OK(t)
	harness.Eventually(t, func() error { // the gateway has seen the Namespace's label
		return harness.Lacks(c.KubectlWith(t, deployment("new", "", "one"), "apply", "--dry-run=server").Stderr,
			"denied")
	})
	for text, want := range map[string]struct {
		code int
		says string
	}{
		deployment("new", "team: a", "two"): {0, "ALLOWED CREATE"},
		deployment("new", "", "two"):        {1, "DENIED (403 Forbidden) CREATE"},
		deployment("web", "team: b", "one"): {0, "ALLOWED UPDATE"}, // the stored defaults stay
		deployment("web", "team: a", "two"): {1, "frozen"},
		deployment("web", "a: b", "one"):    {1, "team"}, // apply removes the label
		mouse("team: b", "1"):               {0, "ALLOWED UPDATE"},
		mouse("team: a", "2"):               {1, "frozen"},
		mouse("a: b", "1"):                  {1, "team"},
	} {
		file := harness.WriteFile(t, filepath.Join(t.TempDir(), "a.yaml"), text)
		wantExit(t, c.Kubectl(t, "apply", "--dry-run=server", "-f", file), want.code)
		wantExit(t, admitgate(t, "check", "--kubeconfig", c.Kubeconfig, "--strict", file), want.code, want.says,
			"Judged 1 of 1 object: 1 by owned.")
	}

	file := harness.WriteFile(t, filepath.Join(t.TempDir(), "a.yaml"), deployment("new", "", "one"))
	inApplied := harness.WriteFile(t, filepath.Join(t.TempDir(), "kubeconfig"),
		c.Kubectl(t, "config", "view", "--raw").OK(t))
	c.Kubectl(t, "--kubeconfig", inApplied, "config", "set-context", "--current", "--namespace=applied").OK(t)
	bare := harness.WriteFile(t, filepath.Join(t.TempDir(), "a.yaml"),
		strings.Replace(deployment("new", "", "one"), "namespace: applied, ", "", 1))
	wantExit(t, admitgate(t, "check", "--kubeconfig", inApplied, bare), 1, "Deployment applied/new")
	wantExit(t, admitgate(t, "check", "--kubeconfig", c.Kubeconfig, "--exempt-namespaces=applied", file), 0,
		"Judged 0 of 1", "exempt namespace, such as applied")
	harness.WriteFile(t, file, "{apiVersion: apply.example.com/v1, kind: Moose, metadata: {name: a}}")
	wantExit(t, admitgate(t, "check", "--kubeconfig", c.Kubeconfig, file), 2, "the cluster does not serve Moose")
}
