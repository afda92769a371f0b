package install

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

// validation returns one of cel's, for an operation on some resources.
func validation(name, expression, group, version, operation string, resources ...string) string {
	return fmt.Sprintf("{name: %s, message: breaks %[1]s, expression: %q, matchRules: [{apiGroups: [%q], "+
		"apiVersions: [%q], operations: [%s], resources: [\"%s\"]}]}",
		name, expression, group, version, operation, strings.Join(resources, `", "`))
}

func validations(all ...string) string {
	return "params: {validations: [" + strings.Join(all, ", ") + "]}"
}

func TestARuleForOneVersionHoldsBesideRulesForOthers(t *testing.T) {
	r := running(t)
	cel := harness.StartBundled(t, "cel")
	const hpas = "horizontalpodautoscalers"
	// Only v2 has the field metrics, so this can hold for a v1 write only if that is converted.
	limit := validation("limit", "object.spec.maxReplicas <= 10 && has(object.spec.metrics)", "autoscaling", "v2",
		"CREATE", hpas)
	for _, other := range []string{
		validation("any", "true", "*", "*", "CREATE", "*"),
		validation("old", "true", "autoscaling", "v1", "CREATE", hpas),
	} {
		r.enforce(cel.Manifest("scaling", patient, "failurePolicy: Ignore", validations(limit, other)))
		for _, version := range []string{"v1", "v2"} {
			r.createFrom(autoscaler(version)).OK(t)
			harness.WantRefusal(t, r.createFrom(strings.Replace(autoscaler(version), `"maxReplicas": 2`,
				`"maxReplicas": 500`, 1)), "breaks limit")
		}
	}
}

func TestCELDoesNotTakeTwoBlanksForEqual(t *testing.T) {
	r := running(t)
	cel := harness.StartBundled(t, "cel")
	r.kubectl("create", "secret", "generic", "frozen", "--from-literal=k=one")
	frozen := validations(validation("frozen", "object.data == oldObject.data", "", "v1", "UPDATE", "secrets"))
	change := func() harness.Result {
		return r.Kubectl(t, "patch", "secret", "frozen", "--dry-run=server", `--patch={"stringData": {"k": "two"}}`)
	}
	r.enforce(cel.Manifest("secrets", patient, frozen))
	harness.WantRefusal(t, change(), "grant SecretData")
	r.enforce(cel.Manifest("secrets", patient, frozen, "include: [SecretData]"))
	harness.WantRefusal(t, change(), "breaks frozen")
	r.kubectl("label", "secret", "frozen", "a=b")
}

func TestALabelGainedThroughStatusSelects(t *testing.T) {
	r := running(t)
	r.Objects.Create(t, strings.Replace(pod("default"), "name: a,", "name: relabelled,", 1)).OK(t)
	r.enforce(r.scripted("guard", no+`rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods/status, `+
		`pods/exec], operations: [UPDATE, CONNECT]}]`,
		"include: [Parent]", "objectSelector: {matchLabels: {tier: prod}}"))
	label := func(tier string) harness.Result {
		return r.Kubectl(t, "patch", "pod", "relabelled", "--subresource=status", "--dry-run=server",
			`--patch={"metadata": {"labels": {"tier": "`+tier+`"}}}`)
	}
	label("test").OK(t)
	harness.WantRefusal(t, label("prod"), "guard: refused")
}

func TestADedicatedMutatorKeepsItsPlaceInTheOrder(t *testing.T) {
	r := running(t)
	appending := func(name string, order int, fields ...string) string {
		return r.scripted(name, `patch: [{op: add, path: /metadata/finalizers/-, value: example.com/`+name+`}], `+
			core("configmaps"), append(fields, fmt.Sprint("order: ", order))...)
	}
	const condition = "matchConditions: [{name: always, expression: 'true'}]"
	wantOrder := func(want string) {
		t.Helper()
		got := r.KubectlWith(t,
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: a, finalizers: [example.com/user]}}",
			"create", "--dry-run=server", "--output=jsonpath={.metadata.finalizers[*]}").OK(t)
		got = strings.ReplaceAll(got, "example.com/", "")
		if got != want {
			t.Errorf("the order is %q, want %q", got, want)
		}
	}
	r.enforce(appending("one", 1, condition), appending("two", 2), appending("four", 4))
	wantOrder("user one two four")
	r.await("four", "Registered", "Shared")

	r.enforce(appending("three", 3, condition))
	wantOrder("user one two three four")
	harness.WantText(t, r.await("four", "Registered", "OrderConflict"), "conflicts with other mutators go unseen",
		"not merged", "three")
}

func TestARuleThatIsNeverCalledShowsInTheStatus(t *testing.T) {
	r := running(t)
	r.enforce(r.scripted("idle", no+"rules: ["+rule("admissionregistration.k8s.io", "v1",
		"validatingwebhookconfigurations")+"]"))
	harness.WantText(t, r.await("idle", "UncalledRules", "NeverCalled"), "validatingwebhookconfigurations")
	r.createFrom("{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, " +
		"metadata: {name: unseen}}").OK(t)
}

func TestEachKindOfEntryIsTried(t *testing.T) {
	r := running(t)
	// A policy stands for a platform that takes fewer mutating entries than validating ones.
	const platform = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy,
  metadata: {name: platform}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], operations: ["*"],
  resources: [mutatingwebhookconfigurations]}]},
  validations: [{message: no mutating of Secrets,
  expression: "object.?webhooks.orValue([]).all(w, w.rules.all(r, !('secrets' in r.resources)))"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: platform},
  spec: {policyName: platform, validationActions: [Deny]}}`
	r.apply(platform)
	removePlatform := sync.OnceFunc(func() { r.Objects.Delete(t, platform).OK(t) })
	t.Cleanup(removePlatform)
	harness.Eventually(t, func() error {
		return harness.Lacks(
			r.createFrom(
				`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a},
  webhooks: [
  {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1"}, `+
					core("secrets")+`}]}`).Stderr, "no mutating")
	})
	r.apply(r.scripted("refused", "roles: [Mutator], "+core("secrets")))
	harness.WantText(t, r.await("refused", "Ready", "EntryRefused"), "no mutating of Secrets")
	r.enforce(r.scripted("other", no+"roles: [Mutator], "+core("configmaps")),
		r.scripted("validator", no+core("secrets")))
	harness.WantRefusal(t, r.try("ConfigMap", "a"), "other: refused")

	// The refused entry is tried again, since its Backend need not change for the apiserver to accept it.
	removePlatform()
	r.await("refused", "Ready", "InForce")
}
