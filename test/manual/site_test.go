package manual

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
	"github.com/admitgate/admitgate/test/internal/release"
)

const installCommand = `helm install admitgate deploy/helm/admitgate --namespace admitgate --create-namespace \
  --set image.repository=registry.example.com/admitgate,image.tag=v1`

const apiPort = 9091

// site is the reader's cluster: a control plane with controllers, and the chart's Pods as processes. No other Pod runs.
type site struct {
	*release.Release
	dns       *harness.DNS
	node      *release.Node
	forwarder *cluster.PortForwarder
	// replicas are the running ones, by the name of their Pod.
	replicas map[string]*release.Replica

	path, kubectlCache string

	// original holds the objects that no page has made.
	original sets.Set[types.UID]
	// revisions is the length of Helm's history when the release last had its first values.
	revisions int
}

func startSite(t *testing.T) *site {
	c := cluster.Start(t)
	c.Command("kube-controller-manager", "--kubeconfig="+c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--use-service-account-credentials",
		"--controllers=deployment-controller,replicaset-controller,job-controller,garbage-collector-controller,"+
			"namespace-controller,clusterrole-aggregation-controller").Start(t)
	s := &site{
		Release: &release.Release{Cluster: c}, dns: harness.StartDNS(t), forwarder: c.StartPortForwarder(t),
		replicas: map[string]*release.Replica{}, kubectlCache: t.TempDir(), revisions: 1,
		path: strings.Join([]string{installPrograms(t), os.Getenv("KUBEBUILDER_ASSETS"), os.Getenv("PATH")}, ":"),
	}
	newReader(t, s).shell(installCommand, "").OK(t)
	s.Release = release.Attach(t, c, "admitgate")
	s.node = release.NewNode(t, c, s.dns, s.Namespace)
	s.runPods(t)
	s.original = sets.New[types.UID]()
	for _, object := range s.listAll(t) {
		s.original.Insert(object.GetUID())
	}
	return s
}

// installPrograms returns a folder with links to the programs, under the names that a release's archive has.
func installPrograms(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range harness.Programs(t) {
		harness.Check(t, os.Symlink(harness.Binary(t, "cmd/"+name), filepath.Join(dir, name)))
	}
	harness.Check(t, os.Symlink("admitgate", filepath.Join(dir, "kubectl-admitgate")))
	return dir
}

// runPods does for the chart's Pods what a kubelet, kube-proxy and the cluster's DNS would, until each of the chart's
// Deployments has rolled out.
func (s *site) runPods(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() error {
		deployments, err := s.Client.AppsV1().Deployments(s.Namespace).List(t.Context(), metav1.ListOptions{})
		harness.Check(t, err)
		pods, err := s.Client.CoreV1().Pods(s.Namespace).List(t.Context(), metav1.ListOptions{})
		harness.Check(t, err)
		var wanted int32
		for _, d := range deployments.Items {
			wanted += *d.Spec.Replicas
			if d.Status.ObservedGeneration != d.Generation || d.Status.UpdatedReplicas != *d.Spec.Replicas ||
				d.Status.ReadyReplicas != *d.Spec.Replicas {
				err = fmt.Errorf("%s has not rolled out: %+v", d.Name, d.Status)
			}
		}
		for _, pod := range pods.Items {
			if pod.Labels["job-name"] != "" {
				continue
			}
			wanted--
			if pod.DeletionTimestamp != nil {
				s.stopPod(t, &pod)
			} else if pod.Spec.NodeName == "" {
				s.startPod(t, &pod)
			}
		}
		if wanted != 0 {
			return errors.Join(err, errors.New("the Deployments do not have as many Pods as they want"))
		}
		return err
	})
	s.node.Roll(release.Current(t))
}

// startPod reports a Pod as ready, and runs it if it is the gateway's. The node runs the backends.
func (s *site) startPod(t *testing.T, pod *corev1.Pod) {
	if pod.Labels["app.kubernetes.io/component"] == "gateway" {
		replica := s.StartInPod(pod, harness.GatewayOptions{
			Args: []string{"--dns-server", s.dns.Address, "--shutdown-delay", "0s"},
		})
		s.replicas[pod.Name] = replica
		s.forwarder.Route(pod, apiPort, replica.APIAddress)
		s.Route(slices.Collect(maps.Values(s.replicas))...)
	}
	s.forwarder.Run(t, pod)
	_, err := s.Client.CoreV1().Pods(s.Namespace).Patch(t.Context(), pod.Name, types.StrategicMergePatchType,
		[]byte(`{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`), metav1.PatchOptions{}, "status")
	harness.Check(t, err)
}

func (s *site) stopPod(t *testing.T, pod *corev1.Pod) {
	if replica := s.replicas[pod.Name]; replica != nil {
		delete(s.replicas, pod.Name)
		s.Route(slices.Collect(maps.Values(s.replicas))...)
		replica.Stop(t)
	}
	err := s.Client.CoreV1().Pods(s.Namespace).Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(0))
	harness.Check(t, ignoreNotFound(err))
}

// awaitInForce waits until each backend and binding among the manifests is Ready, and each exception is InForce.
func (s *site) awaitInForce(manifests string) error {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		ref, isOurs := map[string]release.Ref{
			"AdmissionBackend":           release.Backend(object.GetName()),
			"AdmissionException":         release.Exception(object.GetName()),
			"NamespacedAdmissionBackend": release.Binding(object.GetNamespace(), object.GetName()),
		}[object.GetKind()]
		if !isOurs {
			continue
		}
		err := retry(func() error {
			condition, err := s.Condition(ref)
			if err == nil && condition.Status != metav1.ConditionTrue {
				return fmt.Errorf("%v is not in force: %+v", ref, condition)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

// helmRevisions returns the length of the release's history.
func (s *site) helmRevisions(t *testing.T) int {
	secrets, err := s.Client.CoreV1().Secrets(s.Namespace).List(t.Context(),
		metav1.ListOptions{LabelSelector: "owner=helm,name=" + s.Name})
	harness.Check(t, err)
	return len(secrets.Items)
}
