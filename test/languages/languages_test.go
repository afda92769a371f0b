package languages

import (
	"encoding/base64"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestBundledBackendsPassTheContract(t *testing.T) {
	for name, params := range map[string]string{
		"env-injector":  `{env: [{name: A, value: b}]}`,
		"replica-limit": `{}`,
		"cel": `{validations: [{name: no-web, expression: "request.?name.orValue('') != 'web'", message: "not web",
			matchRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}]}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			want(t, contract(t, harness.StartBundled(t, name).Address, "--plaintext", "--params", params), 0,
				" 0 failed")
		})
	}
}

func TestScaffoldsPassTheContractOverMutualTLSAndDrain(t *testing.T) {
	inPythonAndNode(t, func(t *testing.T, language string) {
		certs := harness.NewCA(t).Issue(t, t.TempDir())
		ca := certs + "/ca.crt"
		cert, key := "--tls-cert-file="+certs+"/tls.crt", "--tls-key-file="+certs+"/tls.key"
		b := harness.StartBackend(t, scaffold(t, language, cert, key, "--tls-client-ca-file="+ca))
		common := harness.Path(t, templates+"/common")
		secure := []string{
			cert, key, "--tls-ca-file=" + ca, "--tls-server-name=localhost", "--cases", common + "/cases.yaml",
			"--params",
		}

		want(t, contract(t, b.Address, append(secure, common+"/backend.yaml")...), 0, " 0 failed")
		want(t, contract(t, b.Address, append(secure, "{registry: other.example/}", "-o", "junit")...), 1,
			`failures="1"`)
		want(t, contract(t, b.Address, "--plaintext"), 2, "speaks TLS, but plaintext was chosen")
		want(t, contract(t, b.Address, "--tls-ca-file="+ca, "--tls-server-name=localhost"), 2, "TLS")

		b.Signal(t, syscall.SIGTERM)
		if code := b.Wait(t); code != 0 {
			t.Errorf("exit code %d after SIGTERM", code)
		}
	})
}

// pythonPolicy reports the labels that the mutators have given a Pod, and judges the name of a Namespace.
const pythonPolicy = `
from admitgate import Match, allow, invalid, serve, validator

def report_labels(request, pod):
    return allow().with_warning("saw " + ",".join(sorted(pod["metadata"]["labels"])))

def check_name(request, namespace):
    return allow() if request.name.startswith("team-") else invalid({"metadata.name": "must start with team-"})

serve(validator(Match("", "v1", "pods"), report_labels), validator(Match("", "v1", "namespaces"), check_name))
`

func TestOneWritePassesThroughEveryLanguage(t *testing.T) {
	inPython := harness.StartBackend(t, python(t, "test/languages", "-c", pythonPolicy, "--plaintext"))
	inNode := harness.StartBackend(t, scaffold(t, "node", "--plaintext"))
	ca := harness.NewCA(t)
	native := harness.StartBackend(t, harness.Command{
		Path: harness.Binary(t, "test/nativehook"), Args: []string{"--cert-dir", ca.Issue(t, t.TempDir())},
	})
	const (
		patient = "timeout: 20s"
		rules   = `rules: [{apiGroups: [""], apiVersions: [v1], resources: [%s], operations: [CREATE]}]`
	)
	pods := fmt.Sprintf(rules, "pods")
	both := fmt.Sprintf(rules, "pods, namespaces")
	bundle := base64.StdEncoding.EncodeToString(ca.PEM)
	g := harness.StartGateway(t, harness.GatewayOptions{CA: ca, Backends: inPython.Manifest("python", patient, both) +
		inNode.Manifest("node", patient, "params: {registry: registry.example.com/}") +
		harness.StartBundled(t, "cel").Manifest("go", patient,
			`params: {validations: [{name: named, message: is reserved,
  expression: "object.metadata.name != 'reserved'", `+strings.Replace(pods, "rules", "matchRules", 1)+`}]}`) +
		harness.StartScripted(t).Manifest("go-mutator", patient, pods, "order: 1",
			"params: {roles: [Mutator], patch: [{op: add, path: /metadata/labels/go, value: 'yes'}]}") +
		fmt.Sprintf(`---
{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: native},
 spec: {webhook: {url: "https://%s/mutate", caBundle: %s}, roles: [Mutator], %s, %s}}
`, native.Address, bundle, patient, pods)})

	c := shared.Get(t)
	c.Kubectl(t, "create", "serviceaccount", "default") // it may exist
	for kind, path := range map[string]string{"Mutating": "mutate", "Validating": "validate"} {
		c.Objects.Create(t, fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: %sWebhookConfiguration
metadata: {name: languages}
webhooks:
  - {name: all.admitgate.io, clientConfig: {url: "https://%s/%s", caBundle: %s}, %s,
     admissionReviewVersions: [v1], sideEffects: NoneOnDryRun, timeoutSeconds: 30,
     namespaceSelector: {matchExpressions: [
       {key: kubernetes.io/metadata.name, operator: In, values: [default, scratch, team-shop]}]}}
`, kind, g.Address, path, bundle, both)).OK(t)
		t.Cleanup(func() { c.Kubectl(t, "delete", kind+"WebhookConfiguration", "languages").OK(t) })
	}
	create := func(name string, args ...string) harness.Result {
		return c.Kubectl(t, append([]string{"run", name, "--image=registry.example.com/web:1"}, args...)...)
	}
	const warning = "python: saw go,native,run,team"
	harness.Eventually(t, func() error {
		if result := create("probe", "--dry-run=server"); !strings.Contains(result.Stderr, warning) {
			return fmt.Errorf("%+v", result)
		}
		return nil
	})

	want(t, create("web"), 0, warning)
	want(t, c.Kubectl(t, "get", "pod", "web", "-o", "jsonpath={.metadata.labels}"), 0,
		`{"go":"yes","native":"yes","run":"web","team":"unassigned"}`)
	want(t, create("reserved"), 1, "is reserved")
	want(t, c.Kubectl(t, "create", "namespace", "scratch"), 1, "metadata.name: must start with team-")
	c.Objects.CreateNamespaces(t, "team-shop")
}
