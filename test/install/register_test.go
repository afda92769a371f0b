package install

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

const no = "deny: {message: refused}, "

func TestABackendIsEnforcedAndDriftIsRepaired(t *testing.T) {
	r := running(t)
	cel := harness.StartBundled(t, "cel")
	r.enforce(cel.Manifest("names", patient, `params: {validations: [{name: prefix, message: must start with team-,
  expression: "object.metadata.name.startsWith('team-')", matchRules: [`+rule("", "v1", "configmaps")+`]}]}`))
	r.kubectl("wait", "--for=condition=Ready", "--timeout=80s", "admissionbackend/names")
	harness.WantRefusal(t, r.create("configmap", "other"), failEntry, "must start with team-")
	r.create("configmap", "team-a").OK(t)
	r.create("configmap", "other", "--namespace=kube-system").OK(t)
	harness.WantText(t, strings.Join(strings.Fields(r.kubectl("get", "admissionbackends")), " "),
		"ROLES MODE FAILURE POLICY READY", "names Validator Enforce Fail True")
	r.awaitEntries("mutating")
	if e := r.entries("validating")[0]; e.ClientConfig.Service.Name != "admitgate" || len(e.Rules) != 1 ||
		*e.TimeoutSeconds != 22 {
		t.Errorf("the entry is %v", &e)
	}

	// A Backend exported with its status loads as a file.
	exported := harness.WriteFile(t, filepath.Join(t.TempDir(), "b.yaml"),
		r.kubectl("get", "admissionbackends", "--output=yaml", "--show-managed-fields"))
	harness.Command{
		Path: harness.Binary(t, "cmd/admitgate"), Args: []string{"check", "--backends", exported, "-"},
		Stdin: "{apiVersion: v1, kind: ConfigMap, metadata: {name: team-a}}",
	}.Run(t).OK(t)

	webhooks := func() string {
		return r.Kubectl(t, "get", "validatingwebhookconfiguration", r.name, "--output=jsonpath={.webhooks}").Stdout
	}
	want := webhooks()
	for _, drift := range [][]string{
		{"patch", "--type=json", `--patch=[{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}]`},
		{
			"patch", "--type=json", `--patch=[{"op": "replace", "path": "/webhooks/0/namespaceSelector", ` +
				`"value": {"matchLabels": {"a": "b"}}}]`,
		},
		{"delete", "--wait=false"},
	} {
		r.kubectl(append(drift, "validatingwebhookconfiguration", r.name)...)
		harness.Eventually(t, func() error { return harness.Lacks(webhooks(), want) })
	}

	r.kubectl("delete", "admissionbackend", "names")
	r.awaitEntries("validating")
	r.create("configmap", "other").OK(t)

	r.apply(r.scripted("typo", "rules: ["+rule("apps", "v1", "deployment")+"]"))
	harness.WantText(t, r.await("typo", "UnservedRules", "NotInDiscovery"), `deployment in ["apps"] [v1]`)
	r.gateway.WaitLog(t, "rules name what the cluster does not serve", "backend", "typo")
}

func TestAtRestNothingIsWrittenEvenBesideAnotherController(t *testing.T) {
	r := running(t)
	r.enforce(r.scripted("both", "roles: [Mutator, Validator]"), r.scripted("open", core("secrets"), "mode: Warn"),
		r.scripted("own", core("secrets"), "dedicated: true", "namespaceSelector: {matchLabels: {a: b}}"))
	r.kubectl("patch", configurations, r.name, "--type=json",
		`--patch=[{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", `+
			`"value": {"key": "control-plane", "operator": "DoesNotExist"}}]`)
	start := len(r.audited())
	r.gateway.Kill()
	r.env = []string{harness.RealPauses}
	r.start()
	// A new leader writes each configuration once, which fences off the last one. Two probes then
	// span all the gateway's periods.
	var probes int
	var writes []string
	harness.Eventually(t, func() error {
		probes, writes = 0, nil
		for _, e := range r.audited()[start:] {
			switch {
			case e.UserAgent != "admitgate", strings.Contains(e.RequestURI, "/selfsubjectreviews"):
			case strings.Contains(e.RequestURI, "/leases?dryRun=All") &&
				e.Annotations["mutation.webhook.admission.k8s.io/round_0_index_1"] != "":
				probes++
			case !strings.Contains(e.RequestURI, "/leases"):
				writes = append(writes, e.Verb+" "+path.Base(path.Dir(e.RequestURI)))
			}
		}
		if probes < 2 {
			return fmt.Errorf("%d probes", probes)
		}
		return nil
	})
	if want := []string{
		"update mutatingwebhookconfigurations", "update validatingwebhookconfigurations",
	}; !slices.Equal(writes, want) {
		t.Errorf("the gateway wrote %q, want %q", writes, want)
	}
	harness.WantText(t, fmt.Sprint(r.entries("validating")[0].NamespaceSelector), "control-plane")
}

