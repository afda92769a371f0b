// Package webhooks tests existing admission webhooks behind the gateway.
package webhooks

import (
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

const pods = `rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}]`

func startHook(t *testing.T, ca *harness.CA, label string) *harness.Backend {
	t.Helper()
	return harness.StartBackend(t, harness.Command{
		Path: harness.Binary(t, "test/nativehook"),
		Args: []string{"--cert-dir", ca.Issue(t, t.TempDir()), "--label", label},
	})
}

func clientConfig(ca *harness.CA, address, path string) string {
	return fmt.Sprintf(`{url: "https://%s%s", caBundle: %s}`, address, path, base64.StdEncoding.EncodeToString(ca.PEM))
}

// outcome is what became of a write.
type outcome struct {
	Labels map[string]string
	Spec   corev1.PodSpec
	Code   int32
	Reason metav1.StatusReason
	Why    string
}

// writeAll creates and then updates some Pods, reads each back, and removes it.
func writeAll(t *testing.T, client *kubernetes.Clientset) map[string]outcome {
	t.Helper()
	outcomes := map[string]outcome{}
	for _, write := range []string{
		"default app:1 app:2", "default app:1 app:latest", "default app:latest", "default registry:5000/app",
		"default app:1 app:2 team=a", "lax app:latest app", "lax app:1 app:2 team=a",
	} {
		words := strings.Fields(write)
		api := client.CoreV1().Pods(words[0])
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "p"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: words[1]}}},
		}
		if len(words) > 3 {
			pod.Labels = map[string]string{"team": "a"}
		}
		pod, err := api.Create(t.Context(), pod, metav1.CreateOptions{})
		if err == nil && len(words) > 2 {
			pod.Spec.Containers[0].Image = words[2]
			delete(pod.Labels, "winner")
			_, err = api.Update(t.Context(), pod, metav1.UpdateOptions{})
		}
		var o outcome
		if refusal, ok := err.(apierrors.APIStatus); ok {
			status := refusal.Status()
			_, why, _ := strings.Cut(status.Message, `image "`) // What comes before names the webhook.
			o.Code, o.Reason, o.Why = status.Code, status.Reason, why
		}
		if stored, err := api.Get(t.Context(), "p", metav1.GetOptions{}); err == nil {
			o.Labels, o.Spec = stored.Labels, stored.Spec
			harness.Check(t, api.Delete(t.Context(), "p", metav1.DeleteOptions{}))
		}
		outcomes[write] = o
	}
	return outcomes
}

// documentedSteps returns the scripts of the manual's section on webhooks, with the test's names of configurations.
func documentedSteps(t *testing.T) []string {
	t.Helper()
	page, err := os.ReadFile(harness.Path(t, "docs/migrating.md"))
	harness.Check(t, err)
	_, section, _ := strings.Cut(string(page), "## From webhooks")
	steps := harness.CodeBlocksOf(strings.ReplaceAll(section, " policy --", " z m v --"), "sh")
	if len(steps) != 3 {
		t.Fatalf("the section has the scripts %q, want three", steps)
	}
	return steps
}

// runStep runs a script in a folder, with kubectl and admitgate in its PATH.
func runStep(t *testing.T, c *cluster.Cluster, dir, script string) {
	t.Helper()
	bash := c.Command("bash", "-e", "-o", "pipefail", "-c", script)
	bash.Dir = dir
	bash.Env = append(bash.Env, "PATH="+strings.Join([]string{
		filepath.Dir(harness.Binary(t, "cmd/admitgate")), os.Getenv("KUBEBUILDER_ASSETS"), os.Getenv("PATH"),
	}, ":"))
	bash.Run(t).OK(t)
}

