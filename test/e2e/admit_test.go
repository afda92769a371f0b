package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/admitgate/admitgate/internal/harness"
)

const injectEnv = `params: {env: [{name: MT_ENABLED, value: "on"}]}`

// celRule is the params of a cel backend with one rule for Deployments.
func celRule(expression, message string) string {
	return fmt.Sprintf(`params:
  validations:
    - name: rule
      matchRules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}]
      expression: %q
      message: %q`, expression, message)
}

func TestDeploymentIsStoredWithInjectedEnv(t *testing.T) {
	t.Parallel()
	backends := harness.StartBundled(t, "env-injector").Manifest("inject-env", patient, injectEnv) +
		harness.StartBundled(t, "cel").Manifest("sees-it", patient,
			celRule("size(object.spec.template.spec.containers[0].env) == 2", "not mutated"))
	c, g := behindAPIServer(t, harness.GatewayOptions{Backends: backends}, "v1", "inject")

	c.Kubectl(t, "-n", "inject", "apply", "-f", "testdata/deployment.yaml").OK(t)
	got := c.Kubectl(t, "-n", "inject", "get", "deployment", "web", "-o",
		"jsonpath={.spec.template.spec.containers[0].env}").OK(t)
	if want := `[{"name":"OWN","value":"kept"},{"name":"MT_ENABLED","value":"on"}]`; got != want {
		t.Errorf("stored %s, want %s", got, want)
	}
	g.WaitMetric(t, 1, "admitgate_backend_calls_total", "backend", "inject-env", "phase", "mutate", "outcome",
		"patched")
	g.WaitMetric(t, 1, "admitgate_backend_calls_total", "backend", "sees-it", "phase", "validate", "outcome", "allowed")
	c.Kubectl(t, "-n", "inject", "delete", "deployment", "web").OK(t)
}

// The apiserver sends each < as six bytes, and an update holds two objects.
func TestConfigMapOfOneMiBIsUpdated(t *testing.T) {
	t.Parallel()
	b := harness.StartScripted(t)
	backends := b.Manifest("mark", patient,
		`params: {id: mark, patch: [{op: add, path: /metadata/labels, value: {seen: "yes"}}]}`, only("big")) +
		b.Manifest("judge", patient, "params: {id: judge}")
	c, _ := behindAPIServer(t, harness.GatewayOptions{Backends: backends}, "v1", "big")

	// --raw, because kubectl's own escapes would pass the apiserver's limit.
	manifest := func(value string) string {
		return `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"big","labels":{"case":"big"}},"data":{"k":"` +
			value + `"}}`
	}
	const path = "/api/v1/namespaces/big/configmaps"
	full := strings.Repeat("<", 1<<20-len("k"))
	c.KubectlWith(t, manifest("x"+full[1:]), "create", "--raw", path).OK(t)
	c.KubectlWith(t, manifest(full), "replace", "--raw", path+"/big").OK(t)

	var stored corev1.ConfigMap
	harness.Check(t, json.Unmarshal([]byte(c.Kubectl(t, "get", "--raw", path+"/big").OK(t)), &stored))
	if stored.Data["k"] != full || stored.Labels["seen"] != "yes" {
		t.Errorf("stored %d bytes starting %.5q, with labels %v", len(stored.Data["k"]), stored.Data["k"],
			stored.Labels)
	}
	b.WaitLog(t, "call", "id", "judge", "operation", "UPDATE")
}

func TestDirtyWarningsReachKubectl(t *testing.T) {
	t.Parallel()
	b, long := harness.StartScripted(t), strings.Repeat("é", 3000)
	backends := b.Manifest("dirty", patient, only("dirty"), `params: {warnings: ["one\ntwo\tthree\e[31mfour"]}`) +
		b.Manifest("a-long", patient, only("long"), "params: {warnings: [first"+long+", second"+long+"]}") +
		b.Manifest("b-many", patient, only("long"), "params: {warnings: ["+numbered(40, long[:400])+"]}") +
		b.Manifest("c-short", patient, only("long"), "params: {warnings: [still heard]}")
	c, _ := behindAPIServer(t, harness.GatewayOptions{Backends: backends}, "v1", "warnings")

	dirty := c.KubectlWith(t, configMap("warnings", "dirty"), "create")
	dirty.OK(t)
	harness.WantText(t, dirty.Stderr, "Warning: dirty: one", "two", "three", "four")
	if strings.ContainsAny(strings.TrimSpace(dirty.Stderr), "\n\t\x1b") {
		t.Errorf("control characters reached the terminal: %q", dirty.Stderr)
	}
	oversized := c.KubectlWith(t, configMap("warnings", "long"), "create")
	oversized.OK(t)
	harness.WantText(t, oversized.Stderr, "a-long: firsté", "b-many: 0é", "c-short: still heard")
}

