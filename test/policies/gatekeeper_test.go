package policies

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

const gatekeeperFiles = "testdata/gatekeeper"

// withRego runs admitgate, which finds admitgate-rego beside itself.
func withRego(t *testing.T, stdin string, args ...string) harness.Result {
	t.Helper()
	harness.Binary(t, "cmd/admitgate-rego")
	return harness.Command{Path: harness.Binary(t, "cmd/admitgate"), Args: args, Stdin: stdin}.Run(t)
}

func gatekeeperFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(gatekeeperFiles, name))
	harness.Check(t, err)
	return "---\n" + string(text)
}

func claimIn(namespace, claim string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: new}, data: {claim: %s}}",
		namespace, claim)
}

const gatekeeperConfig = `---
apiVersion: config.gatekeeper.sh/v1alpha1
kind: Config
metadata: {namespace: gatekeeper-system, name: config}
spec:
  match: [{processes: [sync], excludedNamespaces: ["*-unsynced"]}]
  sync:
    syncOnly: [{version: v1, kind: ConfigMap}, {version: v1, kind: Namespace}, {version: v1, kind: Pod}]
`

func TestAGatekeeperSuite(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	harness.Check(t, os.CopyFS(dir, os.DirFS(gatekeeperFiles)))
	const review = "{apiVersion: admission.k8s.io/v1, kind: AdmissionReview, request: {%s}}"
	change := fmt.Sprintf(review, "operation: UPDATE, userInfo: {username: ann}, object: "+claimIn("claims-a", "blue")+
		", oldObject: "+claimIn("claims-a", "pink"))
	// A case whose error is empty must pass.
	all := []struct{ object, assertions, err string }{
		{claimIn("claims-a", "blue"), "{violations: no}", ""},
		{claimIn("claims-a", "red"), `{violations: 2}, {violations: 1, message: "by claims-a/f.*t$"}, {}`, ""},
		{claimIn("claims-a", "red"), `{violations: "yes"}, {violations: "no", message: frozen}`, ""},
		{claimIn("claims-frozen", "blue"), "{message: frozen}", ""},
		{claimIn("claims-a", "claims-a"), "{message: a Namespace}", ""},
		{claimIn("sandbox-1", "red"), "{violations: 0}", ""},
		{claimIn("claims-unchecked", "red"), "{violations: 0}", ""},
		{change, "{message: ann may not}", ""},
		{claimIn("claims-a", "red"), "{violations: no}", "expected 0 violations, and got 2"},
		{claimIn("claims-a", "blue"), "{violations: yes}", "expected a violation, and got 0"},
		{claimIn("claims-a", "red"), "{message: blue}", `with a message that matches "blue"`},
		{claimIn("claims-a", "red"), "", "assertions: must not be empty"},
		{claimIn("claims-a", "red"), "{violations: many}", "many is not yes, no or a count"},
		{fmt.Sprintf(review, "operation: CREATE"), "{}", "neither request.object nor"},
	}
	var cases []string
	for i, c := range all {
		harness.WriteFile(t, filepath.Join(dir, fmt.Sprint(i, ".yaml")), "---\n"+c.object)
		cases = append(cases, fmt.Sprintf(
			"{name: case-%d., object: %[1]d.yaml, inventory: [inventory.yaml], assertions: [%s]}", i, c.assertions))
	}
	harness.WriteFile(t, filepath.Join(dir, "invalid.yaml"),
		strings.Replace(gatekeeperFile(t, "constraint.yaml"), "parameters: {}", "parameters: {key: 1}", 1))
	harness.WriteFile(t, filepath.Join(dir, "suite.yaml"), `apiVersion: test.gatekeeper.sh/v1alpha1
kind: Suite
tests:
- {name: t, template: template.yaml, constraint: constraint.yaml, cases: [{skip: true}, `+strings.Join(cases, ",")+`]}
- {name: invalid, template: template.yaml, constraint: invalid.yaml, invalid: true}
- {name: valid, template: template.yaml, constraint: constraint.yaml, invalid: true}
- {name: skipped, skip: true}
`)

	result := withRego(t, "", "test", dir)
	harness.WantText(t, result.Stdout+result.Stderr, "ok    invalid", "FAIL  valid", "Passed 9 of 16 cases.")
	for i, c := range all {
		want := fmt.Sprintf(`ok +t/case-%d\.`, i)
		if c.err != "" {
			want = fmt.Sprintf(`FAIL +t/case-%d\. .*\n.*%s`, i, regexp.QuoteMeta(c.err))
		}
		if !regexp.MustCompile(want).MatchString(result.Stdout) || result.Code != 1 {
			t.Fatalf("want %s, and got exit code %d with:\n%s", want, result.Code, result.Stdout)
		}
	}

	// The Backends that a user has imported and then edited take the place of fresh imports.
	policies := gatekeeperFile(t, "template.yaml") + gatekeeperFile(t, "constraint.yaml") + gatekeeperConfig
	edited := strings.Replace(withRego(t, policies, "import").OK(t), "sandbox-*", "claims-frozen", 1)
	backends := harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"), edited)
	harness.WantText(t, withRego(t, "", "test", "--backends", backends, dir).Stdout,
		"ok    t/case-1.", "FAIL  t/case-3.", "FAIL  t/case-5.")
}

