// Package subresources tests include: [Parent] and the replica-limit backend behind a real kube-apiserver.
package subresources

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
	"github.com/admitgate/admitgate/test/internal/release"
)

const (
	annotation = "admitgate.io/max-replicas"
	// patient is the timeout of a backend that should answer, even on a busy machine.
	patient = "timeout: 20s"
	// scaler may write the scale subresources, and read nothing.
	scaler = "scaler"
)

var (
	deployments = kind{
		"Deployment", schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"},
	}
	statefulSets = kind{
		"StatefulSet", schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"},
	}
	pools = kind{"Pool", schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "pools"}}
)

var shared release.Shared

func TestMain(m *testing.M) {
	os.Exit(shared.Run(m))
}

type kind struct {
	name     string
	resource schema.GroupVersionResource
}

// world is a control plane with the objects of testdata/cluster.yaml.
type world struct {
	*cluster.Cluster
	admin, scaler *dynamic.DynamicClient
}

func newWorld(t testing.TB, c *cluster.Cluster) *world {
	t.Helper()
	w := &world{Cluster: c}
	w.Objects.CreateFiles(t, "testdata/cluster.yaml")
	w.AwaitCRDs(t)
	config := rest.CopyConfig(w.Config)
	config.QPS = -1
	w.admin = dynamic.NewForConfigOrDie(config)
	config.Impersonate.UserName = scaler
	w.scaler = dynamic.NewForConfigOrDie(config)
	return w
}

// serve starts a gateway that registers replica-limit and more Backends, and waits until the apiserver calls it.
func (w *world) serve(t testing.TB, more string) *harness.Gateway {
	t.Helper()
	limit := harness.StartBundled(t, "replica-limit")
	g := w.StartGateway(t, harness.GatewayOptions{
		Args: []string{"--namespace", "kube-system"},
		Backends: more + limit.Manifest("limit", patient) + limit.Manifest("limit-pools", patient,
			"rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [pools, pools/scale], "+
				"operations: [CREATE, UPDATE]}]"),
	})
	harness.Eventually(t, func() error {
		return refusal(w.create(t.Context(), deployments, "probe", "0", metav1.DryRunAll), "exceed the limit")
	})
	return g
}

// create makes a workload of one replica, whose label "case" is its name.
func (w *world) create(ctx context.Context, k kind, name, limit string, dryRun ...string) error {
	object := &unstructured.Unstructured{}
	err := object.UnmarshalJSON(fmt.Appendf(nil,
		`{"apiVersion":%q,"kind":%q,"metadata":{"name":%q,"labels":{"case":%[3]q},"annotations":{%q:%q}},
		"spec":{"replicas":1,"selector":{"matchLabels":{"app":"a"}},
		"template":{"metadata":{"labels":{"app":"a"}},"spec":{"containers":[{"name":"app","image":"app"}]}}}}`,
		k.resource.GroupVersion(), k.name, name, annotation, limit))
	if err == nil {
		_, err = w.admin.Resource(k.resource).Namespace("default").Create(ctx, object,
			metav1.CreateOptions{DryRun: dryRun})
	}
	return err
}

func (w *world) patch(ctx context.Context, k kind, name, patch string) (*unstructured.Unstructured, error) {
	return w.admin.Resource(k.resource).Namespace("default").Patch(ctx, name, types.MergePatchType, []byte(patch),
		metav1.PatchOptions{})
}

func limitPatch(limit any) string {
	return fmt.Sprintf(`{"metadata":{"annotations":{%q:"%v"}}}`, annotation, limit)
}

func replicasPatch(replicas int) string {
	return fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas)
}

func (w *world) scale(ctx context.Context, k kind, name string, replicas int, dryRun ...string) error {
	_, err := w.scaler.Resource(k.resource).Namespace("default").
		Patch(ctx, name, types.MergePatchType, []byte(replicasPatch(replicas)), metav1.PatchOptions{DryRun: dryRun},
			"scale")
	return err
}

// refusal returns nil if err says text, or if text is empty and there is no error.
func refusal(err error, text string) error {
	switch {
	case text == "":
		return err
	case err == nil || !strings.Contains(err.Error(), text):
		return errors.Join(fmt.Errorf("want the refusal %q", text), err)
	}
	return nil
}
