package certs

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
)

// runPod stores a Pod as a kubelet would report it.
func (i *installation) runPod(namespace, account, address string, change ...func(*corev1.Pod)) {
	i.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: account + "-"},
		Spec: corev1.PodSpec{
			ServiceAccountName: account, Containers: []corev1.Container{{Name: "c", Image: "i"}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: address},
	}
	for _, change := range change {
		change(pod)
	}
	pods := i.Client.CoreV1().Pods(namespace)
	made, err := pods.Create(i.t.Context(), pod, metav1.CreateOptions{})
	harness.Check(i.t, err)
	made.Status.Phase, made.Status.PodIP = pod.Status.Phase, pod.Status.PodIP
	_, err = pods.UpdateStatus(i.t.Context(), made, metav1.UpdateOptions{})
	harness.Check(i.t, err)
	// The gateway lists from the apiserver's cache.
	harness.Eventually(i.t, func() error {
		cached, err := pods.Get(i.t.Context(), made.Name, metav1.GetOptions{ResourceVersion: "0"})
		if err == nil && cached.Status.PodIP == "" {
			return errors.New("the cache is behind")
		}
		return err
	})
}

// from returns the gateway as it is called from a source address.
func from(t *testing.T, g *harness.Gateway, address string) *harness.Gateway {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(address)}}
	other := *g
	other.Client = &http.Client{
		Timeout:   harness.Patience,
		Transport: &http.Transport{TLSClientConfig: g.CA.ClientConfig(), DialContext: dialer.DialContext},
	}
	t.Cleanup(other.Client.CloseIdleConnections)
	return &other
}

func TestWhoMayCallTheGateway(t *testing.T) {
	t.Parallel()
	const ordinary, sameAccount, unknown, onHost, exempt, ended, tunnel = "127.1.0.1", "127.1.0.2", "127.1.0.3",
		"127.1.0.4", "127.1.0.5", "127.1.0.6", "127.1.0.7"
	i := newInstallation(t, "callers")
	i.runPod(i.team(), "web", ordinary)
	i.runPod(i.team(), "web", onHost, func(pod *corev1.Pod) { pod.Spec.HostNetwork = true })
	i.runPod(i.team(), "web", ended, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded })
	i.runPod("kube-system", "agent", exempt)
	i.runPod(i.team(), "tunnel", tunnel)
	i.runPod(i.team(), "tunnel", sameAccount)

	// The apiserver calls through a Pod in a namespace that is not exempt. No write may fail.
	i.service.DialFrom(tunnel)
	leader, follower := i.start(), i.start()
	i.route(leader, follower)
	_, toMarker := startPlain(t)
	i.await(i.apply("mark", toMarker), "InForce")
	defer i.keepWriting().Stop()

	review := harness.Captured(t, "pod-create")
	call := func(g *harness.Gateway, address string) error {
		_, err := from(t, g, address).TryReview("/mutate", review)
		return err
	}
	awaitRefusal := func(g *harness.Gateway, address string) {
		t.Helper()
		harness.Eventually(t, func() error {
			return harness.Lacks(fmt.Sprint(call(g, address)), "403", address+" is the address of a Pod")
		})
	}

	harness.Check(t, call(follower, ordinary))
	harness.WantText(t, follower.WaitLog(t, "cannot tell whether a caller is a Pod, so it is answered").Text("cause"),
		"pods")
	i.grant("", "pods", `{apiGroups: [""], resources: [pods], verbs: [list]}`)
	for _, g := range []*harness.Gateway{leader, follower} {
		awaitRefusal(g, ordinary)
		for _, address := range []string{unknown, onHost, exempt, ended, tunnel, sameAccount} {
			if err := call(g, address); err != nil {
				t.Errorf("%s: %v", address, err)
			}
		}
		g.WaitMetric(t, 1, "admitgate_rejected_requests_total", "code", "403")
	}

	// A probe from the Pod is answered, and opens nothing.
	probe := from(t, follower, ordinary).Review(t, "/mutate", []byte(`{"apiVersion": "admission.k8s.io/v1",
		"kind": "AdmissionReview", "request": {"uid": "u", "operation": "CREATE", "dryRun": true,
		"namespace": "callers", "resource": {"group": "coordination.k8s.io", "version": "v1", "resource": "leases"},
		"kind": {"group": "coordination.k8s.io", "version": "v1", "kind": "Lease"},
		"object": {"metadata": {"labels": {"admitgate.io/probe-mutate": "made-up"}}}}}`))
	harness.WantText(t, fmt.Sprint(probe.Warnings), "called-from="+ordinary)
	awaitRefusal(follower, ordinary)

	// An address that was answered is refused once it is a Pod's, and answered once an exempt Pod has it too.
	i.runPod(i.team(), "web", unknown)
	awaitRefusal(follower, unknown)
	i.runPod("kube-system", "agent", unknown)
	harness.Eventually(t, func() error { return call(follower, unknown) })

	i.args = append(i.args, "--refuse-pod-callers=false")
	harness.Check(t, call(i.start(), ordinary))
}
