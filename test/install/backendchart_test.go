package install

import (
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

const backendImage = "image.repository=example.com/a,image.tag=v1"

// upgradeBackend installs or upgrades the release "policy" of the backend chart.
func (r *release) upgradeBackend(namespace, values string, flags ...string) harness.Result {
	r.t.Helper()
	return r.Helm(r.t, append([]string{
		"upgrade", "--install", "policy", harness.Path(r.t, "deploy/helm/backend"), "--namespace", namespace,
		"--reset-then-reuse-values", withoutOpenAPI, "--set", backendImage + "," + values,
	}, flags...)...)
}

func TestTheBackendChartKeepsAModeThatAStoredBackendUses(t *testing.T) {
	r := stopped(t)
	r.upgradeBackend("moving", "backendTLS.mode=plaintext,backendTLS.alsoServe=selfManaged", "--create-namespace").OK(t)
	// Only the chart's own policy-tls-check uses mutual TLS, and this upgrade deletes it.
	r.upgradeBackend("moving", "backendTLS.alsoServe=", "--dry-run=server").OK(t)
	const issued = `grpc: {address: "policy-pods.moving.svc:9443", tls: {issueTo: {namespace: moving, name: a}}}`
	r.store("moved", "admitgate", issued, "")
	harness.WantRefusal(t, r.upgradeBackend("moving", "backendTLS.alsoServe="),
		"in the mode selfManaged: moved. ", "backendTLS.alsoServe=selfManaged")

	r.upgradeBackend("moving", "backendTLS.mode=selfManaged,backendTLS.alsoServe=plaintext").OK(t)
	r.store("of-another-namespace", "admitgate", `grpc: {address: "policy.other.svc:9000", plaintext: true}`, "")
	r.store("beside-the-gateway", "admitgate", `grpc: {address: "policy:9000", plaintext: true}`, "")
	r.store("broken-already", "admitgate", `grpc: {address: "policy.moving.svc:9000"}`, "")
	r.upgradeBackend("moving", "backendTLS.alsoServe=", "--dry-run=server").OK(t)

	r.store("second", "admitgate", `grpc: {address: "policy.moving.svc.cluster.local:9000", plaintext: true}`, "")
	r.store("held", "admitgate", issued, `"grpc": {"address": "policy.moving.svc:9000", "plaintext": true}`)
	for _, values := range []string{"backendTLS.alsoServe=", "backendTLS.alsoServe=files,backend.create=false"} {
		harness.WantRefusal(t, r.upgradeBackend("moving", values),
			"in the mode plaintext: held, second. ", "backendTLS.alsoServe=plaintext")
	}
}

func TestATeamWithRightsInOneNamespaceCanUpgradeItsBackend(t *testing.T) {
	r := stopped(t)
	r.Objects.CreateNamespaces(t, "own")
	r.kubectl("create", "rolebinding", "team", "--namespace=own", "--clusterrole=cluster-admin", "--user=team")
	const asTeam = "--kube-as-user=team"
	r.upgradeBackend("own", "backend.create=false,backendTLS.mode=files", asTeam).OK(t)
	r.upgradeBackend("own", "backendTLS.alsoServe=selfManaged", asTeam).OK(t)
	r.upgradeBackend("own", "backendTLS.mode=selfManaged,backendTLS.alsoServe=files", asTeam).OK(t)

	const offer = `grpc: {address: "policy.{namespace}.svc:9000"}, offeredTo: {namespaceSelector: {}}, `
	r.store("offer", "admitgate", offer+core("configmaps"), "")
	harness.WantRefusal(t, r.upgradeBackend("own", "backendTLS.alsoServe="), "in the mode files: offer. ")
	harness.WantRefusal(t, r.upgradeBackend("own", "backendTLS.alsoServe=", asTeam),
		"forbidden", "backendTLS.checkBackends=false")
	r.upgradeBackend("own", "backendTLS.alsoServe=,backendTLS.checkBackends=false", asTeam).OK(t)
}

func TestABackendReleaseCanBelongToACanary(t *testing.T) {
	objects := byKindAndName(t, shared.Get(t).Helm(t, "template", "policy", harness.Path(t, "deploy/helm/backend"),
		"--namespace=policy", "--set", backendImage+",gateway.release=canary,backend.labels.track=canary").OK(t))
	for name, want := range map[string]string{
		"AdmissionBackend/policy":       `"app.kubernetes.io/name":"admitgate-backend","track":"canary"`,
		"RoleBinding/policy-issued-tls": `"kind":"ServiceAccount","name":"canary"`,
		"Deployment/policy":             "--tls-client-name=canary.admitgate.svc",
		"NetworkPolicy/policy":          `"app.kubernetes.io/instance":"canary"`,
	} {
		harness.WantText(t, objects[name], want)
	}
}
