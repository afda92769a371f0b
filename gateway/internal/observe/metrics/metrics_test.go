package metrics_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/observe/metrics"
	"github.com/admitgate/admitgate/gateway/internal/observe/traffic"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// counts returns a counter's values by one of its labels.
func counts(t *testing.T, registry *prometheus.Registry, name, label string) map[string]float64 {
	families, err := registry.Gather()
	harness.Check(t, err)
	found := map[string]float64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			for _, pair := range series.GetLabel() {
				if family.GetName() == name && pair.GetName() == label {
					found[pair.GetValue()] += series.GetCounter().GetValue()
				}
			}
		}
	}
	return found
}

func TestABackendCannotMakeSeriesWithoutEnd(t *testing.T) {
	registry := prometheus.NewRegistry()
	m := metrics.New(registry)
	b := fake.New("a", "mode: Warn", nil)
	m.SetBackends([]*backend.Backend{b}, nil)
	deny := func(rule string) map[string]float64 {
		v := &backendv1.Verdict{
			Result:   &backendv1.Verdict_Deny{Deny: &backendv1.Deny{}},
			Findings: []*backendv1.Finding{{Rule: rule}, {Rule: rule}},
		}
		m.Decided(&dispatch.Result{}, []verdict.Outcome{{Policy: b.Policy, Verdict: v}})
		return counts(t, registry, "admitgate_rule_denials_total", "rule")
	}
	deny("")
	deny("\xff\n" + strings.Repeat("x", 1<<20))
	for i := range 200 {
		deny(strconv.Itoa(i))
	}
	got := deny("0")
	if len(got) != 101 || got["0"] != 2 || got["(none)"] != 1 || got["(other)"] != 102 ||
		got["\uFFFD "+strings.Repeat("x", 125)+"…"] != 1 {
		t.Errorf("got %v", got)
	}

	m.SetBackends([]*backend.Backend{new(*b)}, nil)
	if got := deny("new"); got["new"] != 0 || got["0"] != 2 {
		t.Errorf("after a snapshot without an edit, got %v", got)
	}
	m.SetBackends([]*backend.Backend{fake.New("a", "mode: Warn, params: {}", nil)}, nil)
	if got := deny("new"); len(got) != 1 || got["new"] != 1 {
		t.Errorf("after an edit, got %v", got)
	}
	m.SetBackends(nil, nil)
	if got := deny("new"); len(got) != 0 {
		t.Errorf("after the Backend has gone, got %v", got)
	}
}

func TestReusedDenialsCountOnceForEachKind(t *testing.T) {
	registry := prometheus.NewRegistry()
	m, sampler := metrics.New(registry), traffic.NewSampler(registry)
	plain, shadow := fake.New("plain", "", nil), fake.New("shadow", "shadowOf: plain", nil)
	m.SetBackends([]*backend.Backend{plain, shadow, fake.New("offer", "", nil)}, nil)
	denial := &backendv1.Verdict{Result: &backendv1.Verdict_Deny{Deny: &backendv1.Deny{}}}
	for i := range 10 {
		for _, policy := range []verdict.Policy{plain.Policy, shadow.Policy, {Backend: "team/a", Offer: "offer"}} {
			m.Decided(&dispatch.Result{}, []verdict.Outcome{{Policy: policy, Verdict: denial, Reused: i >= 2}})
		}
	}
	if got := counts(t, registry, "admitgate_binding_calls_total", "outcome"); got["denied"] != 10 {
		t.Errorf("the outcomes of the bindings are %v", got)
	}
	hits := counts(t, registry, "admitgate_backend_reused_answers_total", "backend")
	for _, name := range []string{"plain", "shadow", "offer"} {
		if got := sampler.Recent().Backends[name]; got.GetRequests() != 10 || got.GetDenied() != 10 || hits[name] != 8 {
			t.Errorf("%s has the traffic %v, and %v hits", name, got, hits[name])
		}
	}
}

func TestWhatStatusShowsOfAHungServer(t *testing.T) {
	enforced := verdict.Policy{Backend: "a", Mode: apis.Enforce}
	warning := verdict.Policy{Backend: "a", Mode: apis.Warn}
	closed := verdict.Policy{Backend: "a", Mode: apis.Enforce, FailsClosed: true}
	binding := verdict.Policy{Backend: "shop/own", Offer: "a", Mode: apis.Enforce}
	for name, c := range map[string]struct {
		policy              verdict.Policy
		dryRun              bool
		failedOpen, ignored int
	}{
		"Enforce":     {enforced, false, 301, 301},
		"a dry run":   {enforced, true, 0, 301},
		"Warn":        {warning, false, 0, 301},
		"fail-closed": {closed, false, 0, 0},
		"a binding":   {binding, false, 301, 0},
	} {
		registry := prometheus.NewRegistry()
		m := metrics.New(registry)
		m.SetBackends([]*backend.Backend{fake.New("a", "mode: Enforce", nil)}, nil)
		fail := func(cause verdict.Cause, took time.Duration) {
			outcomes := []verdict.Outcome{{Policy: c.policy, Failure: &verdict.Failure{Cause: cause}, Took: took}}
			m.Decided(&dispatch.Result{
				Review:   &review.Review{Request: &backendv1.Request{DryRun: c.dryRun}},
				Decision: verdict.Decide(routing.Validate, outcomes),
			}, outcomes)
		}
		fail(verdict.Timeout, 2*time.Second)
		for range 100 {
			fail(verdict.CircuitOpen, time.Microsecond)
			fail(verdict.Overloaded, time.Microsecond)
			fail(verdict.NotReady, 0)
		}
		recent := traffic.NewSampler(registry).Recent().Backends["a"]
		const format = "%v failed, %v failed open, %v ignored, p50 %v"
		got := fmt.Sprintf(format, recent.GetFailed(), recent.GetFailedOpen(),
			counts(t, registry, "admitgate_backend_fail_open_total", "backend")["a"], recent.GetP50Milliseconds())
		if want := fmt.Sprintf(format, 301, c.failedOpen, c.ignored, 1750); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		m.SetBackends(nil, nil)
		if left := traffic.NewSampler(registry).Recent().Backends; len(left) > 0 {
			t.Errorf("%s: a deleted backend has left %v", name, left)
		}
	}
}
