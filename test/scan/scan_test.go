package scan

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestWhatIsNotJudgedIsNeverClean(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "gaps")
	f.create(configMap("a", "team: a"), configMap("b", "team: b"))
	good := chartCEL.Manifest("good", validations(teamed))
	want(t, f.scan(good), 0, "good Enforce 2 0 0 0")

	scripted := harness.StartScripted(t)
	gone := harness.StartScripted(t)
	gone.Kill()
	configMaps := "rules: [" + rule("/v1/configmaps") + "]"
	failing := "params: {only: b, error: {code: INTERNAL, message: its own words}, " + configMaps + "}"
	for name, c := range map[string]struct{ backend, says string }{
		"fails closed":   {scripted.Manifest("bad", patient, failing), "bad: configmaps gaps/b: error"},
		"fails open":     {scripted.Manifest("bad", patient, failing, "failurePolicy: Ignore"), "its own words"},
		"fails in Audit": {scripted.Manifest("bad", patient, failing, "mode: Audit"), "bad Audit 1 0 0 1"},
		"hangs": {
			scripted.Manifest("bad", "timeout: 2s", "mode: Warn", "params: {hang: true, "+configMaps+"}"),
			"bad: configmaps gaps/a and 1 more: timeout",
		},
		"is down":         {gone.Manifest("bad"), "bad: nothing listens"},
		"is down in Warn": {gone.Manifest("bad", "mode: Warn"), "bad: nothing listens"},
		"is down, pinned": {
			gone.Manifest("bad", "mode: Warn", "roles: [Validator]", configMaps), "bad: nothing listens",
		},
		"refuses params": {chartCEL.Manifest("bad", "mode: Warn"), "params.validations"},
		"condition fails": {
			chartCEL.Manifest("bad", validations(teamed), "mode: Warn",
				"matchConditions: [{name: c, expression: object.absent == 1}]"), "no such key: absent",
		},
		"condition is void": {
			chartCEL.Manifest("bad", validations(teamed), "mode: Warn",
				"matchConditions: [{name: c, expression: '('}]"), "matchConditions[0]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			want(t, f.scan(good+c.backend), 2, "good Enforce 2 0 0 0", "Not judged:", "the scan is incomplete", c.says)
		})
	}
	t.Run("a mutator is not needed", func(t *testing.T) {
		want(t, f.scan(good+gone.Manifest("mutator", "roles: [Mutator]")), 0)
	})
	t.Run("a backend of other namespaces is not needed", func(t *testing.T) {
		of := func(namespace string) string {
			return good + gone.Manifest("bad",
				"namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "+namespace+"}}")
		}
		want(t, f.scan(of("other")), 0, "bad judged nothing")
		want(t, f.scan(of("gaps")), 2, "bad: nothing listens")
		want(t, f.scan(gone.Manifest("bad"), "--exempt-namespaces=gaps"), 0, "bad judged nothing")
		want(t, f.scan(gone.Manifest("bad", "mode: Warn", "includeExempt: true"), "--exempt-namespaces=gaps"), 2,
			"bad: nothing listens")
	})
	t.Run("a name does not resolve", func(t *testing.T) {
		// Go asks no DNS server for a name with so long a label.
		unnamed := strings.Replace(gone.Manifest("bad"), gone.Address, strings.Repeat("a", 64)+".invalid:9000", 1)
		want(t, f.scan(unnamed), 2, "does not resolve", "kubectl port-forward", "--use bad=127.0.0.1:PORT")
	})
	t.Run("a report does not quote", func(t *testing.T) {
		result := f.scan(scripted.Manifest("bad", patient, failing), "-o=policyreport")
		want(t, result, 2, "result: error")
		wantAbsent(t, result.Stdout+result.Stderr, "its own words")
	})
	t.Run("forbidden", func(t *testing.T) {
		f.kubectl("create", "serviceaccount", "nobody")
		kubeconfig := "--kubeconfig=" + f.KubeconfigFor(t, f.namespace, "nobody")
		want(t, f.scan(good, kubeconfig), 2, "good: configmaps: cannot list: configmaps is forbidden")
		want(t, f.scan(good, kubeconfig, "--skip-resources=configmaps"), 0, "configmaps were left out",
			"good judged nothing")
	})
	t.Run("cut short", func(t *testing.T) {
		kubeconfig := f.proxy(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
			reply := httptest.NewRecorder()
			apiserver.ServeHTTP(reply, r)
			if strings.HasSuffix(r.URL.Path, "/configmaps") {
				reply.Body.Truncate(strings.LastIndex(reply.Body.String(), `,{"metadata"`))
			}
			relay(w, reply)
		})
		want(t, f.scan(good, "--kubeconfig", kubeconfig), 2, "configmaps: cannot list")
	})
	for says, args := range map[string][]string{
		`namespaces "gasp" not found`:     {"--namespace=gasp"},
		"scan needs a cluster":            {"--kubeconfig="},
		"--output must be":                {"-o=yaml"},
		"--concurrency must be":           {"--concurrency=0"},
		"cannot go with --backends":       {"--backend-selector=a=b"},
		"--write-reports: must not":       {"--write-reports=a.b"},
		"holds no Backend that validates": {"--backends=" + t.TempDir()},
	} {
		want(t, f.scan(good, args...), 2, says)
	}
}

