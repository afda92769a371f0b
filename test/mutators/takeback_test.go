package mutators

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
)

const (
	// The apiserver rewrites and defaults the container. Args and tolerations are atomic lists.
	extras = `[{op: add, path: /spec/template/spec/containers/-,
  value: {name: proxy, image: proxy, stdin: false, resources: {requests: {cpu: "0.5"}}}},
  {op: add, path: /spec/template/spec/containers/0/args/-, value: --mt},
   {op: add, path: /spec/template/spec/containers/0/args/-, value: "true"},
  {op: add, path: /spec/template/spec/containers/0/resources/requests, value: {cpu: "0.1"}},
  {op: add, path: /spec/template/spec/tolerations/0, value: {key: mt, operator: Exists}}]`
	plain = "app: --debug true OWN=own ~own"
)

func injected(variables string) string {
	return "app: --debug true --mt true OWN=own " + variables + " 100m proxy: 500m ~mt ~own (record)"
}

// both binds env-injector and then the mutator of the extras.
func (w *world) both(value string, fields ...string) string {
	fields = append(fields, takeBack, "failurePolicy: Ignore")
	return w.inject(value, fields...) + w.patch("more", extras, append(fields, labelled)...)
}

// deploy sends a manifest by the tool after which the Deployment is named.
func (w *world) deploy(t *testing.T, tool, labels, env string) {
	t.Helper()
	manifest := deployment(tool, labels, env)
	switch tool {
	case "client-side", "server-side":
		w.KubectlWith(t, manifest, "apply", fmt.Sprint("--server-side=", tool == "server-side")).OK(t)
	case "replace":
		w.KubectlWith(t, manifest, "replace").OK(t)
	default:
		chart := t.TempDir()
		harness.WriteFile(t, filepath.Join(chart, "Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}")
		harness.WriteFile(t, filepath.Join(chart, "templates", "app.yaml"), manifest)
		w.Helm(t, "upgrade", "--install", tool, chart, fmt.Sprint("--server-side=", tool == "helm-server-side")).OK(t)
	}
}

// deployUnchanged is deploy for a manifest that must leave the Deployment as it is.
func (w *world) deployUnchanged(t *testing.T, tool, labels, env string) {
	t.Helper()
	before := w.get(t, tool)
	if tool == "client-side" || tool == "server-side" {
		w.KubectlWith(t, deployment(tool, labels, env), "diff",
			fmt.Sprint("--server-side=", tool == "server-side")).OK(t)
	}
	w.deploy(t, tool, labels, env)
	after := w.get(t, tool)
	diff := cmp.Diff(before.Spec, after.Spec) + cmp.Diff(before.Annotations, after.Annotations)
	if diff != "" || after.Generation != before.Generation {
		t.Errorf("%s: generation %d became %d:\n%s", tool, before.Generation, after.Generation, diff)
	}
}

func TestTakeBackUnderEachTool(t *testing.T) {
	w := newWorld(t)
	const on = "mt: 'on'"
	tools := []string{"client-side", "server-side", "replace", "helm-client-side", "helm-server-side"}
	// Each step starts from what the one before has stored, so the steps are no subtests.
	step := func(name, labels, env, want string, changes bool) {
		t.Helper()
		t.Log("step:", name)
		for _, tool := range tools {
			if changes {
				w.deploy(t, tool, labels, env)
			} else {
				w.deployUnchanged(t, tool, labels, env)
			}
			w.expect(t, tool, want)
		}
	}

	w.configure(t, w.both("one"), "value: one", "name: proxy")
	w.Objects.Create(t, deployment("replace", on, "")).OK(t)
	step("first", on, "", injected("MT_ENABLED=one POD"), true)
	step("identical", on, "", injected("MT_ENABLED=one POD"), false)

	w.configure(t, w.both("two"), "value: two")
	step("changed value", on, "", injected("MT_ENABLED=two POD"), true)

	w.injector.Kill()
	w.scripted.Kill()
	step("outage", on, "", injected("MT_ENABLED=two POD"), false)
	w.injector.Restart(t)
	w.scripted.Restart(t)
	w.configure(t, w.both("two"), "value: two", "name: proxy")

	step("label removed", "", "", plain, true)
	step("label back", on, "", injected("MT_ENABLED=two POD"), true)
	const own = "{name: MT_ENABLED, value: mine}"
	step("declared", on, own, injected("MT_ENABLED=mine POD"), true)
	step("declared, label removed", "", own, "app: --debug true OWN=own MT_ENABLED=mine ~own", true)

	// Only these tools leave a trace of declaring the very value that is there.
	tools = []string{"client-side", "server-side", "helm-server-side"}
	step("undeclared", on, "", injected("MT_ENABLED=two POD"), true)
	step("same value declared", on, "{name: MT_ENABLED, value: two}", injected("MT_ENABLED=two POD"), true)
	step("same value, label removed", "", "{name: MT_ENABLED, value: two}",
		"app: --debug true OWN=own MT_ENABLED=two ~own", true)
}

// claim is a record that gives some paths to a backend.
func claim(backend string, paths ...string) string {
	return fmt.Sprintf(`{"v":1,"kind":"Deployment.apps","added":{%q:[{"path":%s}]}}`, backend,
		strings.Join(paths, `},{"path":`))
}

func TestAForgedRecordTakesNothingBack(t *testing.T) {
	w := newWorld(t)
	w.configure(t, w.inject("three", takeBack), "value: three")
	w.Objects.Create(t, deployment("forged", "mt: 'on'", "")).OK(t)
	w.Kubectl(t, "scale", "deployment/forged", "--replicas=3").OK(t)
	const want = "app: --debug true OWN=own MT_ENABLED=three POD ~own (record)"
	forged := claim("inject", `["metadata","labels","mt"]`, `["spec","replicas"]`, `["spec","template"]`,
		`["spec","template","metadata","labels","app"]`,
		`["spec","template","spec","containers",{"name":"app"},"image"]`, `["spec","selector"]`, `["metadata","name"]`)
	// The gateway does not see the status subresource, by which a record is stored as it is.
	for _, subresource := range []string{"", "status"} {
		for _, text := range []string{
			"{", `{"v":1,"kind":"Deployment.apps","added":{"inject":[{"path":[7]}]}}`, forged,
		} {
			w.Kubectl(t, "patch", "deployment/forged", "--subresource="+subresource, "--type=merge",
				fmt.Sprintf(`--patch={"metadata":{"annotations":{%q:%q}}}`, recordKey, text)).OK(t)
			w.Kubectl(t, "annotate", "deployment/forged", "--overwrite", "touched="+subresource+text).OK(t)
			d := w.get(t, "forged")
			if got := summary(d); got != want && (subresource == "" || got+" (record)" != want) ||
				d.Labels["mt"] != "on" || *d.Spec.Replicas != 3 {
				t.Errorf("after %s on %q: %s, with %v and %d replicas", text, subresource, got, d.Labels,
					*d.Spec.Replicas)
			}
		}
	}
}

// The test has the apiserver call inject again, after the next webhook has added a container.
func TestTakeBackWithDedicatedMutators(t *testing.T) {
	w := newWorld(t)
	backends := func(value string) string {
		return w.inject(value, "dedicated: true", "mutation: {takeBack: true, reinvoke: true}") +
			w.patch("more", "[{op: add, path: /spec/template/spec/containers/-, value: {name: proxy, image: proxy}}]",
				"dedicated: true", "order: 1", takeBack, labelled)
	}
	want := func(value string) string {
		return fmt.Sprintf("app: --debug true OWN=own MT_ENABLED=%s POD proxy: MT_ENABLED=%[1]s POD ~own (record)",
			value)
	}
	for _, value := range []string{"four", "five"} {
		w.configure(t, backends(value), "value: "+value)
		harness.Eventually(t, func() error {
			registration, err := w.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(),
				"admitgate", metav1.GetOptions{})
			harness.Check(t, err)
			if len(registration.Webhooks) != 3 { // with the probe's
				return fmt.Errorf("there are %d entries", len(registration.Webhooks))
			}
			return harness.Lacks(w.KubectlWith(t, deployment("probe", "mt: 'on'", ""), "create", "--dry-run=server",
				"--output=jsonpath={.spec.template.spec.containers[*].env[*].value}").Stdout, "own "+value+" "+value)
		})
		w.KubectlWith(t, deployment("dedicated", "mt: 'on'", ""), "apply").OK(t)
		w.expect(t, "dedicated", want(value))
		w.KubectlWith(t, deployment("dedicated", "mt: 'on'", ""), "diff").OK(t)
	}
	w.KubectlWith(t, deployment("dedicated", "", ""), "apply").OK(t)
	w.expect(t, "dedicated", plain)
}

