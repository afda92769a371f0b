package install

import (
	"fmt"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
	charts "github.com/admitgate/admitgate/test/internal/release"
)

func TestACanaryRunsBesideAndUninstallLeavesNothing(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, "--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
	stable := install(t, c, "admitgate", "registration.backendSelector=track!=canary").start()
	c.Command("kube-controller-manager", "--kubeconfig="+c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--controllers=garbage-collector-controller,clusterrole-aggregation-controller").Start(t)

	// The canary writes its own Service, whose address is known only then.
	canary := install(t, c, "canary", "registration.backendSelector=track=canary", "crd.install=false",
		"service.managedBy=gateway",
		"rbac.caBundles[0].kind=ConfigMap", "rbac.caBundles[0].namespace=default", "rbac.caBundles[0].name=ca")
	startCanary := func() {
		canary.start("--listen", harness.AnyPort)
		harness.Eventually(t, func() error { return c.Kubectl(t, "get", "service/canary", "--namespace=canary").Err() })
		canary.gateway.Kill()
		canary.start()
	}
	startCanary()
	canary.kubectl("patch", "service/canary", "--namespace=canary",
		`--patch={"spec": {"selector": {"app.kubernetes.io/component": "other"}}}`)
	harness.Eventually(t, func() error {
		return harness.Lacks(canary.kubectl("get", "service/canary", "--namespace=canary", "--output=yaml"),
			"component: gateway", "instance: canary", "name: https-webhook", "appProtocol: https", "targetPort: 8443",
			"kind: ClusterRole")
	})

	stable.apply(
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
  rules: [{apiGroups: [batch], resources: [jobs], verbs: [get]}],
metadata: {name: jobs, labels: {admitgate.io/aggregate-to-parents: "true"}}}`)
	can := func(args ...string) error {
		return c.Kubectl(t, append([]string{"auth", "can-i", "--as=system:serviceaccount:canary:canary"}, args...)...).
			Err()
	}
	harness.Eventually(t, func() error { return can("get", "jobs") })
	harness.Check(t, can("get", "configmap/ca"))
	for _, right := range []string{
		"get configmap/other", "get secret/other --namespace=canary", "watch pods",
		"delete validatingwebhookconfiguration/admitgate",
		"update validatingwebhookconfiguration/admitgate",
	} {
		if can(strings.Fields(right)...) == nil {
			t.Errorf("the gateway may %s", right)
		}
	}

	trial := strings.Replace(canary.scripted("trial", "warnings: [seen]"), "name: trial",
		"name: trial, labels: {track: canary}", 1)
	stable.enforce(stable.scripted("all", "roles: [Mutator, Validator], warnings: [seen]"), trial)
	harness.WantText(t, stable.try("ConfigMap", "a").Stderr, "all: seen", "trial: seen")
	if calls := canary.backend.Log.Find("call", "name", "a"); len(calls) > 1 {
		t.Errorf("both gateways called the canary's backend: %v", calls)
	}
	harness.WantText(t, stable.kubectl("get", "admissionbackends", "--output=jsonpath={.items[*].status.gateway}"),
		"admitgate canary")

	// Both guard the bindings, but a canary that is down keeps no team from editing them.
	stable.enforce(stable.backend.Manifest("offered", patient, "offeredTo: {namespaceSelector: {}}", core("secrets")))
	binding := charts.Binding("default", "own")
	stable.apply(binding.Manifest("backendName: offered"))
	canary.awaitEntries("validating", failEntry, ignoreEntry)
	canary.gateway.Kill()
	harness.Eventually(t, func() error {
		return c.Objects.Apply(t, binding.Manifest("backendName: offered", "mode: Warn")).Err()
	})

	// A new Service needs an IPAddress, which the canary's unreachable wildcard must not refuse.
	canary.kubectl("delete", "service/canary", "--namespace=canary")
	startCanary()

	// Both fail closed on everything. One gateway still runs, as a Pod does while it terminates; the other has gone.
	for _, r := range []*release{canary, stable} {
		if r == stable {
			r.gateway.Kill()
		}
		c.Helm(t, "uninstall", r.name, "--namespace", r.name).OK(t)
		harness.Eventually(t, func() error {
			left := r.kubectl("get", configurations+",services", "--namespace", r.name,
				"--field-selector=metadata.name="+r.name, "--output=name")
			if left != "" {
				return fmt.Errorf("left behind: %s", left)
			}
			return nil
		})
	}
	harness.Eventually(t, func() error { return stable.try("ConfigMap", "a").Err() })
	harness.WantText(t, stable.kubectl("get", "admissionbackends"), "all", "trial")
	install(t, c, "admitgate").start().await("trial", "Ready", "InForce")
}

func TestFilesAreRegistered(t *testing.T) {
	r := stopped(t)
	r.backend = harness.StartScripted(t)
	address := r.serviceAddress()
	r.kubectl("delete", "lease", r.name, "--namespace", r.name, "--ignore-not-found")
	guard := r.scripted("guard", no+core("configmaps"))
	host, _, _ := strings.Cut(address, ":")
	ca := harness.NewCA(t)
	g := harness.StartGateway(t, harness.GatewayOptions{Backends: guard, NoCertDir: true, Args: []string{
		"--kubeconfig", r.Kubeconfig, "--register", "--register-url", "https://" + address, "--listen", address,
		"--cert-dir", ca.Issue(t, t.TempDir(), host),
	}})
	harness.Eventually(t, func() error { return harness.Lacks(r.try("ConfigMap", "a").Stderr, "guard: refused") })

	harness.WriteFile(t, g.BackendsFile,
		r.scripted("guard", no+core("secrets"), "matchConditions: [{name: c, expression: '('}]"))
	harness.WantText(t, g.WaitLog(t, "reload failed: keeping the last good Backends").Text("cause"),
		"matchConditions[0].expression")
	harness.WantRefusal(t, r.try("ConfigMap", "a"), "guard: refused")

	// Without the rules of a fail-closed backend, a new gateway leaves the registration alone.
	harness.WriteFile(t, g.BackendsFile, guard)
	r.backend.Kill()
	g.Kill()
	r.kubectl("delete", "lease", r.name, "--namespace", r.name)
	g.Restart(t)
	g.WaitLog(t, "Successfully acquired lease")
	harness.Eventually(t, func() error {
		_, err := g.Get("/readyz")
		return harness.Lacks(fmt.Sprint(err), "not known")
	})
	harness.WantRefusal(t, r.try("ConfigMap", "a"), "guard")
	r.awaitEntries("validating", failEntry)
}

func TestWrongFlagsAreRefused(t *testing.T) {
	kubeconfig := "--kubeconfig=" + shared.Get(t).Kubeconfig + " "
	for args, want := range map[string]string{
		"":                        "--backends is required",
		"--backends=a --register": "--register needs a cluster",
		kubeconfig + "--register-url=https://127.0.0.1":           "needs --register",
		kubeconfig + "--register --register-url=http://127.0.0.1": "must be https://",
		kubeconfig + "--backend-selector=a=(":                     "--backend-selector:",
		kubeconfig + "--backend-selector=a --backends=a":          "cannot go with --backends",
		kubeconfig + "--registration-name=A":                      "--registration-name:",
		kubeconfig + "--register --service-port=0":                "--service-port:",
		kubeconfig + "--exempt-namespaces=a.b":                    "--exempt-namespaces:",
	} {
		serve := harness.Command{
			Path: harness.Binary(t, "cmd/admitgate"), Args: strings.Fields("serve " + args),
			Env: []string{"KUBERNETES_SERVICE_HOST="},
		}
		harness.WantRefusal(t, serve.Run(t), want)
	}
}