// It is not parallel, since it breaks discovery for all.
func TestAGroupThatCannotBeDiscovered(t *testing.T) {
	f := newFixture(t, "discovery")
	f.create("{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example.com}, spec: " +
		"{group: down.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, " +
		"service: {namespace: discovery, name: absent}}}")
	down := chartCEL.Manifest("down", validations(validation("any", rule("down.example.com/*/*"), "true")))
	harness.Eventually(t, func() error {
		return harness.Lacks(f.scan(down).Stderr, "down: down.example.com/v1: cannot discover")
	})
	want(t, f.scan(chartCEL.Manifest("other", validations(teamed))), 0)
	want(t, f.scan(down, "--skip-resources=*.down.example.com"), 0)
	f.kubectl("delete", "apiservice", "v1.down.example.com")
	harness.Eventually(t, func() error { return f.scan(down).Err() })
}

func TestItJudgesWhatTheApiserverWouldSend(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "scope")
	f.kubectl("label", "namespace", "scope", "test=scope")
	f.create(configMap("plain", "test: scope"), configMap("spared", "test: scope, spare: x"), configMap("other", ""),
		"{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: lock, labels: {test: scope}}}",
		"{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 9, "+
			"scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}")
	f.Objects.In("kube-system").Create(t, configMap("system", "test: scope")).OK(t)
	selected := "objectSelector: {matchLabels: {test: scope}}"
	never := func(name, rule string, fields ...string) string {
		return chartCEL.Manifest(name, append(fields, validations(validation("never", rule, "false")))...)
	}

	t.Run("selectors, conditions and exemptions", func(t *testing.T) {
		backends := never("a", rule("/v1/configmaps"), selected,
			"matchConditions: [{name: c, expression: '!has(object.metadata.labels.spare)'}]") +
			never("b", rule("/v1/configmaps"), selected, "mode: Warn", "includeExempt: true") +
			never("c", rule("/v1/namespaces"), "namespaceSelector: {matchLabels: {test: scope}}") +
			never("d", rule("/v1/configmaps"), "namespaceSelector: {matchLabels: {test: none}}")
		wantResults(t, f.scan(backends, "-o=json", "--namespace="), 1, "a never ConfigMap/plain denied",
			"b never ConfigMap/system denied", "b never ConfigMap/plain denied", "b never ConfigMap/spared denied",
			"c never Namespace/scope denied")
		wantResults(t, f.scan(backends, "-o=json", "--namespace=", "--gateway-namespace=scope", "--exempt-namespaces="),
			1, "a never ConfigMap/system denied",
			"b never ConfigMap/system denied", "b never ConfigMap/plain denied", "b never ConfigMap/spared denied")
	})
	t.Run("a wildcard", func(t *testing.T) {
		wantResults(t, f.scan(never("any", rule("*/*/*"), selected)+never("named",
			rule("coordination.k8s.io/v1/leases")), "-o=json"), 1,
			"any never ConfigMap/plain denied", "any never ConfigMap/spared denied", "named never Lease/lock denied")
	})
	t.Run("versions", func(t *testing.T) {
		in := func(version string) string {
			return validation(version, rule("autoscaling/"+version+"/horizontalpodautoscalers"),
				"object.apiVersion != 'autoscaling/"+version+"'")
		}
		all := validation("all", rule("autoscaling/*/horizontalpodautoscalers"), "false")
		wantResults(t, f.scan(chartCEL.Manifest("hpa", validations(all, in("v1"), in("v2"))), "-o=json"), 1,
			"hpa all HorizontalPodAutoscaler/web denied", "hpa v1 HorizontalPodAutoscaler/web denied",
			"hpa v2 HorizontalPodAutoscaler/web denied")
	})
	t.Run("operations", func(t *testing.T) {
		on := func(operation string) string {
			return validation(strings.ToLower(operation), rule("/v1/configmaps", operation),
				"object.metadata.name != 'other'")
		}
		frozen := validation("frozen", rule("/v1/configmaps", "UPDATE"), "object == oldObject && request.dryRun")
		r := wantResults(t,
			f.scan(chartCEL.Manifest("ops", validations(on("CREATE"), on("UPDATE"), on("DELETE"), frozen)), "-o=json"),
			1,
			"ops create ConfigMap/other denied", "ops update ConfigMap/other denied")
		if b := r.Backends[0]; b.Allowed != 2 || b.Denied != 1 {
			t.Errorf("got %+v", b)
		}
	})
}

