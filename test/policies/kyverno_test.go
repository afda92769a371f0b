package policies

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

const kyvernoTests = "testdata/kyverno"

func admitgate(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return harness.Command{Path: harness.Binary(t, "cmd/admitgate"), Args: args}.Run(t)
}

func wantExit(t *testing.T, result harness.Result, code int, texts ...string) {
	t.Helper()
	if result.Code != code {
		t.Errorf("exit code %d, want %d:\n%s%s", result.Code, code, result.Stdout, result.Stderr)
	}
	harness.WantText(t, result.Stdout+result.Stderr, texts...)
}

func TestKyvernosTestFilesPass(t *testing.T) {
	t.Parallel()
	wantExit(t, admitgate(t, "test", kyvernoTests), 0, "Passed 74 of 74 cases.")
}

// Each expectation is turned into its opposite, so a case that still passes checks nothing.
func TestKyvernosTestFilesCanFail(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	harness.Check(t, os.CopyFS(folder, os.DirFS(kyvernoTests)))
	edit := func(name string, replacements ...string) {
		text, err := os.ReadFile(filepath.Join(folder, name))
		harness.Check(t, err)
		harness.WriteFile(t, filepath.Join(folder, name), strings.NewReplacer(replacements...).Replace(string(text)))
	}
	for _, name := range []string{"validating", "cluster"} {
		edit(name+"/kyverno-test.yaml", "result: pass", "result: fail", "result: skip", "result: fail",
			"result: fail", "result: pass", "result: error", "result: skip")
	}
	edit("mutating/patched.yaml", "Always", "Never", "UDP", "TCP")
	edit("mutating/kyverno-test.yaml", "pass, resources: [counted]", "skip, resources: [counted]",
		"[plain, spared]", "[plain, spared], patchedResources: patched.yaml", "counted-not", "absent")
	wantExit(t, admitgate(t, "test", folder), 1, "Passed 0 of 74 cases.", "expected fail, but it was not denied",
		"expected pass, but it was denied", "expected skip, but it was patched", "imagePullPolicy: Never",
		"patched.yaml has no object of that kind", "have none of that name")
}

