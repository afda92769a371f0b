package podsecurity

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// rootInUserNamespace breaks the restricted standard up to v1.34. From v1.35 on, a Pod with a user namespace of its
// own may run as root.
const rootInUserNamespace = `{hostUsers: false, containers: [{name: web, image: web, securityContext: {runAsUser: 0,
  allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}}]}`

func TestLatestIsTheVersionOfTheCluster(t *testing.T) {
	const (
		pod        = "{apiVersion: v1, kind: Pod, metadata: {name: NAME}, spec: " + rootInUserNamespace + "}"
		deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {
  selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: ` + rootInUserNamespace + "}}}"
	)
	oldPod, newPod := strings.Replace(pod, "NAME", "old", 1), strings.Replace(pod, "NAME", "new", 1)
	c := cluster.Start(t)
	for _, namespace := range []string{"admitgate", "native", "shop"} {
		c.Objects.CreateNamespaces(t, namespace)
		c.Kubectl(t, "create", "serviceaccount", "default", "--namespace", namespace).OK(t)
	}
	c.Objects.In("shop").Create(t, oldPod).OK(t)
	dryRun := func(namespace, object string) harness.Result {
		return c.Objects.DryRun().In(namespace).Create(t, object)
	}

	// The built-in admission says what is right.
	c.Kubectl(t, "label", "namespace", "native", "pod-security.kubernetes.io/enforce=restricted").OK(t)
	const denial = `violates PodSecurity "restricted:latest": runAsNonRoot != true`
	harness.Eventually(t, func() error { return harness.Lacks(dryRun("native", newPod).Stderr, denial) })

	backend := manifest(harness.StartBundled(t, "pod-security"), "standard", "restricted", "latest")
	backends := harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"), backend)
	admitgate := func(t *testing.T, args ...string) harness.Result {
		return harness.Command{
			Path: harness.Binary(t, "cmd/admitgate"), Stdin: newPod,
			Args: append(args, "--backends", backends, "--namespace=shop"),
		}.Run(t)
	}
	t.Run("check without a cluster has the newest version", func(t *testing.T) {
		admitgate(t, "check", "-").OK(t)
	})
	t.Run("check", func(t *testing.T) {
		harness.WantText(t, admitgate(t, "check", "-", "--kubeconfig", c.Kubeconfig).Stdout, denial)
	})
	t.Run("scan", func(t *testing.T) {
		harness.WantText(t, admitgate(t, "scan", "--kubeconfig", c.Kubeconfig).Stdout, "runAsNonRoot", "Pod/old")
	})
	t.Run("serve", func(t *testing.T) {
		c.InstallCRDs(t)
		c.StartGateway(t, harness.GatewayOptions{NoCertDir: true})
		c.Objects.Create(t, backend).OK(t)
		c.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=80s", "admissionbackend/standard").OK(t)
		harness.WantRefusal(t, dryRun("shop", newPod), "standard: "+denial)
		harness.WantRefusal(t, dryRun("shop", deployment), denial)
	})
}
