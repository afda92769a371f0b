package scan

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/internal/harness"
)

// The reports are stored under the real CRDs of openreports.io, and read as Policy Reporter reads them.
func TestReportsForPolicyReporter(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "open")
	crds := "--filename=" + inModule(t, "github.com/openreports/reports-api@v0.2.1", "config/crd")
	f.kubectl("create", crds)
	f.AwaitCRDs(t)
	f.create(configMap("good", "team: a"), configMap("bad", ""), configMap("worse", ""))
	onlyOpenReports := "--kubeconfig=" + f.proxy(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/apis/wgpolicyk8s.io") {
			http.NotFound(w, r)
			return
		}
		apiserver.ServeHTTP(w, r)
	})
	// write returns each result as "RESULT OBJECT", by its resultID.
	write := func(backend string, code int) map[string]string {
		t.Helper()
		want(t, f.scan(backend, onlyOpenReports, "--write-reports=open", "--report-passes"), code)
		var stored struct {
			Summary map[string]int
			Results []struct {
				Result, Category string
				Resources        []struct{ Name string }
				Properties       map[string]string
			}
		}
		harness.Check(t, json.Unmarshal([]byte(f.kubectl("get", "reports.openreports.io", "open.teams.1", "-o=json")),
			&stored))
		results := map[string]string{}
		for _, r := range stored.Results {
			stored.Summary[r.Result]--
			text := r.Result
			for _, resource := range r.Resources {
				text += " " + resource.Name
			}
			results[r.Properties["resultID"]] = text
			if r.Category != "Cluster policies" || r.Result == "fail" && r.Properties["help"] != "see the wiki" {
				t.Errorf("got %+v", r)
			}
		}
		for result, rest := range stored.Summary {
			if rest != 0 {
				t.Errorf("the summary's %s is off by %d", result, rest)
			}
		}
		return results
	}
	wantTexts := func(results map[string]string, want ...string) {
		t.Helper()
		got := sets.New[string]()
		for _, text := range results {
			got.Insert(text)
		}
		if diff := cmp.Diff(want, sets.List(got)); diff != "" {
			t.Errorf("-want +got:\n%s", diff)
		}
	}
	teams := chartCEL.Manifest("teams", validations(teamed), "help: see the wiki")
	first := write(teams, 0)
	wantTexts(first, "fail bad", "fail worse", "pass good")
	if diff := cmp.Diff(first, write(strings.Replace(teams, "breaks team", "other words", 1), 0)); diff != "" {
		t.Errorf("another message has changed the IDs:\n%s", diff)
	}
	// An incomplete scan keeps the earlier findings, and no earlier pass.
	wantTexts(write(chartCEL.Manifest("teams", "mode: Warn"), 2), "error", "fail bad", "fail worse")

	printed := f.scan(teams, "-o=policyreport", "--report-group=openreports.io", "--report-passes")
	want(t, printed, 1, "apiVersion: openreports.io/v1alpha1", "kind: Report")
	f.KubectlWith(t, printed.Stdout, "create", "--validate=strict").OK(t)
}
