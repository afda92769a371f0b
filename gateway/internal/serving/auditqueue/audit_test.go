package auditqueue_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/admitgate/admitgate/gateway/internal/observe/metrics"
	"github.com/admitgate/admitgate/gateway/internal/serving/auditqueue"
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

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var defaults = auditqueue.Limits{Workers: 10, Events: 1000, Bytes: 64 << 20}

// rig is a dispatcher with an auditor.
type rig struct {
	*testing.T
	*auditqueue.Auditor
	*metrics.Metrics
	dispatcher *dispatch.Dispatcher
	registry   *prometheus.Registry
	log        strings.Builder
	body       []byte

	mu      sync.Mutex
	results []*dispatch.QueuedResult
}

func run(t *testing.T, limits auditqueue.Limits, backends []*backend.Backend, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewRegistry()
		r := &rig{T: t, registry: registry, Metrics: metrics.New(registry), body: harness.Captured(t, "pod-create")}
		r.Auditor = auditqueue.New(limits, r, slog.New(slog.NewTextHandler(&r.log, nil)))
		r.SetBackends(backends, nil)
		r.dispatcher = dispatch.New(dispatch.Options{
			Cluster: cluster.None{}, Background: dispatch.Queued{Auditor: r.Auditor},
		})
		r.dispatcher.SetTable(routing.NewTable(backends))
		r.Auditor.SetBackends(len(backends))
		r.Start()
		r.Start()
		defer r.stop(0)
		test(r)
	})
}

func (r *rig) Called(_ context.Context, result *dispatch.QueuedResult) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.results = append(r.results, result)
}

func (r *rig) stop(patience time.Duration) int {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	return r.Stop(ctx)
}

// review decides a Pod, fails if that takes any time, and lets the workers catch up.
func (r *rig) review(role backendv1.Role) *dispatch.Result {
	in, err := review.Parse(r.body)
	harness.Check(r, err)
	start := time.Now()
	result, err := r.dispatcher.Decide(r.Context(), routing.Route{Role: role}, in, time.Second)
	if harness.Check(r, err); time.Since(start) > 0 {
		r.Fatal("the review waited")
	}
	synctest.Wait()
	return result
}

func (r *rig) expect(backend string, matched, evaluated, failed, dropped, queued int) {
	r.Helper()
	families, err := r.registry.Gather()
	harness.Check(r, err)
	got := map[string]int{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if labels := m.GetLabel(); strings.HasPrefix(family.GetName(), "admitgate_audit_") &&
				labels[0].GetValue() == backend {
				got[labels[len(labels)-1].GetValue()] = int(m.GetCounter().GetValue() + m.GetGauge().GetValue())
			}
		}
	}
	if [...]int{got["matched"], got["evaluated"], got["failed"], got["dropped"], got[backend]} != [...]int{
		matched, evaluated, failed, dropped, queued,
	} {
		r.Errorf("%s: %v", backend, got)
	}
}

func TestAHungBackendCostsReviewsAndOtherBackendsNothing(t *testing.T) {
	reviews := 10000
	if testing.Short() {
		reviews = 1500 // enough to fill the queue
	}
	run(t, defaults, []*backend.Backend{fake.New("hung", "mode: Audit", fake.Hanging), fake.New("well", "mode: Audit",
		fake.Denying("no"))}, func(r *rig) {
		for range reviews {
			if decision := r.review(routing.Validate).Decision; !decision.Allowed() || decision.Warnings != nil ||
				decision.AuditAnnotations != nil {
				r.Fatalf("decision: %+v", decision)
			}
		}
		// Five run, and the last place in the queue goes to the other backend.
		r.expect("hung", reviews, 0, 0, reviews-1004, 1004)
		r.expect("well", reviews, reviews, 0, 0, 0)
		if n := strings.Count(r.log.String(), "queue is full"); n != 1 {
			r.Errorf("%d warnings", n)
		}
		if left := r.stop(3 * time.Second); left != 994 {
			r.Errorf("%d events were left", left)
		}
		r.review(routing.Validate)
		r.expect("hung", reviews+1, 0, 10, reviews-9, 0)
	})
}