func TestFailurePolicyHoldsWithoutTheGateway(t *testing.T) {
	r := running(t)
	both := "rules: [" + rule("", "v1", "configmaps") + ", " + rule("", "v1", "secrets") + "]"
	r.enforce(r.scripted("closed", no+core("configmaps")), r.scripted("open", no+both, "failurePolicy: Ignore"),
		r.scripted("warn", no+core("serviceaccounts"), "mode: Warn"), r.scripted("audit", no+core("services"),
			"mode: Audit"))
	r.awaitEntries("validating", failEntry, ignoreEntry)
	harness.WantRefusal(t, r.try("ConfigMap", "once"), failEntry, "closed: refused", "open: refused")
	harness.WantRefusal(t, r.try("Secret", "last"), ignoreEntry, "open: refused")
	r.backend.WaitLog(t, "call", "name", "last")
	if calls := r.backend.Log.Find("call", "name", "once"); len(calls) != 2 {
		t.Errorf("want one call for each backend, got %v", calls)
	}

	r.gateway.Kill()
	harness.WantRefusal(t, r.try("ConfigMap", "a"), "failed calling webhook", failEntry)
	r.try("Secret", "a").OK(t)
	r.try("ServiceAccount", "a").OK(t)
	r.create("service", "clusterip", "a", "--tcp=80").OK(t)
}

func TestManyResourcesStopNoRegistration(t *testing.T) {
	r := running(t)
	resources := "configmaps"
	for i := range 5000 {
		resources += fmt.Sprintf(", managedresource%ds", i)
	}
	r.enforce(r.scripted("open", no+"roles: [Validator], rules: ["+rule("", "v1", "configmaps")+", "+rule("", "v1",
		"secrets")+"]", "failurePolicy: Ignore"),
		r.scripted("large", `rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [`+resources+
			`]}]`))
	harness.Eventually(t, func() error {
		return harness.Lacks(r.try("ConfigMap", "a").Stderr, failEntry, "open: refused")
	})
	harness.WantRefusal(t, r.try("Secret", "a"), ignoreEntry, "open: refused")
}

const (
	lease       = "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: a, namespace: default}}"
	tokenReview = "{apiVersion: authentication.k8s.io/v1, kind: TokenReview, spec: {token: a}}"
)

func pod(namespace string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: " + namespace +
		"}, spec: {containers: [{name: a, image: a}]}}"
}

