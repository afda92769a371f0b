package observe

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

const gatewayUser = "system:serviceaccount:admitgate:admitgate"

// registered starts a gateway that registers itself with the cluster, under an identity of its own.
func registered(t *testing.T, c *cluster.Cluster, options harness.GatewayOptions) *harness.Gateway {
	t.Helper()
	c.Objects.Create(t, `
{apiVersion: v1, kind: Namespace, metadata: {name: admitgate}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: admitgate, namespace: admitgate}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: admitgate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: admitgate, namespace: admitgate}]`).OK(t)
	free, err := net.Listen("tcp", harness.AnyPort)
	harness.Check(t, err)
	harness.Check(t, free.Close())
	address := free.Addr().String()
	options.Args = append(options.Args,
		"--kubeconfig", c.KubeconfigFor(t, "admitgate", "admitgate"), "--listen", address, "--register",
		"--register-url", "https://"+address)
	return harness.StartGateway(t, options)
}

func startAlertmanager(t *testing.T) (*harness.Process, string) {
	return startServer(t, harness.Tool(t, "ALERTMANAGER"), "{route: {receiver: nobody}, receivers: [{name: nobody}]}",
		"--storage.path="+t.TempDir(), "--cluster.listen-address=")
}

// firing returns an Alertmanager's alerts as entries "alert", of their labels and message.
func firing(t *testing.T, url string) *harness.Log {
	t.Helper()
	body, err := get(url + "/api/v2/alerts")
	harness.Check(t, err)
	var alerts []struct{ Labels, Annotations map[string]string }
	harness.Check(t, json.Unmarshal([]byte(body), &alerts))
	log := &harness.Log{}
	for _, alert := range alerts {
		alert.Labels["msg"], alert.Labels["message"] = "alert", alert.Annotations["message"]
		harness.Check(t, json.NewEncoder(log).Encode(alert.Labels))
	}
	return log
}

func pod(namespace, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s}, "+
		"spec: {containers: [{name: app, image: app}], %s}}\n", namespace, name, spec)
}

func TestACriticalFindingMutesNoWarning(t *testing.T) {
	t.Parallel()
	_, url := startServer(t, harness.Tool(t, "ALERTMANAGER"),
		`{route: {receiver: nobody}, receivers: [{name: nobody}], inhibit_rules: [
  {source_matchers: [severity=critical], target_matchers: ['severity=~"warning|info"'], equal: [namespace, alertname]},
  {source_matchers: [severity=warning], target_matchers: [severity=info], equal: [namespace, alertname]}]}`,
		"--storage.path="+t.TempDir(), "--cluster.listen-address=")
	var all []string
	for _, severity := range []string{"Critical", "Warning", "Info"} {
		all = append(all, fmt.Sprintf(`{name: %s, severity: %[1]s, expression: "false", `+
			`matchRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}`, severity))
	}
	g := harness.StartGateway(t, harness.GatewayOptions{
		Backends: harness.StartBundled(t, "cel").Manifest("rules", patient,
			"params: {validations: ["+strings.Join(all, ", ")+"]}"), Args: []string{"--alertmanager-url", url},
	})
	g.Review(t, "/validate", harness.Captured(t, "pod-create"))
	harness.Eventually(t, func() error { return harness.Lacks(firing(t, url).String(), "Critical", "Warning", "Info") })
	unmuted, err := get(url + "/api/v2/alerts?inhibited=false")
	harness.Check(t, err)
	harness.WantText(t, unmuted, `"severity":"critical"`, `"severity":"warning"`, `"severity":"info"`)
}

