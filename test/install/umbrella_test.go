package install

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	charts "github.com/admitgate/admitgate/test/internal/release"
)

// umbrella returns a chart that has the backend chart in a folder under each alias.
func umbrella(t *testing.T, backendChart string, aliases ...string) string {
	dir := t.TempDir()
	harness.Check(t, os.CopyFS(filepath.Join(dir, "charts/backend"), os.DirFS(backendChart)))
	chart, values := "apiVersion: v2\nname: umbrella\nversion: 1.0.0\ndependencies:\n", ""
	for _, alias := range aliases {
		chart += "  - {name: backend, version: '*', alias: " + alias + "}\n"
		values += alias + ": {image: {repository: example.com/a, tag: v1}, backendTLS: {enabled: false}}\n"
	}
	harness.WriteFile(t, filepath.Join(dir, "Chart.yaml"), chart)
	harness.WriteFile(t, filepath.Join(dir, "values.yaml"), values)
	return dir
}

func TestTwoAliasesOfTheBackendChartHaveDistinctNames(t *testing.T) {
	rendered := shared.Get(t).Helm(t, "template", "team", umbrella(t, harness.Path(t, "deploy/helm/backend"),
		"images", "labels", "quota", "owners"), "--namespace=team", "--set=quota.nameOverride=q",
		"--set=owners.fullnameOverride=own,images.backendTLS.mode=selfManaged,labels.mesh.provider=linkerd")
	objects := byKindAndName(t, rendered.OK(t))
	for _, name := range []string{"team-images", "team-labels", "team-q", "own"} {
		harness.WantText(t, objects["Deployment/"+name], `"matchLabels":{"app.kubernetes.io/instance":"`+name+`"`)
		harness.WantText(t, objects["AdmissionBackend/"+name], `"address":"`+name)
	}
}

// The last chart gave an alias the release's name. A new name would replace the AdmissionBackend with one that enforces
// nothing until its Pods run.
func TestAnUpgradeDoesNotRenameAnAlias(t *testing.T) {
	r := stopped(t)
	helm := func(backendChart, values string) harness.Result {
		return r.Helm(t, "upgrade", "--install", "team", umbrella(t, backendChart, "images"), "--namespace=umbrella",
			"--create-namespace", withoutOpenAPI, "--set", values)
	}
	helm(charts.Last(t).Chart+"/../backend", "").OK(t)
	current := harness.Path(t, "deploy/helm/backend")
	harness.WantRefusal(t, helm(current, ""), "set fullnameOverride=team")
	helm(current, "images.fullnameOverride=team").OK(t)
	names := r.kubectl("get", "deployments", "--namespace=umbrella", "--output=name")
	if strings.Count(names, "\n") != 1 {
		t.Errorf("got %s", names)
	}
}