func TestAWildcardLocksNobodyOut(t *testing.T) {
	r := running(t)
	// The Lease would wait for this one, if its wildcard covered Leases.
	r.enforce(r.scripted("all", no+"roles: [Validator]"),
		r.scripted("hung", "roles: [Mutator], hang: true", "failurePolicy: Ignore"))
	r.createFrom(lease).OK(t)
	r.kubectl("delete", "admissionbackend", "hung")
	r.awaitEntries("mutating")

	// A rule that names Leases brings them to the gateway, for that backend alone.
	r.enforce(r.scripted("leases", "warnings: [seen], rules: ["+rule("coordination.k8s.io", "*", "leases")+"]",
		"failurePolicy: Ignore"),
		r.scripted("system", "warnings: [seen], "+core("configmaps"), "mode: Warn", "includeExempt: true"))
	admitted := r.createFrom(lease)
	admitted.OK(t)
	harness.WantText(t, admitted.Stderr, "leases: seen")
	harness.WantText(t, r.create("configmap", "a", "--namespace=kube-system").Stderr, "system: seen")
	if calls := r.backend.Log.Find("call", "resource", "leases"); slices.ContainsFunc(calls,
		func(e harness.Entry) bool { return e.Text("id") != "leases" }) {
		t.Errorf("a wildcard saw a Lease: %v", calls)
	}

	r.gateway.Kill()
	harness.WantRefusal(t, r.createFrom(pod("default")), failEntry)
	for _, manifest := range []string{
		pod(r.name), pod("kube-system"), lease, tokenReview, "{apiVersion: v1, kind: Node, metadata: {name: a}}",
		r.scripted("another", ""),
		"{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: a}, spec: {drivers: []}}",
		"{apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, spec: {user: a, " +
			"nonResourceAttributes: {path: /, verb: get}}}",
	} {
		r.createFrom(manifest).OK(t)
	}

	// The documented step works without the gateway, and one that comes back keeps to it.
	docs := &manual{t: t, cluster: r.Cluster, page: "docs/troubleshooting.md"}
	docs.run(`break-glass":"true"`)
	r.start()
	r.await("all", "Ready", "BreakGlass")
	r.createFrom(pod("default")).OK(t)
	r.gateway.WaitLog(t, "admission is switched off")
	harness.WantText(t, r.gateway.Status(t), "not in force", "admitgate.io/break-glass")
	if r.gateway.Metric(t, "admitgate_config_current") != 0 {
		t.Error("the metric hides the broken glass")
	}
	docs.run("break-glass-")
	r.await("all", "Ready", "InForce")
	r.gateway.WaitMetric(t, 1, "admitgate_config_current")
	harness.WantRefusal(t, r.createFrom(pod("default")), "all: refused")
}

func TestNoSharedBackendSeesAnUninstall(t *testing.T) {
	r := running(t)
	const deletions = "rules: [{apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], operations: [DELETE], " +
		"resources: [clusterroles]}]"
	r.kubectl("create", "clusterrole", r.name+":extra", "--verb=get", "--resource=pods")
	r.enforce(r.scripted("closed", no+deletions), r.scripted("shared", no+deletions, "mode: Warn"),
		r.scripted("own", no+deletions, "mode: Warn", "dedicated: true"))
	harness.WantRefusal(t, r.Kubectl(t, "delete", "clusterrole", "view", "--dry-run=server"), "closed: refused")
	deleted := r.Kubectl(t, "delete", "clusterrole", r.name+":extra")
	deleted.OK(t)
	if harness.WantText(t, deleted.Stderr, "own: would deny"); strings.Contains(deleted.Stderr, "shared: ") {
		t.Errorf("a shared entry was called: %s", deleted.Stderr)
	}
}

func TestRulesOutlastARestartWhileTheBackendIsDown(t *testing.T) {
	r := running(t)
	r.enforce(r.scripted("guard", core("configmaps")))
	r.backend.Kill()
	r.apply(r.scripted("unknown", core("secrets")))
	r.await("unknown", "Registered", "NotRouted")

	r.gateway.Kill()
	r.kubectl("delete", configurations, r.name)
	r.start()
	r.awaitEntries("validating", failEntry)
	r.await("guard", "Ready", "BackendNotReady")
	harness.Eventually(t, func() error {
		return harness.Lacks(r.try("ConfigMap", "a").Stderr, "denied the request", "guard")
	})
	r.try("Secret", "a").OK(t)

	r.backend.Restart(t)
	r.await("guard", "Ready", "InForce")
	r.await("unknown", "Ready", "InForce")
	r.try("ConfigMap", "a").OK(t)
}

