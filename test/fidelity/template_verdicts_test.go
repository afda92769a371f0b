package fidelity

import (
	"fmt"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestAWorkloadGetsTheVerdictOfItsPods(t *testing.T) {
	cel := harness.StartBundled(t, "cel")
	injector := harness.StartScripted(t).Manifest("inject", patient, "rules: "+podCreation, `params:
  patch: [{op: add, path: /spec/containers/0, value: {name: proxy, image: proxy, resources: {limits: {cpu: 1}}}}]`)
	const limitRange = "---\n{apiVersion: v1, kind: LimitRange, metadata: {name: a}, " +
		"spec: {limits: [{type: Container, max: {cpu: 1}}]}}\n"
	deployment := workload("Deployment", "web", oneContainer)
	for name, c := range map[string]struct {
		expression, backends, manifests string
		exit                            int
	}{
		"name": {expression: "object.metadata.name.startsWith('web-')", manifests: deployment},
		"host ports": {
			expression: "object.spec.containers.all(c, c.ports.all(p, !has(p.hostPort)))", exit: 1,
			manifests: workload("DaemonSet", "a", "hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]"),
		},
		"defaults of a sidecar": {
			expression: "object.spec.containers[0].resources.requests.cpu == '1' && " +
				"object.spec.containers[0].imagePullPolicy == 'Always'",
			backends: injector, manifests: deployment,
		},
		"tolerations of a DaemonSet": {
			expression: "object.spec.tolerations.exists(t, t.key == 'node.kubernetes.io/disk-pressure')",
			manifests:  workload("DaemonSet", "a", oneContainer),
		},
		"claim with the name of a volume": {
			expression: "!object.spec.volumes.exists(v, has(v.hostPath))",
			manifests: workload("StatefulSet", "a", "volumes: [{name: data, hostPath: {path: /}}], "+oneContainer) +
				"  volumeClaimTemplates: [{metadata: {name: data}}]\n",
		},
		"LimitRange": {expression: hasCPULimit, manifests: deployment + limitRange},
	} {
		t.Run(name, func(t *testing.T) {
			backends := rule(cel, "pods", c.expression, "podTemplates: Enforce") + c.backends
			wantExit(t, check(t, backends, c.manifests), c.exit)
		})
	}
}

func TestAGatewayFollowsLimitRangesOnceItMayReadThem(t *testing.T) {
	c := shared.Get(t)
	c.Objects.Create(t, `
{apiVersion: v1, kind: Namespace, metadata: {name: rights}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: gateway, namespace: rights}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: a, namespace: rights},
 spec: {limits: [{type: Container, max: {cpu: 1}}]}}`).OK(t)
	grant := func(resource string) {
		c.Kubectl(t, "create", "clusterrole", resource, "--verb=get,list,watch", "--resource="+resource).OK(t)
		c.Kubectl(t, "create", "clusterrolebinding", resource, "--clusterrole="+resource,
			"--serviceaccount=rights:gateway").OK(t)
	}
	grant("namespaces")
	g := startGateway(t, c, c.KubeconfigFor(t, "rights", "gateway"),
		rule(harness.StartBundled(t, "cel"), "pods", hasCPULimit, "podTemplates: Enforce"),
		"request.?namespace.orValue('') == 'rights' && request.kind.kind == 'Deployment'")
	await := func(want string) {
		t.Helper()
		harness.Eventually(t, func() error {
			result := c.KubectlWith(t, workload("Deployment", "web", oneContainer), "create", "--dry-run=server",
				"-n", "rights")
			return harness.Lacks(result.Stdout+result.Stderr, want)
		})
	}
	const denied = `failed the validation "rule"`
	await(denied)
	harness.Eventually(t, func() error { return harness.Lacks(fmt.Sprint(g.Log), "limitranges is forbidden") })
	grant("limitranges")
	await("created")
	c.Kubectl(t, "delete", "limitrange", "a", "-n", "rights").OK(t)
	await(denied)
}