func TestTheQueueIsBoundedInBytes(t *testing.T) {
	run(t, auditqueue.Limits{Workers: 1, Events: 1000, Bytes: 30000},
		[]*backend.Backend{fake.New("hung", "mode: Audit", fake.Hanging)}, func(r *rig) {
			for range 10 {
				r.review(routing.Validate)
			}
			r.expect("hung", 10, 0, 0, 6, 4)
			if left := r.stop(time.Minute); left != 0 {
				r.Errorf("%d events were left", left)
			}
			r.expect("hung", 10, 0, 4, 6, 0)
		})
}

func TestWhatNeverReachesTheQueue(t *testing.T) {
	allow := fake.Patching("")
	run(t, defaults, []*backend.Backend{
		fake.New("rules",
			"mode: Audit, rules: [{apiGroups: [apps], apiVersions: [v1], resources: ['*'], operations: ['*']}]", allow),
		fake.New("selector", "mode: Audit, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}",
			allow),
		fake.New("excluded", "mode: Audit, exclude: {users: [alice]}", allow),
		fake.New("all", "mode: Audit", allow), fake.New("enforced", "", allow),
	}, func(r *rig) {
		r.review(routing.Validate)
		r.SetSelf("alice")
		if result := r.review(routing.Validate); len(result.Outcomes) != 1 {
			r.Error("the gateway's own request escaped an enforced backend")
		}
		r.expect("all", 1, 1, 0, 0, 0)
		for _, name := range []string{"rules", "selector", "excluded"} {
			r.expect(name, 0, 0, 0, 0, 0)
		}
	})
}

func TestAnAuditedMutatorSeesItsTurnAndChangesNothing(t *testing.T) {
	var seen []*backendv1.Request
	add := func(label string) fake.Func {
		return fake.Patching(`[{"op":"add","path":"/metadata/labels/` + label + `","value":"x"}]`)
	}
	run(t, defaults, []*backend.Backend{
		fake.New("a", "", add("earlier")), fake.New("b", "mode: Audit", fake.Recording(&seen, add("audited"))),
		fake.New("c", "", add("later")),
		fake.New("d", "roles: [Validator]", fake.Denying("no")),
	}, func(r *rig) {
		if patch := string(r.review(routing.Mutate).Patch.Bytes()); strings.Contains(patch, "audited") {
			r.Errorf("patch: %s", patch)
		}
		if object := string(seen[0].GetObject()); !strings.Contains(object, "earlier") ||
			strings.Contains(object, "later") {
			r.Errorf("it saw %s", object)
		}
		r.review(routing.Validate)
		if first := r.results[0]; first.Outcomes[0].Result() != verdict.Patched ||
			!first.Decision.Allowed() || r.results[1].Decision.Allowed() {
			r.Errorf("results: %+v, %+v", first, r.results[1])
		}
	})
}

func TestAPanicIsAFailedEvent(t *testing.T) {
	panicking := func(context.Context, *backendv1.Request) (backend.Reply, *verdict.Failure) { panic("secret") }
	run(t, defaults, []*backend.Backend{fake.New("a", "mode: Audit", panicking)}, func(r *rig) {
		r.review(routing.Validate)
		r.expect("a", 1, 0, 1, 0, 0)

		// The gateway's own work on the worker can panic too.
		r.Offer(r.Context(), "a", 1, func(context.Context) *dispatch.QueuedResult { panic("secret") })
		synctest.Wait()
		r.expect("a", 2, 0, 2, 0, 0)
		if log := r.log.String(); !strings.Contains(log, "audit_test.go") || strings.Contains(log, "secret") {
			r.Errorf("want the stack and not the value, got %s", log)
		}
	})
}

func TestACallThatOutlivesItsBackendLeavesNoSeries(t *testing.T) {
	run(t, defaults, []*backend.Backend{fake.New("hung", "mode: Audit", fake.Hanging)}, func(r *rig) {
		r.review(routing.Validate)
		r.expect("hung", 1, 0, 0, 0, 1)
		r.SetBackends(nil, nil)
		r.stop(time.Minute)
		r.Metrics.Called(r.results[0], r.results[0].Outcomes)
		families, err := r.registry.Gather()
		harness.Check(r, err)
		if text := fmt.Sprint(families); strings.Contains(text, "hung") {
			r.Errorf("series are left: %s", text)
		}
	})
}