func TestSecretsAreReadOnlyForAGrant(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "vault")
	const value = "hunter2hunter2"
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	f.kubectl("create", "secret", "generic", "created", "--from-literal=password="+value)
	f.kubectl("create", "secret", "generic", "empty", "--type=example.com/odd")
	f.KubectlWith(t, "{apiVersion: v1, kind: Secret, metadata: {name: applied, namespace: vault}, stringData: {token: "+
		value+"}}", "apply", "--server-side").OK(t)
	var mu sync.Mutex
	var fetched strings.Builder
	kubeconfig := f.proxy(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		reply := httptest.NewRecorder()
		apiserver.ServeHTTP(reply, r)
		mu.Lock()
		fetched.Write(reply.Body.Bytes())
		mu.Unlock()
		relay(w, reply)
	})
	seen := func() string {
		mu.Lock()
		defer mu.Unlock()
		return fetched.String()
	}
	secrets := rule("/v1/secrets")
	shape := chartCEL.Manifest("shape", validations(
		validation("opaque", secrets, "object.type == 'Opaque'"),
		validation("password", secrets, "!has(object.data) || !('password' in object.data)"),
		validation("token", secrets, "!has(object.data) || !('token' in object.data)")))
	byShape := []string{
		"shape opaque Secret/empty denied", "shape password Secret/created denied", "shape token Secret/applied denied",
	}
	wantResults(t, f.scan(shape, "-o=json", "--kubeconfig", kubeconfig), 1, byShape...)
	wantAbsent(t, seen(), value, encoded)

	// With a grant for one, the other gives the same results, and a third still gets no value.
	weak := fmt.Sprintf(`{name: weak, matchRules: [%s], `+
		`expression: "!has(object.data) || !('password' in object.data)", messageExpression: object.data.password}`,
		secrets)
	granted := chartCEL.Manifest("values", validations(weak), "include: [SecretData]")
	echo := harness.StartScripted(t)
	result := f.scan(shape+granted+echo.Manifest("echo", patient, "params: {echo: true, rules: ["+secrets+"]}"),
		"-o=json", "--kubeconfig", kubeconfig, "--concurrency=1")
	wantResults(t, result, 1, append(byShape, "values withheld Secret/created denied")...)
	harness.WantText(t, seen(), encoded)
	wantAbsent(t, result.Stdout+result.Stderr, value, encoded)
	harness.WantText(t, string(echo.Echoed(t).GetObject()), `"token":""`)

	f.kubectl("patch", "secret", "created", "--type=merge", "--patch", `{"metadata":{"managedFields":[{}]}}`)
	want(t, f.scan(shape), 2, "shape: secrets vault/created", "do not name its keys")
}

func TestUseKeepsTheChecksOfTLS(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "forwarded")
	f.create(pod("debug", "debug:latest"))
	ca := harness.NewCA(t)
	dir := ca.Issue(t, t.TempDir(), "policy.team.svc")
	hook := harness.StartBackend(t, harness.Command{
		Path: harness.Binary(t, "test/nativehook"), Args: []string{"--cert-dir", dir},
	})
	grpc := harness.StartBackend(t, harness.Command{
		Path: harness.Binary(t, "cmd/admitgate-backend"),
		Args: []string{"cel", "--tls-cert-file", dir + "/tls.crt", "--tls-key-file", dir + "/tls.key"},
	})
	backends := func(service string) string {
		return fmt.Sprintf(`
apiVersion: admitgate.io/v1
kind: AdmissionBackend
metadata: {name: hook}
spec:
  webhook: {service: {namespace: team, name: %[1]s, path: /validate}, caBundle: %[2]s}
  timeout: 20s
  roles: [Validator]
  rules: [%[3]s]
---
apiVersion: admitgate.io/v1
kind: AdmissionBackend
metadata: {name: grpc}
spec:
  grpc: {address: "%[1]s.team.svc:9000", tls: {caBundle: %[2]s}}
  timeout: 20s
  params: {validations: [%[4]s]}
`, service, base64.StdEncoding.EncodeToString(ca.PEM), rule("/v1/pods"), noLatest)
	}
	args := []string{"-o=json", "--use=hook=" + hook.Address, "--use=grpc=" + grpc.Address}
	wantResults(t, f.scan(backends("policy"), args...), 1, "grpc no-latest Pod/debug denied",
		"hook denied Pod/debug denied")
	r := wantResults(t, f.scan(backends("other"), args...), 2)
	if len(r.Gaps) != 2 {
		t.Fatalf("got %+v", r.Gaps)
	}
	for _, gap := range r.Gaps {
		harness.WantText(t, gap.Message, "is not trusted")
	}
}
