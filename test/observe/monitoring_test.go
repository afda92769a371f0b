package observe

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/admitgate/admitgate/internal/harness"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(harness.Path(t, path))
	harness.Check(t, err)
	return string(text)
}

// matches returns the distinct texts of an expression's first group, in order.
func matches(expression, text string) (found []string) {
	for _, match := range regexp.MustCompile(expression).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestTheAlertRules(t *testing.T) {
	t.Parallel()
	harness.Command{
		Path: harness.Tool(t, "PROMTOOL"), Args: []string{
			"test", "rules", harness.Path(t, "deploy/monitoring/rules_test.yaml"),
		},
	}.Run(t).OK(t)
	for _, alert := range matches(`- alert: (\w+)`, read(t, "deploy/monitoring/rules.yaml")) {
		harness.WantText(t, read(t, "deploy/monitoring/rules_test.yaml"), `"`+alert+`"`)
		harness.WantText(t, read(t, "docs/troubleshooting.md"), "`"+alert+"`")
	}
}

// TestEveryMetricIsDocumented fails for a metric that is declared in a form which hack/metricsdoc does not know.
// It reads the source, because a gateway shows a metric only once it has a series.
func TestEveryMetricIsDocumented(t *testing.T) {
	var source strings.Builder
	harness.Check(t, fs.WalkDir(os.DirFS(harness.Path(t, ".")), "gateway",
		func(path string, _ fs.DirEntry, err error) error {
			if filepath.Ext(path) == ".go" && !strings.HasSuffix(path, "_test.go") {
				source.WriteString(read(t, path))
			}
			return err
		}))
	if diff := cmp.Diff(matches(`"(admitgate_\w+)"`, source.String()),
		matches("(?m)^\\| `(admitgate_\\w+)`", read(t, "docs/metrics.md"))); diff != "" {
		t.Errorf("-source +docs/metrics.md:\n%s", diff)
	}
}

func TestTheDashboardAndTheRulesFindTheirSeries(t *testing.T) {
	t.Parallel()
	prometheus, b := harness.Tool(t, "PROMETHEUS"), harness.StartScripted(t)
	g := harness.StartGateway(t, harness.GatewayOptions{
		Args: []string{"--alert-url", startReceiver(t).URL},
		Backends: b.Manifest("judge", patient, "params: {deny: {message: refused}}") + b.Manifest("watch", patient,
			"mode: Audit") +
			b.Manifest("broken", patient, "failurePolicy: Ignore", "params: {noVerdict: true}") +
			b.Manifest("trial", patient, "mode: Warn", "params: {deny: {message: refused}, findings: 1}") +
			exception("judge", "namespaces: [other]") +
			b.Manifest("steady", patient, "reuseAnswers: 10m") +
			b.Manifest("next", patient, "shadowOf: judge", "params: {}") +
			b.Manifest("offer", patient, "offeredTo: {namespaceSelector: {}}",
				`rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`) +
			"---\n{apiVersion: admitgate.io/v1, kind: NamespacedAdmissionBackend, metadata: {namespace: shop, " +
			"name: own}, spec: {backendName: offer}}\n",
	})
	harness.Eventually(t, func() error {
		g.Review(t, "/validate", harness.Captured(t, "pod-create"))
		if g.Metric(t, "admitgate_backend_reused_answers_total", "backend", "steady") == 0 {
			return errors.New("no answer has been reused")
		}
		return nil
	})
	_, base := startServer(t, prometheus, fmt.Sprintf(
		"{global: {scrape_interval: 1s}, scrape_configs: [{job_name: admitgate, static_configs: [{targets: [%q]}]}]}",
		g.MetricsAddress),
		"--storage.tsdb.path="+t.TempDir())

	// wantSeries waits until a query has a result, and each series of it has the labels.
	wantSeries := func(query string, labels ...string) {
		t.Helper()
		query = strings.NewReplacer("$__rate_interval", "1m", "$backend", ".*").Replace(query)
		harness.Eventually(t, func() error {
			body, err := get(base + "/api/v1/query?query=" + url.QueryEscape(query))
			harness.Check(t, err)
			var reply struct {
				Data struct {
					Result []struct{ Metric map[string]string }
				}
			}
			harness.Check(t, json.Unmarshal([]byte(body), &reply))
			if len(reply.Data.Result) == 0 {
				return fmt.Errorf("%s finds nothing", query)
			}
			for _, label := range labels {
				if reply.Data.Result[0].Metric[label] == "" {
					return fmt.Errorf("%s has no label %s: %s", query, label, body)
				}
			}
			return nil
		})
	}
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	harness.Check(t, json.Unmarshal([]byte(read(t, "deploy/monitoring/dashboard.json")), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("no panels")
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			wantSeries(target.Expr, matches(`{{(\w+)}}`, target.LegendFormat)...)
		}
	}
	// The rules' own tests make up their series.
	for _, selector := range matches(`\b(admitgate_\w+({[^}]*})?)`, read(t, "deploy/monitoring/rules.yaml")) {
		wantSeries(selector)
	}
}