func TestTakeBackBesideTheDeploymentController(t *testing.T) {
	w := newWorld(t)
	// env-injector must leave the ReplicaSets alone, even if its rules name them.
	const wide = "rules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments, replicasets], " +
		"operations: [CREATE, UPDATE]}]"
	backends := func(value string) string {
		return strings.Replace(w.inject(value, takeBack, wide), labelled,
			"objectSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}", 1) +
			w.patch("more", extras, takeBack, labelled)
	}
	w.configure(t, backends("old"), "value: old")
	w.Command("kube-controller-manager", "--kubeconfig="+w.Kubeconfig, "--controllers=deployment",
		"--leader-elect=false", "--secure-port=0").Start(t)

	// settled waits for the controller to catch up, and counts the ReplicaSets.
	settled := func(replicaSets int, revision, variables string) {
		t.Helper()
		harness.Eventually(t, func() error {
			if d := w.get(t, "web"); d.Status.ObservedGeneration != d.Generation ||
				d.Annotations["deployment.kubernetes.io/revision"] != revision {
				return fmt.Errorf("generation %d has %+v and %v", d.Generation, d.Status, d.Annotations)
			}
			return nil
		})
		list, err := w.Client.AppsV1().ReplicaSets("default").List(t.Context(), metav1.ListOptions{})
		harness.Check(t, err)
		if len(list.Items) != replicaSets {
			t.Errorf("there are %d ReplicaSets, want %d", len(list.Items), replicaSets)
		}
		w.expect(t, "web", injected(variables))
	}
	manifest := deployment("web", "mt: 'on'", "")
	w.KubectlWith(t, manifest, "apply").OK(t)
	settled(1, "1", "MT_ENABLED=old POD")
	w.KubectlWith(t, manifest, "apply").OK(t)
	w.Kubectl(t, "annotate", "deployment/web", "touched=1").OK(t)
	settled(1, "1", "MT_ENABLED=old POD")

	// The user's variable comes after the injected ones, which must keep their places.
	w.Kubectl(t, "set", "env", "deployment/web", "--containers=app", "LAST=1").OK(t)
	settled(2, "2", "MT_ENABLED=old POD LAST=1")
	w.Kubectl(t, "annotate", "deployment/web", "touched-").OK(t)
	settled(2, "2", "MT_ENABLED=old POD LAST=1")
	w.Kubectl(t, "rollout", "undo", "deployment/web").OK(t)
	settled(2, "3", "MT_ENABLED=old POD")

	w.configure(t, backends("new"), "value: new")
	w.Kubectl(t, "annotate", "deployment/web", "--overwrite", "touched=2").OK(t)
	settled(3, "4", "MT_ENABLED=new POD")
	// An undo brings back the user's part of the template, with today's value.
	for range 2 {
		w.Kubectl(t, "rollout", "undo", "deployment/web", "--to-revision=2").OK(t)
		settled(4, "5", "MT_ENABLED=new POD LAST=1")
	}

	w.configure(t, backends("newest"), "value: newest")
	w.Kubectl(t, "annotate", "deployment/web", "--overwrite", "touched=3").OK(t)
	settled(5, "6", "MT_ENABLED=newest POD LAST=1")
}
