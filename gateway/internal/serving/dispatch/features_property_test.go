package dispatch_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	podRules  = "rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]"
	workRules = "rules: [{apiGroups: ['', apps], apiVersions: [v1], resources: [pods, deployments], " +
		"operations: [CREATE, UPDATE]}]"
)

// rounds returns how many rounds a seeded property runs. Under the race detector it runs a tenth of them.
func rounds(all int) int {
	if testing.Short() {
		return all / 10
	}
	return all
}

func seeds() int { return rounds(200) }

// generator makes random backends that use all the features.
type generator struct {
	random *rand.Rand
	// namespace is that of the review.
	namespace string
}

func (g generator) pick(choices ...string) string {
	return choices[g.random.IntN(len(choices))]
}

// fields joins the fields of a spec that are not empty.
func fields(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(field string) bool { return field == "" }), ", ")
}

// behaviour returns what a server does. Each takes a time of its own, so that no order is left to chance.
func (g generator) behaviour(usual fake.Func) fake.Func {
	choices := []fake.Func{usual, usual, usual, usual, allow, fake.Denying("no"), fake.Hanging, fake.Replying(nil, "")}
	return waiting(time.Duration(1+g.random.IntN(1e6))*time.Nanosecond*100, choices[g.random.IntN(len(choices))])
}

func (g generator) common() string {
	return fields("timeout: 1s", g.pick(podRules, workRules, workRules), g.pick("", "failurePolicy: Ignore"),
		g.pick("", "", "", "objectSelector: {matchLabels: {m0: 'yes'}}"))
}

func (g generator) mutator(name, more string) *backend.Backend {
	spec := fields(more, g.common(), "roles: [Mutator]",
		g.pick("", "mutation: {takeBack: true}", "mutation: {onConflict: Deny}"))
	spec = fields(spec, g.pick("", "", "dedicated: true"), "order: "+g.pick("0", "1", "2"))
	switch g.random.IntN(3) {
	case 0:
		return reading(name, spec, g.behaviour(label(name, "yes")), "/metadata/labels/"+name)
	case 1:
		return fake.New(name, spec, g.behaviour(label("contested", name)))
	}
	return fake.New(name, spec, g.behaviour(label(name, "yes")))
}

func (g generator) validatorFields() string {
	return fields(g.common(), g.pick("", "podTemplates: Warn", "podTemplates: Enforce"),
		g.pick("", "existingViolations: Allow"), g.pick("", "reads: [/metadata, /spec]", "reads: [/metadata, /spec]"),
		g.pick("", "", "", "subresources: Exact"))
}

func (g generator) validator(name, more string) *backend.Backend {
	b := fake.New(name, fields(more, g.validatorFields(), "roles: [Validator]"), g.behaviour(allow))
	if g.random.IntN(3) > 0 {
		return b
	}
	exception := &apis.AdmissionException{
		Spec: apis.ExceptionSpec{Namespaces: []string{g.namespace}, Expires: "2100-01-01T00:00:00Z"},
	}
	exception.Name = "for-" + name
	return b.WithExceptions([]*verdict.Exception{verdict.NewException(exception)})
}

func (g generator) binding(name string) *backend.Backend {
	offer := fake.Config("offer", fields("offeredTo: {namespaceSelector: {}}", g.validatorFields()))
	return fake.Bind(offer, g.namespace, name, fake.Everything(), g.behaviour(allow))
}

// deciding returns backends whose outcomes count.
func (g generator) deciding() (backends []*backend.Backend) {
	for i := range 3 {
		mode := g.pick("", "", "", "mode: Warn")
		backends = append(backends, g.mutator(fmt.Sprint("m", i), mode), g.validator(fmt.Sprint("v", i), mode))
	}
	return append(backends, g.binding("b0"), g.binding("b1"))
}

// onTrial returns shadows, and backends and bindings in Audit mode.
func (g generator) onTrial() []*backend.Backend {
	shadow := func(name, of string, usual fake.Func) *backend.Backend {
		return fake.New(name, "timeout: 1s, shadowOf: "+of, g.behaviour(usual))
	}
	backends := []*backend.Backend{
		g.mutator("audited-m", "mode: Audit"),
		g.validator("audited-v", "mode: Audit"),
		shadow("shadow-m", g.pick("m0", "m1", "m2", "audited-m"), label("shadow", "yes")),
		shadow("shadow-v", g.pick("v0", "v1", "v2", "audited-v"), allow),
	}
	for i := range 4 {
		backends = append(backends, g.binding(fmt.Sprint("audited-", i)).CappedAt(apis.Audit))
	}
	return backends
}

// eagerAuditor starts each call at once, so that it runs beside the reviews that follow.
type eagerAuditor struct {
	running sync.WaitGroup
	mu      sync.Mutex
	results []*dispatch.Result
}

func (*eagerAuditor) Skips(string) bool { return false }

func (a *eagerAuditor) Offer(_ context.Context, _ string, _ int, call func(context.Context) *dispatch.QueuedResult) {
	a.running.Go(func() {
		if result := call(context.Background()); result != nil {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.results = append(a.results, result.Result)
		}
	})
}

// featuresCluster has the owner of a Pod and the parent of a Scale.
type featuresCluster struct{ *oneOwner }

func newFeaturesCluster() featuresCluster {
	return featuresCluster{&oneOwner{workload: replicaSet("", hostSpec)}}
}

func (featuresCluster) WholeParent(ctx context.Context, request *backendv1.Request) (*jsondoc.Value, error) {
	return new(oneDeployment).WholeParent(ctx, request)
}

