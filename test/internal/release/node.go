package release

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// Node does for the backends in one namespace what a kubelet, kube-proxy and the cluster's DNS would. It runs each
// container as a process, on the arguments and the Secrets that its Deployment gives it.
type Node struct {
	t         testing.TB
	cluster   *cluster.Cluster
	dns       *harness.DNS
	namespace string
	// pods are the running ones, by the name of their Deployment.
	pods map[string][]*Pod
	// services holds the relays of each Service, by its name. A headless Service has one for each Pod.
	services map[string][]*harness.Relay
}

// Pod is the processes of one replica, in the order of its containers.
type Pod struct {
	Containers []*harness.Backend
	template   corev1.PodTemplateSpec
}

// NewNode returns a node that runs nothing yet. A gateway finds its Services with --dns-server.
func NewNode(t testing.TB, c *cluster.Cluster, dns *harness.DNS, namespace string) *Node {
	return &Node{
		t: t, cluster: c, dns: dns, namespace: namespace,
		pods: map[string][]*Pod{}, services: map[string][]*harness.Relay{},
	}
}

// Pods returns those of a Deployment.
func (n *Node) Pods(deployment string) []*Pod {
	return n.pods[deployment]
}

// Roll brings the Services and the backends' Pods up to date, with the programs of a version. As in a rollout, a Pod
// stops only once its successor is ready, and the successor waits for its Secrets.
func (n *Node) Roll(v Version) {
	n.t.Helper()
	n.route()
	list, err := n.cluster.Client.AppsV1().Deployments(n.namespace).List(context.Background(),
		metav1.ListOptions{LabelSelector: "app.kubernetes.io/component!=gateway"})
	harness.Check(n.t, err)
	replaced := maps.Clone(n.pods)
	n.pods = map[string][]*Pod{}
	for _, d := range list.Items {
		if old := replaced[d.Name]; old != nil && equality.Semantic.DeepEqual(old[0].template, d.Spec.Template) {
			n.pods[d.Name] = old
			delete(replaced, d.Name)
			continue
		}
		for range *d.Spec.Replicas {
			n.pods[d.Name] = append(n.pods[d.Name], n.start(&d, v))
		}
	}
	n.route()
	for _, pod := range slices.Concat(slices.Collect(maps.Values(replaced))...) {
		for _, container := range pod.Containers {
			container.Signal(n.t, syscall.SIGTERM)
			container.Wait(n.t)
		}
	}
}

func (n *Node) start(d *appsv1.Deployment, v Version) *Pod {
	n.t.Helper()
	pod := &Pod{template: d.Spec.Template}
	volumes := map[string]string{}
	for _, volume := range pod.template.Spec.Volumes {
		if volume.Secret != nil {
			volumes[volume.Name] = AwaitMount(n.t, n.cluster, n.namespace, volume.Secret.SecretName)
		}
	}
	for _, container := range pod.template.Spec.Containers {
		args := slices.Clone(container.Args)
		for _, mount := range container.VolumeMounts {
			for i := range args {
				args[i] = strings.Replace(args[i], "="+mount.MountPath, "="+volumes[mount.Name], 1)
			}
		}
		// A kubeconfig stands in for the token of the ServiceAccount, with which a backend makes its look-ups.
		if spec := pod.template.Spec; spec.AutomountServiceAccountToken != nil && *spec.AutomountServiceAccountToken {
			args = append(args, "--kubeconfig="+n.cluster.KubeconfigFor(n.t, n.namespace, spec.ServiceAccountName))
		}
		program := filepath.Join(filepath.Dir(v.Backend), container.Command[0])
		pod.Containers = append(pod.Containers, harness.StartBackend(n.t, harness.Command{Path: program, Args: args}))
	}
	return pod
}

// AwaitMount returns a folder that follows a Secret, once that has a certificate.
func AwaitMount(t testing.TB, c *cluster.Cluster, namespace, name string) string {
	t.Helper()
	dir := c.MountSecret(t, namespace, name, 0)
	harness.Eventually(t, func() error {
		for _, key := range []string{"tls.crt", "tls.key", "ca.crt"} {
			if _, err := os.Stat(filepath.Join(dir, key)); err != nil {
				return fmt.Errorf("the Secret %s: %w", name, err)
			}
		}
		return nil
	})
	return dir
}

// route points each Service at the containers that it selects, and closes the connections of one that has gone.
func (n *Node) route() {
	n.t.Helper()
	list, err := n.cluster.Client.CoreV1().Services(n.namespace).List(context.Background(),
		metav1.ListOptions{LabelSelector: "app.kubernetes.io/component notin (gateway, metrics)"})
	harness.Check(n.t, err)
	gone := maps.Clone(n.services)
	for _, service := range list.Items {
		delete(gone, service.Name)
		n.routeService(&service)
	}
	for name, relays := range gone {
		n.dns.Set(name + "." + n.namespace + ".svc")
		for _, relay := range relays {
			relay.Reset()
		}
		delete(n.services, name)
	}
}

func (n *Node) routeService(service *corev1.Service) {
	n.t.Helper()
	port := service.Spec.Ports[0]
	targets := n.endpoints(service.Spec.Selector, port.TargetPort.StrVal)
	relays := n.services[service.Name]
	listen := func(ip string) {
		relays = append(relays, harness.StartRelay(n.t, fmt.Sprintf("%s:%d", ip, port.Port)))
	}
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		// A Pod takes over the address of the one that it replaces, so that no test has to wait for DNS.
		for len(relays) < len(targets) {
			listen(fmt.Sprintf("127.97.%d.%d", rand.IntN(256), 1+rand.IntN(254)))
		}
		for i, target := range targets {
			relays[i].Route(target)
		}
	} else {
		if relays == nil {
			listen(service.Spec.ClusterIP)
		}
		relays[0].Route(targets...)
	}
	n.services[service.Name] = relays
	var addresses []*harness.Backend
	for _, relay := range relays {
		addresses = append(addresses, &harness.Backend{Address: relay.Address})
	}
	n.dns.Set(service.Name+"."+n.namespace+".svc", addresses...)
}

// endpoints returns the addresses of the containers that have a named port, in the selected Pods.
func (n *Node) endpoints(selector map[string]string, portName string) (addresses []string) {
	for _, pod := range slices.Concat(slices.Collect(maps.Values(n.pods))...) {
		if !labels.SelectorFromSet(selector).Matches(labels.Set(pod.template.Labels)) {
			continue
		}
		for i, container := range pod.template.Spec.Containers {
			if container.Ports[0].Name == portName {
				addresses = append(addresses, pod.Containers[i].Address)
			}
		}
	}
	return addresses
}
