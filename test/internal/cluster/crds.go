package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/admitgate/admitgate/internal/harness"
)

// InstallCRDs creates the gateway's CRDs without the chart, and waits until they are served.
func (c *Cluster) InstallCRDs(t harness.T) {
	t.Helper()
	c.Objects.CreateFiles(t, harness.Path(t, "deploy/helm/admitgate/generated/crd.yaml"))
	c.AwaitCRDs(t)
}

// AwaitCRDs waits until discovery lists the resource of each CRD. `kubectl wait` is no substitute: it fails on a CRD
// that has no conditions yet, and can return before discovery has the resource.
func (c *Cluster) AwaitCRDs(t harness.T) {
	t.Helper()
	client := metadata.NewForConfigOrDie(c.Config).Resource(schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	})
	crds, err := client.List(context.Background(), metav1.ListOptions{})
	harness.Check(t, err)
	harness.Eventually(t, func() error {
		c.Objects.mapper.Reset()
		for _, crd := range crds.Items {
			if _, err := c.Objects.mapper.KindsFor(schema.ParseGroupResource(crd.Name).WithVersion("")); err != nil {
				return err
			}
		}
		return nil
	})
}
