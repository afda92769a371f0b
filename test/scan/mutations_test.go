package scan

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

// mutator returns a Backend of cel whose mutation is an ApplyConfiguration.
func mutator(name, rule, expression string, fields ...string) string {
	return chartCEL.Manifest(name, append(fields, patient, fmt.Sprintf("params: {mutations: [{name: m, "+
		"matchRules: [%s], patchType: ApplyConfiguration, expression: %q}]}", rule, expression))...)
}

// label returns the expression that sets a label to the value of another expression.
func label(key, value string) string {
	return fmt.Sprintf("Object{metadata: Object.metadata{labels: {%q: %s}}}", key, value)
}

func TestWhatTheMutatorsWouldChange(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "mutated")
	f.create(configMap("has", "tier: web"), configMap("missed", "a: b"), pod("bare", "a:1"))
	f.kubectl("create", "deployment", "idle", "--image=idle:1", "--replicas=0")
	configMaps := rule("/v1/configmaps")
	tier := mutator("tier", configMaps, label("tier", "'web'"))
	mutations := func(backends string, args ...string) harness.Result {
		return f.scan(backends, append(args, "--mutations")...)
	}

	t.Run("only what missed it, in any mode", func(t *testing.T) {
		for _, mode := range []string{"Enforce", "Audit"} {
			result := mutations(mutator("tier", configMaps, label("tier", "'web'"), "mode: "+mode))
			want(t, result, 1, `ConfigMap/missed changed /metadata/labels/tier: add "web"`, "tier "+mode+" 1 0 1 0 0")
			wantAbsent(t, result.Stdout, "ConfigMap/has")
		}
		want(t, mutations(tier+exception("spare", "tier", "mutated", "2999", "roles: [Mutator]")), 0,
			"tier Enforce 0 2 0 0 0")
	})
	t.Run("a change that a later mutator undoes", func(t *testing.T) {
		earlier := mutator("early", rule("/v1/configmaps", "CREATE"), label("tier", "'db'"), "order: -1")
		wantResults(t, mutations(earlier+tier, "-o=json"), 1, "tier patch ConfigMap/missed changed")
	})
	t.Run("a failure is not unchanged", func(t *testing.T) {
		broken := mutator("broken", configMaps, label("x", "object.absent"), "failurePolicy: Ignore")
		want(t, mutations(broken+tier), 2, "broken Enforce 0 0 0 0 2", "tier Enforce 1 0 1 0 0")
	})
	t.Run("one that stamps the writer", func(t *testing.T) {
		stamp := mutator("stamp", configMaps, label("by", "request.userInfo.username"))
		want(t, mutations(stamp), 2, "stamp Enforce 0 0 0 0 0 2")
	})
	t.Run("a new mutator of Pods is shown for a template too", func(t *testing.T) {
		meshed := mutator("meshed", rule("/v1/pods", "CREATE"), label("mesh", "'on'"))
		f.serveBackends()
		wantResults(t, f.scanCluster("--mutations", f.overlay(meshed), "-o=json"), 1,
			"meshed patch Deployment/idle changed", "meshed patch Pod/bare changed")
		f.install(meshed)
		wantResults(t, f.scanCluster("--mutations", "-o=json"), 1, "meshed patch Pod/bare changed")
	})
	t.Run("flags that do not go together", func(t *testing.T) {
		want(t, mutations(tier, "--write-reports=a"), 2, "--write-reports cannot go with")
		want(t, mutations(chartCEL.Manifest("teams", validations(teamed))), 2, "holds no Backend that mutates")
	})
}

func TestMutationsWithTakeBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "injected")
	inject := func(value string, fields ...string) string {
		return mutator("inject", rule("apps/v1/deployments")+", "+rule("apps/v1/replicasets"),
			"Object{spec: Object.spec{template: Object.spec.template{spec: Object.spec.template.spec{containers: "+
				"[Object.spec.template.spec.containers{name: 'sidecar', image: '"+value+"'}]}}}}",
			append(fields, "mutation: {takeBack: true}")...)
	}
	// The object is stored as the gateway would have left it.
	manifest := f.kubectl("create", "deployment", "web", "--image=web:1", "--replicas=0", "--dry-run=client", "-o=json")
	dir := t.TempDir()
	checked := admitgate(t, "check", "--bundled", "-o=json", "--namespace=injected",
		"--backends="+harness.WriteFile(t, dir+"/b.yaml", inject("proxy:1")),
		harness.WriteFile(t, dir+"/web.json", manifest)).OK(t)
	var decided struct {
		Items []struct{ Object json.RawMessage }
	}
	harness.Check(t, json.Unmarshal([]byte(checked), &decided))
	f.create(string(decided.Items[0].Object))
	// The apiserver names no manager for what a mutator has added.
	f.kubectl("patch", "deployment", "web", "--type=merge", `--patch={"metadata":{"managedFields":[{}]}}`)
	// The gateway drops a patch of this copy of a template.
	uid := f.kubectl("get", "deployment", "web", "-o=jsonpath={.metadata.uid}")
	owner := ownedBy("apps/v1", "Deployment", "web", uid)
	f.create("{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-1, " + owner + "}, spec: {replicas: 1, " +
		"selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, " +
		"spec: {containers: [{name: web, image: 'web:1'}]}}}}")

	want(t, f.scan(inject("proxy:1"), "--mutations"), 0, "inject Enforce 1 0 0 0 0")
	updated := f.scan(inject("proxy:2"), "--mutations")
	want(t, updated, 1, `Deployment/web changed /spec/template/spec/containers/`, `/image: replace "proxy:2"`+"\n")
	wantAbsent(t, updated.Stdout, "take-back")
	want(t, f.scan(inject("proxy:1", "objectSelector: {matchLabels: {absent: label}}"), "--mutations"), 1,
		"inject patch injected Deployment/web changed", ": remove")
}

func TestMutationsNeverShowASecretsValues(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "sealed")
	const value = "hunter2hunter2"
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	f.kubectl("create", "secret", "generic", "db", "--from-literal=password="+value)
	f.create(configMap("plain", "a: b"))
	secrets := rule("/v1/secrets")
	copying := mutator("copying", secrets,
		"Object{metadata: Object.metadata{labels: {object.data.password: object.data.password}}}",
		"include: [SecretData]", "order: -1")
	seeding := mutator("seeding", secrets, label("seed", "'"+value+"'"))

	for _, format := range []string{"table", "json"} {
		alone := f.scan(seeding, "--mutations", "-o", format)
		want(t, alone, 1, "/metadata/labels")
		both := f.scan(copying+seeding, "--mutations", "-o", format)
		want(t, both, 1, "withheld")
		wantAbsent(t, alone.Stdout+alone.Stderr+both.Stdout+both.Stderr, value, strings.TrimRight(encoded, "="))
	}

	escapes := f.scan(mutator("escapes", rule("/v1/configmaps"), label("a\x1b[2J", `'\u009b2J\u202e'`)), "--mutations")
	want(t, escapes, 1, "ConfigMap/plain changed")
	wantAbsent(t, escapes.Stdout, "\x1b", "\u009b", "\u202e")
}