func TestAuditBehindAnAPIServer(t *testing.T) {
	t.Parallel()
	alertmanager, url := startAlertmanager(t)
	c, plain := cluster.Start(t), startReceiver(t)
	cel, scripted := harness.StartBundled(t, "cel"), harness.StartScripted(t)
	example := strings.ReplaceAll(read(t, "deploy/examples/security-audit.yaml"), "  mode:", "  "+patient+"\n  mode:")
	backends := func(mode string) string {
		return example +
			scripted.Manifest("leases", patient, "mode: Audit", "includeExempt: true",
				"params: {deny: {message: a lease}}",
				"rules: [{apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], "+
					"operations: ['*']}]") +
			scripted.Manifest("evictions", patient, "mode: Audit", "params: {deny: {message: an eviction}}",
				creating("pods/eviction")) +
			cel.Manifest("naming", patient, "mode: "+mode,
				`params: {validations: [{name: prefix, expression: "object.metadata.name.startsWith('team-')",
    message: must start with team-, matchRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps],
    operations: [CREATE]}]}]}`)
	}
	g := registered(t, c, harness.GatewayOptions{
		Backends: backends("Audit"), Args: []string{
			"--alertmanager-url", url, "--alert-url", plain.URL, "--decision-log", "all",
		},
	})
	// Until the registration has reached the apiserver, a request goes by unseen.
	raises := func(t *testing.T, do func(), fields ...string) {
		t.Helper()
		harness.Eventually(t, func() error {
			if do(); len(firing(t, url).Find("alert", fields...)) == 0 {
				return fmt.Errorf("no alert %q in:\n%s", fields, firing(t, url))
			}
			return nil
		})
	}
	as := func(user string, args ...string) func() {
		// With no kubelet these fail, but only after admission.
		return func() { c.Kubectl(t, slices.Concat([]string{"--as", user, "--as-group", "system:masters"}, args)...) }
	}
	c.Objects.Create(t, pod("default", "web", "")+pod("default", "db", "")+pod("kube-system", "dns", "")).OK(t)

	t.Run("exec", func(t *testing.T) {
		execs := [][3]string{
			{"dev", "default", "web"}, {"ops", "default", "web"}, {"dev", "default", "db"},
			{"dev", "kube-system", "dns"},
		}
		for _, e := range execs {
			raises(t, as(e[0], "exec", "-n", e[1], e[2], "--", "sh"), "user", e[0], "namespace", e[1], "name", e[2],
				"alertname", "AdmitgateFindingWarning",
				"backend", "audit-access", "rule", "exec", "severity", "warning", "operation", "CONNECT", "resource",
				"pods/exec", "admitted", "true",
				"message", "exec into container app")
		}
		if got := firing(t, url).Find("alert", "rule", "exec"); len(got) != len(execs) {
			t.Errorf("want %d alerts, got %v", len(execs), got)
		}
		waitFor(t, &plain.Log, "alert", "user", "ops", "name", "web", "rule", "exec", "admitted", "true", "mode",
			"Audit")
	})
	t.Run("the other examples", func(t *testing.T) {
		c.Kubectl(t, "patch", "pod", "web", "--subresource=status", "-p", `{"status":{"phase":"Running"}}`).OK(t)
		raises(t, as("dev", "attach", "web"), "rule", "attach")
		raises(t, as("dev", "port-forward", "web", ":80"), "rule", "port-forward")
		raises(t, as("dev", "create", "clusterrolebinding", "boss", "--clusterrole=cluster-admin", "--user=dev"),
			"rule", "cluster-admin-binding", "severity", "critical", "message", "cluster-admin for User dev")
		raises(t, as("dev", "debug", "db", "--image=tools", "--profile=sysadmin"), "rule", "privileged", "name", "db")
		c.Objects.Create(t, pod("default", "root", `volumes: [{name: a, hostPath: {path: /etc}}],
    initContainers: [{name: init, image: app, securityContext: {privileged: true}}]`)).OK(t)
		raises(t, func() {}, "rule", "privileged", "name", "root", "admitted", "true")
		raises(t, func() {}, "rule", "host-path", "name", "root", "message", "mounts from the node: /etc")
	})
	t.Run("what raises none", func(t *testing.T) {
		c.Objects.Create(t, pod("default", "harmless", "")).OK(t)
		c.Kubectl(t, "create", "rolebinding", "harmless", "--clusterrole=view", "--user=dev").OK(t)
		c.Objects.DryRun().Create(t, pod("default", "dry", "volumes: [{name: a, hostPath: {path: /}}]")).OK(t)
		c.KubectlWith(t,
			`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"web"},"deleteOptions":{"dryRun":["All"]}}`,
			"create", "--raw", "/api/v1/namespaces/default/pods/web/eviction").OK(t)
		g.WaitLog(t, "audit", "name", "dry", "dryRun", "true")
		g.WaitLog(t, "audit", "resource", "pods/eviction", "dryRun", "true")
		g.WaitLog(t, "audit", "resource", "pods", "name", "harmless")
		g.WaitLog(t, "audit", "resource", "rolebindings", "name", "harmless")
		g.WaitLog(t, "decision", "resource", "leases", "user", gatewayUser)

		// Alerts go out in order, so this one comes after any that the above raised.
		c.Objects.Create(t,
			"{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: other, namespace: admitgate}}").OK(t)
		raises(t, func() {}, "backend", "leases", "name", "other", "rule", "denied")
		for _, fields := range [][]string{
			{"user", gatewayUser}, {"name", "harmless"}, {"name", "dry"}, {"backend", "evictions"},
		} {
			if got := firing(t, url).Find("alert", fields...); len(got) > 0 {
				t.Errorf("unwanted: %v", got)
			}
		}
		if failures := g.Metric(t, "admitgate_backend_failures_total", "cause", "error"); failures > 0 {
			t.Errorf("the example's expressions failed %v times", failures)
		}
	})
	t.Run("Explain knows the cluster", func(t *testing.T) {
		const hostPath = "volumes: [{name: a, hostPath: {path: /}}]"
		harness.WantText(t, explain(t, g, "", pod("default", "agent", hostPath)), `"rule":"host-path"`)
		exempt := explain(t, g, "", pod("kube-system", "agent", hostPath))
		if !strings.Contains(exempt, "exempt namespace") || strings.Contains(exempt, "host-path") {
			t.Errorf("in an exempt namespace: %s", exempt)
		}
		harness.WantText(t, curl(t, "", "http://"+g.APIAddress+"/v1/backends"), `"resources":["pods/exec"]`,
			`"dedicated":true`)
	})
	t.Run("from Audit to Warn to Enforce", func(t *testing.T) {
		for _, step := range []struct {
			mode, admitted, says string
		}{
			{"Audit", "true", ""}, {"Warn", "true", "Warning: naming: would deny: "},
			{"Enforce", "false", "denied the request: naming: "},
		} {
			harness.WriteFile(t, g.BackendsFile, backends(step.mode))
			g.WaitMetric(t, 1, "admitgate_backend_info", "backend", "naming", "mode", step.mode)
			name := strings.ToLower(step.mode)
			result := c.Kubectl(t, "create", "configmap", name)
			if fmt.Sprint(result.Code == 0) != step.admitted || !strings.Contains(result.Stderr, step.says) ||
				step.says == "" && result.Stderr != "" {
				t.Errorf("in %s: %+v", step.mode, result)
			}
			raises(t, func() {}, "backend", "naming", "rule", "prefix", "name", name, "mode", step.mode, "admitted",
				step.admitted)
		}
		if series := g.Metric(t, "admitgate_backend_info", "backend", "naming"); series != 1 {
			t.Errorf("the backend is in %v modes", series)
		}
	})
	t.Run("a hung Alertmanager", func(t *testing.T) {
		alertmanager.Freeze(t)
		// More than its queue holds: if a review waited for room, this would never end.
		var findings string
		for i := range 50 {
			findings += fmt.Sprintf(`{name: rule-%d, expression: "false", matchRules: [{apiGroups: [''], `+
				`apiVersions: [v1], resources: [pods], operations: [CREATE]}]},`, i)
		}
		hung := harness.StartGateway(t, harness.GatewayOptions{
			Backends: cel.Manifest("noisy", patient, "mode: Warn", "params: {validations: ["+findings+"]}"),
			Args:     []string{"--alertmanager-url", url, "--decision-log", "none"},
		})
		for range 100 {
			if !hung.Review(t, "/validate", harness.Captured(t, "pod-create")).Allowed {
				t.Fatal("refused")
			}
		}
		if dropped, queued := hung.Metric(t, "admitgate_alerts_total", "result", "dropped"), hung.Metric(t,
			"admitgate_alerts_queued"); dropped == 0 || dropped+queued != 5000 {
			t.Errorf("of 5000 alerts, %v were dropped and %v are queued", dropped, queued)
		}
		hung.Signal(t, syscall.SIGTERM)
		if code := hung.Wait(t); code != 0 {
			t.Errorf("exit code %d", code)
		}
		hung.WaitLog(t, "alerts lost", "exporter", "alertmanager-1")
	})
}