func numbered(n int, text string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprint(i, text)
	}
	return strings.Join(items, ", ")
}

func TestDirtyAnnotationsReachTheAuditLog(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("k", 100)
	backends := harness.StartScripted(t).Manifest("notes", patient, `params: {annotations: {
  plain: value-1, "example.com/slash": value-2, "a space": value-3, "a/space": value-4, "ends-": value-5, "é": value-6,
  `+long+`a: value-7, `+long+`b: value-8}}`)
	c, _ := behindAPIServer(t, harness.GatewayOptions{Backends: backends}, "v1", "annotations")

	c.Objects.Create(t, configMap("annotations", "annotated")).OK(t)
	event := auditEvent(t, "annotations", "annotated")
	harness.WantText(t, event, `"validate.admitgate.io/notes`)
	for i := 1; i <= 8; i++ {
		harness.WantText(t, event, fmt.Sprintf(`"value-%d"`, i))
	}
}

// auditEvent waits for the audit log's line about an object, and returns it.
func auditEvent(t *testing.T, namespace, name string) (event string) {
	t.Helper()
	harness.Eventually(t, func() error {
		for event = range strings.Lines(string(shared.Get(t).AuditLog(t))) {
			if strings.Contains(event, fmt.Sprintf(`"namespace":%q,"name":%q`, namespace, name)) &&
				strings.HasSuffix(event, "\n") {
				return nil
			}
		}
		return fmt.Errorf("no audit event for %s/%s", namespace, name)
	})
	return event
}

func TestNamespaceLabelsComeFromTheCluster(t *testing.T) {
	t.Parallel()
	c, b := shared.Get(t), harness.StartScripted(t)
	c.Kubectl(t, "-n", "default", "create", "serviceaccount", "namespace-reader").OK(t)
	c.Kubectl(t, "create", "clusterrole", "namespace-reader", "--verb=get,list,watch", "--resource=namespaces").OK(t)
	c.Kubectl(t, "create", "clusterrolebinding", "namespace-reader", "--clusterrole=namespace-reader",
		"--serviceaccount=default:namespace-reader").OK(t)
	behindAPIServer(t, harness.GatewayOptions{
		Args: []string{"--kubeconfig", c.KubeconfigFor(t, "default", "namespace-reader")},
		Backends: b.Manifest("frozen", patient, only("selected"), "namespaceSelector: {matchLabels: {frozen: hard}}",
			"params: {deny: {message: no changes}}") +
			b.Manifest("asks", patient, "params: {id: asks, echo: true, include: [Namespace]}") +
			b.Manifest("plain", patient, "params: {id: plain, echo: true}"),
	}, "v1", "labels-old", "labels-new")
	write := func(namespace string) harness.Result {
		return c.Objects.DryRun().Create(t, configMap(namespace, "selected"))
	}

	write("labels-old").OK(t)
	c.Kubectl(t, "label", "namespace", "labels-old", "frozen=hard").OK(t)
	harness.Eventually(t, func() error { return harness.Lacks(write("labels-old").Stderr, "frozen: no changes") })

	// No polling: the first write to a new namespace must be judged by its labels.
	both := "{apiVersion: v1, kind: Namespace, metadata: {name: labels-new, labels: {frozen: hard}}}\n---\n" +
		configMap("labels-new", "selected")
	harness.WantRefusal(t, c.KubectlWith(t, "---\n"+both, "create"), "frozen: no changes")

	var namespace corev1.Namespace
	harness.Check(t, json.Unmarshal(b.Echoed(t, "id", "asks", "namespace", "labels-new", "name",
		"selected").GetNamespaceObject(), &namespace))
	if namespace.APIVersion != "v1" || namespace.Kind != "Namespace" || namespace.Name != "labels-new" ||
		namespace.Labels["frozen"] != "hard" {
		t.Errorf("the included Namespace is %v", namespace)
	}
	if got := b.Echoed(t, "id", "plain", "name", "selected").GetNamespaceObject(); len(got) > 0 {
		t.Errorf("a backend that did not ask got %s", got)
	}
}