// writeTwice takes a review through every route as the apiserver would, and then once more.
// It returns the results of the routes, and those of the calls off the request path.
func writeTwice(t *testing.T, name string, backends []*backend.Backend) (answered, audited []*dispatch.Result) {
	isPlain := func(b *backend.Backend) bool { return b.Kind == backend.Plain }
	others := slices.DeleteFunc(slices.Clone(backends), isPlain)
	plain := slices.DeleteFunc(slices.Clone(backends), func(b *backend.Backend) bool { return !isPlain(b) })
	placed, _ := routing.Place(fake.InOrder(plain...), nil)
	table := routing.NewRegisteredTable(slices.Concat(placed, others), nil)
	auditor := &eagerAuditor{}
	d := dispatch.New(dispatch.Options{
		Cluster:    newFeaturesCluster(),
		Background: dispatch.Queued{Auditor: auditor, TeamAuditor: auditor},
	})
	d.SetTable(table)
	for range 2 {
		r := captured(t, name)
		for _, route := range slices.Concat(table.Routes(routing.Mutate), table.Routes(routing.Validate)) {
			result, err := d.Decide(t.Context(), route, r, apis.MaxTimeout)
			harness.Check(t, err)
			answered = append(answered, result)
			r = r.WithObject(result.Object)
		}
	}
	auditor.running.Wait()
	return answered, auditor.results
}

// effectOf returns all that the outcomes of some results count for, in no order, and the final object.
func effectOf(results []*dispatch.Result) string {
	var effects []string
	for _, result := range results {
		for _, o := range result.Outcomes {
			effects = append(effects, fmt.Sprintln(o.Backend, o.Result(), o.Refuses(), o.Message(), o.Warnings()))
		}
	}
	slices.Sort(effects)
	var object map[string]any
	_ = json.Unmarshal(results[len(results)-1].Object.Bytes(), &object) // The map puts the members in order.
	return fmt.Sprint(effects, object)
}

// forEachSeed runs a property with a generator and the name of a captured review, on a clock of its own.
func forEachSeed(t *testing.T, property func(t *testing.T, g generator, name string)) {
	forSeeds(t, seeds(), property)
}

// forSeeds is forEachSeed for the first so many seeds.
func forSeeds(t *testing.T, count int, property func(t *testing.T, g generator, name string)) {
	names := []string{
		"pod-create", "deployment-create", "deployment-update", "pod-replacement", "replicaset-restart",
		"deployment-scale",
	}
	for seed := range uint64(count) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			name := names[int(seed)%len(names)]
			r := captured(t, name)
			g := generator{random: rand.New(rand.NewPCG(seed, 7)), namespace: r.Request.GetNamespace()}
			synctest.Test(t, func(t *testing.T) { property(t, g, name) })
		})
	}
}

func TestShadowsAndAuditModeChangeNoDecision(t *testing.T) {
	calls := 0
	forEachSeed(t, func(t *testing.T, g generator, name string) {
		deciding := g.deciding()
		without, _ := writeTwice(t, name, deciding)
		with, audited := writeTwice(t, name, slices.Concat(deciding, g.onTrial()))
		calls += len(audited)
		if got, want := effectOf(with), effectOf(without); got != want {
			t.Errorf("with them:\n%s\nwithout:\n%s", got, want)
		}
	})
	if calls < seeds() {
		t.Errorf("only %d calls were made off the request path", calls)
	}
}

func TestEveryCallIsReportedUnderItsOwnBackendsName(t *testing.T) {
	forEachSeed(t, func(t *testing.T, g generator, name string) {
		var mu sync.Mutex
		called := map[string]bool{}
		backends := slices.Concat(g.deciding(), g.onTrial())
		for i, b := range backends {
			noting := func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
				mu.Lock()
				called[b.Name()] = true
				mu.Unlock()
				return b.Caller.Call(ctx, 0, request)
			}
			backends[i] = b.WithCaller(fake.Func(noting))
		}
		answered, audited := writeTwice(t, name, backends)

		reported := map[string]bool{}
		for _, result := range slices.Concat(answered, audited) {
			for _, o := range slices.Concat(result.Outcomes, result.TemplateMutations) {
				if !o.FailedForMutator() {
					reported[o.Backend] = true
				}
			}
		}
		if !maps.Equal(called, reported) {
			t.Errorf("called %v, but reported %v", slices.Sorted(maps.Keys(called)), slices.Sorted(maps.Keys(reported)))
		}
	})
}

// A simulation has other layers than a live review, and must not drift from it.
func TestASimulationDecidesAsTheGatewayDoes(t *testing.T) {
	forEachSeed(t, func(t *testing.T, g generator, name string) {
		backends := slices.DeleteFunc(g.deciding(), func(b *backend.Backend) bool { return b.Dedicated })
		d := withQueue(&laterAuditor{}, nil, slices.Concat(backends, g.onTrial()[1:])...)
		simulated, err := d.Simulate(t.Context(), captured(t, name), budget, dispatch.Plugins{})
		harness.Check(t, err)
		r := captured(t, name)
		for _, want := range simulated {
			got, err := d.Decide(t.Context(), want.Route, r, budget)
			harness.Check(t, err)
			if !reflect.DeepEqual(got.Decision, want.Decision) ||
				string(got.Patch.Bytes()) != string(want.Patch.Bytes()) {
				t.Errorf("%s: the gateway gives %+v, and the simulation %+v",
					want.Route.Phase(), got.Decision, want.Decision)
			}
			r = r.WithObject(got.Object)
		}
	})
}
