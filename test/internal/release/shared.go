package release

import (
	"context"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// Shared is a control plane with the chart, for all the tests of a package. A registration covers a whole cluster, so
// they take turns: none may call t.Parallel. TestMain must call its Run.
type Shared struct {
	cluster.Shared
	installed sync.Once
}

// Get returns the release "admitgate", with no replica. At the end of the test it deletes all that the test and its
// replicas have stored of admitgate's, so that no test depends on another.
func (s *Shared) Get(t testing.TB) *Release {
	t.Helper()
	r := newRelease(t, s.Shared.Get(t), "admitgate")
	s.installed.Do(func() { r.Upgrade(Chart(t)) })
	r.serve()
	t.Cleanup(func() { Reset(t, r.Cluster, r.Namespace) })
	return r
}

// Reset deletes all webhook configurations, Backends, bindings and exceptions, and the Leases in a release's namespace.
// The release's replicas must have ended.
func Reset(t testing.TB, c *cluster.Cluster, namespace string) {
	t.Helper()
	ctx := context.Background()
	deleteAll := func(resource schema.GroupVersionResource, namespace string) {
		t.Helper()
		all := c.Dynamic.Resource(resource).Namespace(namespace)
		harness.Check(t, all.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	registration := schema.GroupVersion{Group: "admissionregistration.k8s.io", Version: "v1"}
	deleteAll(registration.WithResource("mutatingwebhookconfigurations"), "")
	deleteAll(registration.WithResource("validatingwebhookconfigurations"), "")
	deleteAll(schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}, namespace)
	deleteAll(Backend("").resource(), "")
	deleteAll(Exception("").resource(), "")
	bindings, err := c.Dynamic.Resource(Binding("", "").resource()).List(ctx, metav1.ListOptions{})
	harness.Check(t, err)
	for _, binding := range bindings.Items {
		deleteAll(Binding("", "").resource(), binding.GetNamespace())
	}
	// The apiserver calls a deleted entry for a moment longer.
	harness.Eventually(t, func() error {
		return c.Objects.DryRun().Create(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: after-reset}}").Err()
	})
}