// The importer cannot link the backend, and so has its own list of the functions that the backend refuses.
// Both lists are held to the table in the docs.
func TestImportLeavesOutTheGatekeeperFunctionsThatRegoRefuses(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(harness.Path(t, "docs/migrating.md"))
	harness.Check(t, err)
	table := regexp.MustCompile(`(?s)\| Function \| Reason \|.*?\n\n`).Find(page)
	var input string
	var wants []string
	for i, name := range regexp.MustCompile("`(.*?)`").FindAllSubmatch(table, -1) {
		input += strings.NewReplacer("UniqueClaim", fmt.Sprint("Kind", i), "sprintf", string(name[1])).
			Replace(gatekeeperFile(t, "template.yaml") + gatekeeperFile(t, "constraint.yaml"))
		wants = append(wants, fmt.Sprintf("calls %s,", name[1]))
	}
	harness.WantRefusal(t, withRego(t, input, "import"), wants...)
}

// The server starts without its rights. It never gets one for Pods, which Gatekeeper syncs and the Rego does not read.
func (r *rig) testAGatekeeperConstraint(t *testing.T) {
	r.Kubectl(t, "create", "-f", filepath.Join(gatekeeperFiles, "inventory.yaml")).OK(t)
	r.Kubectl(t, "create", "serviceaccount", "rego", "--namespace=admitgate").OK(t)
	server := harness.StartBackend(t, harness.Command{
		Path: harness.Binary(t, "cmd/admitgate-rego"),
		Args: []string{"--plaintext", "--kubeconfig", r.KubeconfigFor(t, "admitgate", "rego")},
	})
	harness.Command{Path: harness.Binary(t, "cmd/admitgate-rego"), Args: []string{"probe", server.Address}}.Run(t).OK(t)
	const webhook = `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gatekeeper-validating-webhook-configuration}
webhooks:
- name: validation.gatekeeper.sh
  failurePolicy: Fail
  rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: ["*"]}]
`
	imported := withRego(t, gatekeeperFile(t, "template.yaml")+gatekeeperFile(t, "constraint.yaml")+gatekeeperConfig+
		webhook, "import").OK(t)
	imported = strings.Replace(imported, "bundled: rego",
		fmt.Sprintf("grpc: {address: %q, plaintext: true}", server.Address), 1)
	r.KubectlWith(t, imported, "create").OK(t)

	create := func(namespace, claim, want string) write {
		path := "/api/v1/namespaces/" + namespace + "/configmaps"
		return write{"POST", path, "---\n" + claimIn(namespace, claim), want}
	}
	await := func(writes ...write) {
		t.Helper()
		r.await(t, writes, func(i int, got outcome) (string, bool) {
			return writes[i].want, strings.HasPrefix(got.String(), writes[i].want)
		})
	}
	harness.Eventually(t, func() error {
		conditions := r.Kubectl(t, "get", "admissionbackends", "--output=jsonpath={.items[*].status.conditions}")
		return harness.Lacks(conditions.OK(t), "configmaps is forbidden")
	})
	await(create("claims-a", "blue", "503"))

	r.Kubectl(t, "create", "clusterrole", "rego", "--verb=list,watch", "--resource=configmaps,namespaces").OK(t)
	r.Kubectl(t, "create", "clusterrolebinding", "rego", "--clusterrole=rego", "--serviceaccount=admitgate:rego").OK(t)
	r.awaitReady(t)
	await(
		create("claims-a", "blue", allowed),
		create("claims-a", "red", "403 [unique-claims] red is claimed by claims-a/first; [unique-claims] red is"),
		create("claims-a", "green", allowed),
		create("claims-a", "claims-frozen", "403 [unique-claims] a Namespace has that name"),
		create("claims-a", "claims-unsynced", allowed),
		create("claims-frozen", "blue", "403 [unique-claims] claims are frozen here"),
		create("claims-unchecked", "red", allowed),
		create("sandbox-1", "red", allowed),
		write{"PATCH", "/api/v1/namespaces/claims-a/configmaps/first", "data: {claim: blue}", "403 [unique-claims] "},
	)
	r.Objects.Create(t, "---\n"+claimIn("sandbox-1", "blue")).OK(t)
	await(create("claims-a", "blue", "403 [unique-claims] blue is claimed by sandbox-1/new"))
}
