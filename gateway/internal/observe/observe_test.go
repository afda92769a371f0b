package observe

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// reporting returns a function that reports a review which one mutator patched.
func reporting(t testing.TB, decisionLog string) func() {
	o, err := Start(Options{DecisionLog: decisionLog}, io.Discard)
	harness.Check(t, err)
	t.Cleanup(o.Close)
	return report(t, o, "pod-create", routing.Mutate,
		fake.New("a", "", fake.Patching(`[{"op":"add","path":"/spec/hostname","value":"a"}]`)))
}

// report decides a captured review, and returns a function that reports the result.
func report(t testing.TB, o *Observer, name string, role backendv1.Role, backends ...*backend.Backend) func() {
	r, err := review.Parse(harness.Captured(t, name))
	harness.Check(t, err)
	d := dispatch.New(dispatch.Options{Cluster: cluster.None{}})
	d.SetTable(routing.NewTable(backends))
	o.SetBackends(backends, nil, nil)
	result, err := d.Decide(t.Context(), routing.Route{Role: role}, r, apis.MaxTimeout)
	harness.Check(t, err)
	return func() { o.Decided(t.Context(), result) }
}

func TestAnOrdinaryReviewIsReportedWithoutAllocating(t *testing.T) {
	if allocations := testing.AllocsPerRun(100, reporting(t, "notable")); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkDecided(b *testing.B) {
	for _, which := range []string{"notable", "all"} {
		b.Run(which, func(b *testing.B) {
			for report := reporting(b, which); b.Loop(); {
				report()
			}
		})
	}
}

func TestAPodMutatorThatFailsOnATemplateIsReportedUnderItsOwnName(t *testing.T) {
	const pods = "rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}], "
	for _, policy := range []string{"Fail", "Ignore"} {
		var log strings.Builder
		o, err := Start(Options{}, &log)
		harness.Check(t, err)
		report(t, o, "deployment-create", routing.Validate,
			fake.New("injector", pods+"roles: [Mutator], timeout: 1ms, failurePolicy: "+policy, fake.Hanging),
			fake.New("judge", pods+"roles: [Validator], podTemplates: Enforce", fake.Patching("")))()
		o.Close()

		metrics := httptest.NewRecorder()
		promhttp.HandlerFor(o.Registry, promhttp.HandlerOpts{}).ServeHTTP(metrics, httptest.NewRequest("GET", "/", nil))
		got := regexp.MustCompile(`admitgate_backend_failures_total\{.*`).FindAllString(metrics.Body.String(), -1)
		const want = `admitgate_backend_failures_total{backend="injector",cause="timeout",phase="mutate"} 1`
		if len(got) != 1 || got[0] != want {
			t.Errorf("%s: the failures are %q", policy, got)
		}
		const line = `"msg":"backend call failed","backend":"injector","phase":"mutate"`
		if !strings.Contains(log.String(), line) || strings.Count(log.String(), "backend call failed") != 1 {
			t.Errorf("%s: the log is\n%s", policy, log.String())
		}
	}
}

func TestAPanicInABindingsCallLogsItsStack(t *testing.T) {
	var log strings.Builder
	o, err := Start(Options{}, &log)
	harness.Check(t, err)
	const pods = "rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]"
	r, err := review.Parse(harness.Captured(t, "pod-create"))
	harness.Check(t, err)
	offer := fake.Config("offer", "offeredTo: {namespaceSelector: {}}, "+pods)
	panicking := func(context.Context, *backendv1.Request) (backend.Reply, *verdict.Failure) { panic("a bug") }
	report(t, o, "pod-create", routing.Validate,
		fake.Bind(offer, r.Request.GetNamespace(), "own", fake.Everything(), fake.Func(panicking)))()
	o.Close()
	harness.WantText(t, log.String(), `"msg":"panic in a call"`, "observe_test.go")
}

func TestAnAlertQuotesNeitherASecretNorAnotherObject(t *testing.T) {
	for _, c := range []struct {
		review, fields string
		quotes         bool
	}{
		{"pod-create", "", true},
		{"pod-create", "include: [Cluster]", false},
		{"secret-create", "secretAnnotations: [example.com/owner]", false},
	} {
		bodies := make(chan string, 1)
		receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies <- string(body)
		}))
		t.Cleanup(receiver.Close)
		o, err := Start(Options{AlertURLs: []string{receiver.URL}}, io.Discard)
		harness.Check(t, err)
		t.Cleanup(o.Close)
		report(t, o, c.review, routing.Validate, fake.New("judge", c.fields, fake.Denying("hunter2")))()
		if body := <-bodies; strings.Contains(body, "hunter2") != c.quotes {
			t.Errorf("%+v: got %s", c, body)
		}
	}
}
