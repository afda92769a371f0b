package install

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// theirCRDs are the files that hold the CRDs of other projects, by Go module.
var theirCRDs = map[string][]string{
	"istio.io/api@v1.32.0":                         {"kubernetes/customresourcedefinitions.gen.yaml"},
	"github.com/cert-manager/cert-manager@v1.21.3": {"deploy/crds/cert-manager.io_certificates.yaml"},
	"github.com/prometheus-operator/prometheus-operator@v0.85.0": {
		"example/prometheus-operator-crd/monitoring.coreos.com_servicemonitors.yaml",
		"example/prometheus-operator-crd/monitoring.coreos.com_prometheusrules.yaml",
	},
}

func TestTheChartRendersWhatOtherProjectsAccept(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t)
	for module, files := range theirCRDs {
		var downloaded struct{ Dir string }
		harness.Check(t,
			json.Unmarshal([]byte(harness.Command{
				Path: "go", Args: []string{"mod", "download", "-json", module}, Dir: t.TempDir(),
			}.Run(t).OK(t)), &downloaded))
		for _, file := range files {
			c.Objects.CreateFiles(t, filepath.Join(downloaded.Dir, file))
		}
	}
	// Linkerd's Go module is not served everywhere. This is a file with what `linkerd install --crds` prints.
	linkerd := os.Getenv("LINKERD_CRDS")
	if linkerd != "" {
		c.Objects.CreateFiles(t, linkerd)
	}
	c.AwaitCRDs(t)
	c.Objects.CreateNamespaces(t, "rendered")
	create := func(manifest string) harness.Result {
		return c.Objects.DryRun().Create(t, manifest)
	}
	var all string
	for values := range variants {
		var manifest string
		for _, object := range render(t, values) {
			if linkerd != "" || !strings.Contains(object, `"apiVersion":"policy.linkerd.io/`) {
				manifest += object
			}
		}
		all += create(manifest).OK(t)
		if strings.Contains(manifest, `"attempts"`) {
			harness.WantRefusal(t, create(strings.Replace(manifest, `"attempts"`, `"tries"`, 1)), "unknown field")
		}
	}
	kinds := []string{"PeerAuthentication", "VirtualService", "Certificate", "ServiceMonitor", "PrometheusRule"}
	if linkerd != "" {
		kinds = append(kinds, "Server")
		harness.WantText(t, all, `"apiVersion":"policy.linkerd.io/v1alpha1","kind":"AuthorizationPolicy"`)
	}
	for _, kind := range kinds {
		harness.WantText(t, all, `"kind":"`+kind+`","metadata"`)
	}
	harness.WantText(t, all, `"apiVersion":"security.istio.io/v1","kind":"AuthorizationPolicy"`)
}