func TestImportedWebhooksDoWhatTheyDidNatively(t *testing.T) {
	t.Parallel()
	c, ca := cluster.Start(t), harness.NewCA(t)
	c.Objects.CreateNamespaces(t, "lax")
	c.Objects.CreateNamespaces(t, "admitgate")
	c.InstallCRDs(t)
	bare := writeAll(t, c.Client)

	// The last to set "winner" is listed first, and another selects on what it sets.
	last, first, picky := startHook(t, ca, "winner=last"), startHook(t, ca, "winner=first"), startHook(t, ca,
		"picked=yes")
	configuration := func(kind, name string, webhooks ...string) string {
		return fmt.Sprintf("---\n{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, "+
			"metadata: {name: %s}, webhooks: [%s]}\n", kind, name, strings.Join(webhooks, ", "))
	}
	webhook := func(name string, b *harness.Backend, path, version, more string) string {
		return fmt.Sprintf("{name: %s.example.com, clientConfig: %s, admissionReviewVersions: [%s], "+
			"sideEffects: None, timeoutSeconds: 25, %s, %s}",
			name, clientConfig(ca, b.Address, path), version, pods, more)
	}
	native := configuration("Mutating", "z", webhook("a", last, "/mutate", "v1", "reinvocationPolicy: IfNeeded")) +
		configuration("Mutating", "m", webhook("z", first, "/mutate", "v1beta1", "failurePolicy: Ignore"),
			webhook("picky", picky, "/mutate", "v1", "objectSelector: {matchLabels: {team: a, winner: first}}")) +
		configuration("Validating", "v", webhook("tags", first, "/validate", "v1",
			"namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, "+
				"values: [lax]}]}"))
	await := func(want map[string]outcome) {
		t.Helper()
		harness.Eventually(t, func() error {
			if diff := cmp.Diff(want, writeAll(t, c.Client)); diff != "" {
				return fmt.Errorf("-want +got:\n%s", diff)
			}
			return nil
		})
	}
	c.Objects.Create(t, native).OK(t)
	var natively map[string]outcome
	harness.Eventually(t, func() error {
		natively = writeAll(t, c.Client)
		if natively["default app:1 app:2"].Labels["winner"] != "last" ||
			natively["default app:1 app:2 team=a"].Labels["picked"] != "yes" ||
			natively["default app:1 app:latest"].Code != 403 || natively["default app:latest"].Why == "" ||
			natively["lax app:latest app"].Code != 0 {
			return fmt.Errorf("the native webhooks give %+v", natively)
		}
		return nil
	})
	natively = writeAll(t, c.Client)
	exported := c.Kubectl(t, "get", "mutatingwebhookconfigurations,validatingwebhookconfigurations",
		"--output=yaml").OK(t)
	c.Objects.Delete(t, native).OK(t)
	await(bare)

	listener, err := net.Listen("tcp", "127.0.0.2:0")
	harness.Check(t, err)
	address := listener.Addr().String()
	harness.Check(t, listener.Close())
	g := harness.StartGateway(t, harness.GatewayOptions{NoCertDir: true, Args: []string{
		"--kubeconfig", c.Kubeconfig, "--listen", address, "--register", "--register-url", "https://" + address,
	}})
	apply := func(flags ...string) {
		t.Helper()
		backends := harness.Command{Path: harness.Binary(t, "cmd/admitgate"), Args: append([]string{"import"},
			flags...), Stdin: exported}.Run(t).OK(t)
		c.KubectlWith(t, backends, "apply").OK(t)
		c.KubectlWith(t, backends, "wait", "--for=condition=Ready", "--timeout=80s").OK(t)
	}

	apply("--mode", "Warn")
	harness.Eventually(t, func() error {
		if result := c.Kubectl(t, "run", "p", "--image=app", "--dry-run=server"); result.Code != 0 ||
			!strings.Contains(result.Stderr, "needs a tag") {
			return fmt.Errorf("a trial gives %+v, want a warning", result)
		}
		return nil
	})
	await(bare)
	apply("--shared")
	await(natively)
	apply()
	await(natively)

	// The manual's three steps: a trial, the switch, and the way back.
	c.Kubectl(t, "delete", "admissionbackends", "--all").OK(t)
	c.Objects.Create(t, native).OK(t)
	steps, dir := documentedSteps(t), t.TempDir()
	for i, want := range []struct{ backends, configurations int }{{4, 3}, {4, 0}, {0, 3}} {
		runStep(t, c, dir, steps[i])
		backends := strings.Fields(c.Kubectl(t, "get", "admissionbackends", "--output=name").OK(t))
		configurations := strings.Fields(c.Kubectl(t, "get",
			"mutatingwebhookconfigurations,validatingwebhookconfigurations", "z", "m", "v",
			"--ignore-not-found", "--output=name").OK(t))
		if len(backends) != want.backends || len(configurations) != want.configurations {
			t.Fatalf("after step %d: got %q and %q, want %+v", i+1, backends, configurations, want)
		}
		await(natively)
	}

	// With the gateway down, a selector still spares what it spared natively.
	c.Objects.Delete(t, native).OK(t)
	await(bare)
	exported = native[strings.LastIndex(native, "---"):]
	apply()
	g.Kill()
	harness.Eventually(t, func() error {
		if got := writeAll(t, c.Client); got["lax app:latest app"].Code != 0 || got["default app:1 app:2"].Code != 500 {
			return fmt.Errorf("with the gateway down: got %+v", got)
		}
		return nil
	})
}

