package dispatch_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestOnlyACallThatTheRequesterCutShortFailsClosed(t *testing.T) {
	hung := func(name, timeout string) *backend.Backend {
		return fake.New(name, "failurePolicy: Ignore, timeout: "+timeout, fake.Hanging)
	}
	// A call that shares another's timer ends a moment early.
	early := fake.New("a", "failurePolicy: Ignore, timeout: 1s",
		func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
			ctx, cancel := context.WithTimeout(ctx, 999*time.Millisecond)
			defer cancel()
			return fake.Hanging(ctx, request)
		})
	type all = []*backend.Backend
	patient := fake.New("b", "timeout: 5s", allow)
	unselected := fake.New("b", "timeout: 5s, objectSelector: {matchLabels: {absent: here}}", allow)
	template := all{
		ofPods("m", "Mutator", "timeout: 5s", fake.Hanging),
		ofPods("v", "Validator", "podTemplates: Enforce, failurePolicy: Ignore, timeout: 1s", allow),
	}
	slower := fake.New("slower", "roles: [Validator], timeout: 4s, "+deploymentRules, allow)
	// These two run side by side, and the first is called again when it has timed out.
	together := all{
		fake.New("a", "failurePolicy: Ignore, timeout: 2s, reads: [/metadata/labels/a]",
			after(1600*time.Millisecond, fake.Denying("no"))),
		fake.New("b", "failurePolicy: Ignore, timeout: 2s, reads: [/metadata/labels/b]", allow),
	}
	// The first mutator of this template is called twice.
	reinvoked := all{
		ofPods("a", "Mutator", "timeout: 1s, mutation: {reinvoke: true}",
			func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
				if strings.Contains(string(request.GetObject()), `"b":"yes"`) {
					return fake.Hanging(ctx, request)
				}
				return allow(ctx, request)
			}),
		ofPods("b", "Mutator", "timeout: 1s", label("b", "yes")),
		ofPods("v", "Validator", "podTemplates: Enforce, failurePolicy: Ignore, timeout: 1s", allow),
	}
	for name, c := range map[string]struct {
		route    routing.Route
		backends all
		seconds  time.Duration
		allowed  bool
	}{
		"a validator cut short":        {validate, all{hung("a", "5s")}, 2, false},
		"with its whole timeout":       {validate, all{hung("a", "5s")}, 6, true},
		"with all that there can be":   {validate, all{hung("a", "30s")}, 9, true},
		"in Warn mode":                 {validate, all{hung("a", "5s, mode: Warn")}, 2, true},
		"beside a patient validator":   {validate, all{hung("a", "1s"), patient}, 2, true},
		"a moment before its timeout":  {validate, all{early, patient}, 2, true},
		"a mutator cut short":          {mutate, all{hung("a", "2s"), patient}, 3, false},
		"one cut short twice":          {mutate, together, 3, false},
		"by one that is not selected":  {mutate, all{hung("a", "2s"), unselected}, 3, false},
		"mutators with their time":     {mutate, all{hung("a", "2s"), hung("b", "2s")}, 5, true},
		"a chain that cannot fit":      {mutate, all{hung("a", "8s"), hung("b", "8s")}, 9, true},
		"a template's mutator":         {validate, template, 2, false},
		"that one with its time":       {validate, template, 7, true},
		"beside a slower validator":    {validate, append(all{slower}, template...), 7, true},
		"one that is reinvoked":        {validate, reinvoked, 7, true},
		"cut short in its second call": {validate, reinvoked, 1, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			d := dispatch.New(dispatch.Options{Cluster: cluster.None{}, FullBudget: 8 * time.Second})
			setBackends(d, c.backends...)
			result, err := d.Decide(t.Context(), c.route, captured(t, "deployment-create"), c.seconds*time.Second)
			harness.Check(t, err)
			if result.Decision.Allowed() != c.allowed {
				t.Errorf("%s: the refusal is %v", name, result.Decision.Refusal)
			}
		})
	}
}

// A follower with a rule for creations alone is called twice, so it can need more than its timeout.
func TestAShortTimeoutCutsOffNoSecondCall(t *testing.T) {
	const rule = "{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [%s]}"
	fields := "roles: [Validator], reads: [/spec/replicas], failurePolicy: Ignore, timeout: 2s, " +
		fmt.Sprintf("rules: ["+rule+", "+rule+"]", "UPDATE", "CREATE")
	offer := fake.Config("offer", "offeredTo: {namespaceSelector: {}}, "+fields)
	described := &backendv1.DescribeResponse{
		Roles: []backendv1.Role{routing.Validate}, Rules: fake.New("a", fields, nil).Rules,
		Reads: []string{"/spec/replicas"},
	}
	namespace := scaleReview(t, 1, 2).Request.GetNamespace()
	for _, follower := range []*backend.Backend{
		fake.New("a", fields, after(1600*time.Millisecond, deniesCreation)),
		fake.Bind(offer, namespace, "own", described, after(1600*time.Millisecond, deniesCreation)),
	} {
		for _, milliseconds := range []time.Duration{1500, 2250, 3000, 9000} {
			budget := milliseconds * time.Millisecond
			synctest.Test(t, func(t *testing.T) {
				d := dispatch.New(dispatch.Options{Cluster: new(oneDeployment), FullBudget: apis.MaxTimeout})
				setBackends(d, follower)
				result, err := d.Decide(t.Context(), validate, scaleReview(t, 1, 2), budget)
				harness.Check(t, err)
				if result.Decision.Allowed() {
					t.Errorf("%s: the scale is admitted within %v", follower.Name(), budget)
				}
			})
		}
	}
}

// Beside all other features, a requester gains nothing by a short timeout.
func TestAShortTimeoutAdmitsNothingThatALongOneDenies(t *testing.T) {
	denied := 0
	forEachSeed(t, func(t *testing.T, g generator, name string) {
		d := dispatch.New(dispatch.Options{Cluster: newFeaturesCluster(), FullBudget: apis.MaxTimeout})
		setBackends(d, g.deciding()...)
		outcomes := func(budget time.Duration) (all []verdict.Outcome) {
			results, err := d.Simulate(t.Context(), captured(t, name), budget, dispatch.Plugins{})
			harness.Check(t, err)
			for _, result := range results {
				all = append(all, result.Outcomes...)
			}
			return all
		}
		denies := func(o verdict.Outcome) bool { return o.Result() == verdict.Denied && o.Refuses() }
		if !slices.ContainsFunc(outcomes(apis.MaxTimeout), denies) {
			return
		}
		denied++
		for _, budget := range []time.Duration{20 * time.Millisecond, 100 * time.Millisecond, 400 * time.Millisecond} {
			if !slices.ContainsFunc(outcomes(budget), func(o verdict.Outcome) bool { return o.Refuses() }) {
				t.Errorf("%s is admitted within %v", name, budget)
			}
		}
	})
	if denied < seeds()/10 {
		t.Errorf("only %d writes were denied", denied)
	}
}