func TestKyvernosTestFilesRunAgainstAnEarlierImport(t *testing.T) {
	t.Parallel()
	folder := kyvernoTests + "/mutating/"
	files := []string{"import", folder + "policies.yaml", folder + "exceptions.yaml"}
	test := func(backends string) harness.Result {
		return admitgate(t, "test", "--backends",
			harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"), backends), folder+"kyverno-test.yaml")
	}
	imported := admitgate(t, append(files, "--exceptions-expire", "2999-01-01")...)
	wantExit(t, imported, 0, "bundled: cel", "subresources: Exact", `expires: "2999-01-01T00:00:00Z"`)
	wantExit(t, test(imported.Stdout), 0, "Passed 8 of 8 cases.")
	wantExit(t, test(strings.ReplaceAll(imported.Stdout, "name: count-", "name: renamed-")), 1,
		"--backends has no Backend count-", "Passed 6 of 8 cases.")

	withoutExceptions := admitgate(t, files...)
	wantExit(t, withoutExceptions, 1, "give --exceptions-expire")
	wantExit(t, test(withoutExceptions.Stdout), 1, "FAIL  pull: Pod offline/spared: skip", "Passed 7 of 8 cases.")
	wantExit(t, admitgate(t, append(files, "--exceptions-expire", "2020-01-01")...), 2, "has passed")
}

func TestImportLeavesOutWhatCELWouldRefuse(t *testing.T) {
	t.Parallel()
	const head = "---\n{apiVersion: policies.kyverno.io/v1, metadata: {name: p}, "
	policies := harness.WriteFile(t, filepath.Join(t.TempDir(), "policies.yaml"),
		head+"kind: ValidatingPolicy, spec: {"+onMaps+`validations: [{expression: "md5(object.kind) != ''"}]}}`+"\n"+
			head+"kind: MutatingPolicy, spec: {"+matching(configMaps, rule("example.com", "v1", "widgets", ""))+
			`mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {}}"}}]}}`)
	wantExit(t, admitgate(t, "import", policies), 1, "undeclared reference to 'md5'", "no schema for a custom resource")
}

func TestOwnCasesBesideKyvernosAreNotPassedOver(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	harness.Check(t, os.CopyFS(folder, os.DirFS(kyvernoTests+"/mutating")))
	harness.WriteFile(t, filepath.Join(folder, "cases.yaml"), "manifest: {apiVersion: v1, kind: Pod}\noutcome: Denied")
	wantExit(t, admitgate(t, "test", folder), 2, "cases.yaml", "run it apart")
}

// testKyverno runs imported policies on the apiserver.
func (r *rig) testKyverno(t *testing.T) {
	r.Objects.Create(t, `---
{apiVersion: v1, kind: Namespace, metadata: {name: kyverno-a, labels: {engine: kyverno}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kyverno-b, labels: {engine: kyverno}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: registries, namespace: kyverno-a}, data: {example.com: ""}}
---
{apiVersion: v1, kind: Pod, metadata: {name: old, namespace: kyverno-a}, spec: {containers: [{name: a, image: a}]}}
`).OK(t)
	imported := r.runImport(t, "", "--exceptions-expire=2999-01-01", "testdata/kyverno-cluster.yaml")
	r.KubectlWith(t, imported.OK(t), "apply").OK(t)
	r.awaitReady(t)

	const known, unknown = "containers: [{name: a, image: example.com/a", "containers: [{name: a, image: a"
	debug := func(container, want string) write {
		body := "{spec: {ephemeralContainers: [" + container + "]}}"
		return patch("kyverno-a", "pods/old/ephemeralcontainers", body, want)
	}
	job := func(container, want string) write {
		return write{
			http.MethodPost, "/apis/batch/v1/namespaces/kyverno-a/jobs",
			"{metadata: {name: new}, spec: {template: {spec: {restartPolicy: Never, " + container + "}]}}}}", want,
		}
	}
	expect := func(writes ...write) {
		t.Helper()
		r.await(t, writes, func(i int, got outcome) (string, bool) {
			return writes[i].want, writes[i].fits(got)
		})
	}
	expect(
		pod("kyverno-a", known+"}]", allowed),
		pod("kyverno-a", unknown+"}]", "422 unknown registry"),
		pod("kyverno-a", known+", tty: true}]", "422 no terminals"),
		pod("kyverno-b", unknown+"}]", "allowed waived by the exception trial-"),
		pod("kyverno-b", known+", tty: true}]", "allowed no terminals"),
		pod("default", unknown+", tty: true}]", allowed),
		job(known, allowed),
		job(unknown, "422 unknown registry"),
		job(known+", tty: true", "422 no terminals"),
		// Only a ClusterPolicy sees ephemeral containers without naming them.
		debug("{name: d, image: a}", allowed),
		debug("{name: d, image: a, tty: true}", "422 no terminals"),
	)
	for metadata, want := range map[string]bool{"name: web": true, "name: web-1": false, "generateName: web-": true} {
		created, err := r.dryRun(t, "kyverno-a", "{metadata: {"+metadata+"}}")
		harness.Check(t, err)
		if got := created.Labels["tier"] == "web"; got != want {
			t.Errorf("%s: has the labels %v", metadata, created.Labels)
		}
	}

	// Kyverno calls Docker Hub by this name, and its policies read the ConfigMap as it is now.
	r.Kubectl(t, "patch", "configmap", "registries", "--namespace=kyverno-a", "--type=merge",
		`--patch={"data": {"index.docker.io": ""}}`).OK(t)
	expect(pod("kyverno-a", unknown+"}]", allowed))
}

// A loop over all the Pods for each of the 100 namespaces would pass the cost limit.
func TestKyvernosListInAComputedNamespaceReadsOnlyThatNamespace(t *testing.T) {
	const policy = `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: ["*"]}]},
  variables: [{name: counts, expression: "object.data.of.split(',').map(n, size(resource.List('v1','pods',n).items))"}],
  validations: [{expression: "size(variables.counts) == 0",
    messageExpression: "'counted ' + variables.counts.map(c, string(c)).join(' ')"}]}}`
	var pods strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&pods, "---\n{apiVersion: v1, kind: Pod, metadata: {name: p%d, namespace: n%d}}\n", i, i%1000)
	}
	write := func(text string) string {
		path := filepath.Join(t.TempDir(), "input.yaml")
		harness.Check(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	backends := write(admitgate(t, "import", write(policy)).Stdout)
	object := write("{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: a}, data: {of: ',none" +
		strings.Repeat(",n7", 100) + "'}}")
	result := admitgate(t, "check", "--backends", backends, "--old", write(pods.String()), object)
	harness.WantText(t, result.Stdout+result.Stderr, "counted 2000 0 2 2 ")
}