func TestAWebhookIsReachedByItsService(t *testing.T) {
	t.Parallel()
	ca, dns := harness.NewCA(t), harness.StartDNS(t)
	hook := harness.StartBackend(t, harness.Command{Path: harness.Binary(t, "test/nativehook"), Args: []string{
		"--cert-dir", ca.Issue(t, t.TempDir(), "hook.policy.svc"), "--label", "by=service",
	}})
	_, port, err := net.SplitHostPort(hook.Address)
	harness.Check(t, err)
	var backends string
	for _, name := range []string{"hook", "other"} {
		dns.Set(name+".policy.svc", hook)
		backends += fmt.Sprintf(`---
{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: %s},
  spec: {timeout: 20s, dedicated: true, roles: [Mutator], %s,
 webhook: {service: {namespace: policy, name: %[1]s, port: %[3]s, path: /mutate}, caBundle: %s}}}
`, name, pods, port, base64.StdEncoding.EncodeToString(ca.PEM))
	}
	g := harness.StartGateway(t, harness.GatewayOptions{
		Backends: backends, Args: []string{"--dns-server", dns.Address},
	})
	harness.Eventually(t, func() error {
		return harness.Lacks(string(g.Review(t, "/mutate/hook?timeout=30s", harness.Captured(t, "pod-create")).Patch),
			`"service"`)
	})
	harness.Eventually(t, func() error {
		return harness.Lacks(g.Review(t, "/mutate/other?timeout=30s",
			harness.Captured(t, "pod-create")).Result.String(), "the certificate of other.policy.svc", "not trusted")
	})
}

func TestAWrongWebhookIsExplained(t *testing.T) {
	t.Parallel()
	ca := harness.NewCA(t)
	hook, gone, plain := startHook(t, ca, "a=b"), startHook(t, ca, "a=b"), harness.StartScripted(t)
	gone.Kill()
	cases := map[string][2]string{
		"gone":      {clientConfig(ca, gone.Address, "/validate"), "nothing listens at " + gone.Address},
		"plaintext": {clientConfig(ca, plain.Address, "/validate"), plain.Address + " does not speak TLS"},
		"stranger": {
			clientConfig(harness.NewCA(t), hook.Address, "/validate"),
			"the certificate of " + hook.Address + " is not trusted",
		},
		"path": {clientConfig(ca, hook.Address, "/none"), "HTTP status 404"},
	}
	var backends string
	for name, c := range cases {
		backends += fmt.Sprintf("---\n{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: %s}, "+
			"spec: {webhook: %s, timeout: 20s, dedicated: true, roles: [Validator], %s}}\n", name, c[0], pods)
	}
	g := harness.StartGateway(t, harness.GatewayOptions{Backends: backends})
	for name, c := range cases {
		response := g.Review(t, "/validate/"+name+"?timeout=30s", harness.Captured(t, "pod-create"))
		if response.Allowed || !strings.Contains(response.Result.Message, c[1]) {
			t.Errorf("%s: got %v, want %q", name, response.Result, c[1])
		}
		harness.Eventually(t, func() error { return harness.Lacks(g.Log.String(), c[1]) })
	}
}

func TestImportSaysWhatItLeftOut(t *testing.T) {
	t.Parallel()
	result := harness.Command{Path: harness.Binary(t, "cmd/admitgate"), Args: []string{"import"}, Stdin: `
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: c}, webhooks: [
 {name: a.b.c, clientConfig: {url: "https://a"}, admissionReviewVersions: [v1], ` + pods + `},
 {name: d.e.f, clientConfig: {url: "https://a"}, admissionReviewVersions: [v2], ` + pods + `}]}`}.Run(t)
	if result.Code != 1 || strings.Count(result.Stdout, "kind: AdmissionBackend") != 1 ||
		!strings.Contains(result.Stderr, "d.e.f\n  - NOT IMPORTED") {
		t.Errorf("got %+v", result)
	}
}
