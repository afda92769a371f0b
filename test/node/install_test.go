//go:build release

package node

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

const registryDenial = "must come from registry.example.com/"

// policies use both default backends. They fail closed, so a call that fails refuses the write. Emulation needs a
// longer timeout than the default.
const policies = `
apiVersion: admitgate.io/v1
kind: AdmissionBackend
metadata: {name: registry}
spec:
  bundled: cel
  timeout: 10s
  params:
    validations:
      - name: registry
        matchRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
        expression: object.spec.containers.all(c, c.image.startsWith('registry.example.com/'))
        message: ` + registryDenial + `
---
apiVersion: admitgate.io/v1
kind: AdmissionBackend
metadata: {name: pod-security}
spec:
  bundled: pod-security
  timeout: 10s
  params: {level: baseline, version: v1.34}
`

func TestTheReleaseRunsOnANode(t *testing.T) {
	folder := release.CopyFolder(t)
	n := startNode(t, folder)
	n.Helm(t, "install", "admitgate", folder.File("admitgate-VERSION.tgz"), "--namespace=admitgate",
		"--create-namespace", "--set=image.repository="+repository, "--set=gateway.captureBytes=1Mi").OK(t)
	n.awaitRollouts(t)
	n.KubectlWith(t, policies, "apply").OK(t)
	n.await(t, "the Backends are Ready", "wait", "admissionbackends", "--all", "--for=condition=Ready")

	t.Run("a bad Pod is refused", n.testBadPods)
	t.Run("status and capture reach every replica", func(t *testing.T) { n.testCommands(t, folder) })
	t.Run("no container has restarted", n.testNoRestarts)
	t.Run("a rolling restart fails no write", n.testRollingRestart)
	t.Run("an ordinary Pod can call neither the gateway nor a backend", n.testOrdinaryPod)
	t.Run("a backend from the backend chart decides", func(t *testing.T) { n.testBackendChart(t, folder) })
	t.Run("no new container has restarted", n.testNoRestarts)
}

func (n node) awaitRollouts(t *testing.T) {
	t.Helper()
	n.await(t, "the Deployments have rolled out", "rollout", "status", "deployment", "--namespace=admitgate")
}

func (n node) testBadPods(t *testing.T) {
	harness.WantRefusal(t, n.Kubectl(t, "run", "foreign", "--image=example.org/web:1"), registryDenial)
	harness.WantRefusal(t, n.Kubectl(t, "run", "root", "--image="+callerImage, "--privileged"),
		"pod-security", "privileged")
}

// testNoRestarts checks that no container of the chart has exited or failed its liveness probe.
func (n node) testNoRestarts(t *testing.T) {
	pods, err := n.Client.CoreV1().Pods("admitgate").List(t.Context(), metav1.ListOptions{})
	harness.Check(t, err)
	for _, pod := range pods.Items {
		for _, container := range pod.Status.ContainerStatuses {
			if container.RestartCount > 0 {
				t.Errorf("%s has restarted: %v", pod.Name, container.LastTerminationState.Terminated)
			}
		}
	}
}

// The node enforces no NetworkPolicy, so these refusals are the programs' own.
func (n node) testOrdinaryPod(t *testing.T) {
	const gateway = "https://admitgate.admitgate.svc/validate"
	const backend = "https://admitgate-cel-pods.admitgate.svc:9443/"
	n.Kubectl(t, "run", "caller", "--image="+callerImage, "--restart=Never",
		"--env=BODY="+string(harness.Captured(t, "pod-create")), "--", gateway, backend).OK(t)
	n.await(t, "the ordinary Pod runs", "wait", "pod/caller", "--for=condition=Ready")

	// The gateway answers until the kubelet has reported the Pod's address.
	n.retry(t, "the ordinary Pod is refused", func() error {
		answers := n.Kubectl(t, "logs", "caller").Stdout
		if strings.Contains(answers, backend+" answers") {
			t.Fatalf("the backend has answered a client without a certificate:\n%s", answers)
		}
		return harness.Lacks(answers, gateway+" answers 403", "tls: certificate required")
	})
	n.testBadPods(t)
}