func TestABrokenBackendAffectsNoOther(t *testing.T) {
	r := running(t)
	condition := func(expression string) string {
		return "matchConditions: [{name: c, expression: \"" + expression + "\"}]"
	}
	r.enforce(r.scripted("edited", no+core("configmaps"), condition("object.metadata.name == 'bad'")),
		r.scripted("params", no+core("secrets")))
	r.apply(
		r.scripted("edited", "deny: {message: new}, "+core("services"), condition("object.(")),
		r.scripted("params", "misspelt: true"),
		r.scripted("rules",
			no+`rules: [{apiGroups: [""], apiVersions: [v1], resources: ["*", pods], operations: [CREATE]}]`),
	)
	r.enforce(r.scripted("sound", no+core("serviceaccounts")))
	check := func() {
		harness.WantText(t, r.await("edited", "Ready", "EntryRefused"), "generation 1 stays in force",
			"matchConditions[0].expression")
		harness.WantText(t, r.await("params", "Ready", "ParamsRefused"), "misspelt")
		harness.WantText(t, r.await("rules", "Ready", "EntryRefused"), "rules[0].resources")
		harness.WantRefusal(t, r.try("ConfigMap", "bad"), "edited.admitgate.io", "edited: refused")
		harness.WantRefusal(t, r.try("Secret", "a"), "params: refused")
		harness.WantRefusal(t, r.try("ServiceAccount", "a"), "sound: refused")
		r.try("ConfigMap", "good").OK(t)
		r.create("service", "clusterip", "a", "--tcp=80").OK(t)
	}
	check()
	r.gateway.Kill()
	r.kubectl("delete", configurations, r.name)
	r.start()
	r.awaitEntries("validating", failEntry, "edited.admitgate.io")
	// The statuses are those from before the restart, so they do not show that the apiserver has the entries.
	harness.Eventually(t, func() error { return harness.Lacks(r.try("ConfigMap", "bad").Stderr, "edited: refused") })
	check()
}

func TestTheCRDRefusesAWrongBackend(t *testing.T) {
	r := running(t)
	for field, want := range map[string]string{
		"mode: Sometimes":      "spec.mode",
		"failurePolicy: Maybe": "spec.failurePolicy",
		"timeout: 31s":         "at most 30s",
		"reuseAnswers: 11m":    "at most 10m",
		"reuseAnswers: -1s":    "with a unit",
		"reuseAnswers: 1s\nofferedTo: {namespaceSelector: {}}": "an offer can only have 0s",
		"timeout: soon":                             "with a unit",
		"roles: [Judge]":                            "spec.roles[0]",
		"include: [Everything]":                     "spec.include[0]",
		"includeExempt: true":                       "fail-closed",
		"colour: red":                               "spec.colour",
		"mutation: {paths: [spec]}":                 "spec.mutation.paths[0]",
		"rules: [{apiGroups: [apps]}]":              "spec.rules[0].resources",
		"rules: [" + rule("", "v1", "Pod") + "]":    "spec.rules[0].resources[0]",
		"objectSelector: {matchLabels: {'a b': c}}": "label's name",
		"objectSelector: {matchExpressions: [{key: a, operator: In}]}": "need values",
		"matchConditions: [{name: 'a b', expression: 'true'}]":         "spec.matchConditions[0].name",
		"webhook: {url: 'https://a.example'}":                          "exactly one of bundled, grpc and webhook",
	} {
		harness.WantRefusal(t, r.createFrom(r.backend.Manifest("a", field)), want)
	}
	harness.WantRefusal(t, r.createFrom(r.backend.Manifest("a.b")), "DNS label")
	r.createFrom(r.backend.Manifest("a", "params: [1, {b: null}]", "timeout: 1.5s", "mode: Audit",
		"includeExempt: true")).OK(t)

	r.apply(`{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: risky},
  spec: {grpc: {address: "127.0.0.1:1", plaintext: true}, roles: [Validator], ` + core("pods") + `}}`)
	r.await("risky", "Ready", "BackendNotReady")
	// Pinned rules are known without the backend. Only a true Ready says that the apiserver has taken them up.
	harness.Eventually(t, func() error {
		return harness.Lacks(fmt.Sprint(r.createFrom(pod("default")).Err()), "risky")
	})
}

func TestATerminatedGatewayKeepsServingBriefly(t *testing.T) {
	r := running(t)
	r.enforce(r.scripted("guard", core("configmaps")))
	send := r.sender()
	// the apiserver now holds a connection
	harness.Check(t, send("", "POST", configMaps, `{"metadata": {"name": "a"}}`))
	r.gateway.Signal(t, syscall.SIGTERM)
	r.gateway.WaitLog(t, "draining")
	harness.Eventually(t, func() error {
		_, err := r.gateway.Get("/readyz")
		return harness.Lacks(fmt.Sprint(err), "shutting down")
	})
	harness.Check(t, send("", "POST", configMaps, `{"metadata": {"name": "a"}}`))
	if code := r.gateway.Wait(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if holder := r.kubectl("get", "lease", r.name, "--namespace", r.name,
		"--output=jsonpath={.spec.holderIdentity}"); holder != "" {
		t.Errorf("%s still holds the Lease", holder)
	}
}
