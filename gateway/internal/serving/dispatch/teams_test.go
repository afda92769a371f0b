package dispatch_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// boundInShop returns a dispatcher with an offer, and a binding of it that denies all that it sees.
func boundInShop(offerFields string, description *backendv1.DescribeResponse) *dispatch.Dispatcher {
	config := fake.Config("offer", "offeredTo: {namespaceSelector: {}}, "+offerFields)
	offer := backend.New(config, nil, nil)
	binding := fake.Bind(config, "shop", "own", description, fake.Denying("mine"))
	d := dispatch.New(dispatch.Options{Cluster: cluster.None{}})
	d.SetTable(routing.NewTable([]*backend.Backend{offer, binding}))
	return d
}

// refusalOf takes a write such as "CREATE shop apps/v1/deployments/scale GROUP", and returns why it is refused, or "".
func refusalOf(t *testing.T, d *dispatch.Dispatcher, write string) string {
	t.Helper()
	words := append(strings.Split(write, " "), "users")
	path := append(strings.Split(words[2], "/"), "")
	r, err := review.Parse(fmt.Appendf(nil,
		`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
		"uid": "u", "operation": %q, "namespace": %q,
		"kind": {"group": %q, "version": %q, "kind": "Deployment"},
		"resource": {"group": %[3]q, "version": %[4]q, "resource": %q},
		"subResource": %q, "userInfo": {"groups": [%q]},
		"object": {"metadata": {"name": "a"}, "spec": {"template": {"spec": {"containers": [{"name": "a"}]}}}}}}`,
		words[0], words[1], path[0], path[1], path[2], path[3], words[3]))
	harness.Check(t, err)
	result, err := d.Decide(context.Background(), routing.Route{Role: routing.Validate}, r, time.Minute)
	harness.Check(t, err)
	return result.Decision.Refusal.String()
}

func TestWhatTheWidestBindingSees(t *testing.T) {
	d := boundInShop(`rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}]`,
		fake.Everything())
	for write, want := range map[string]bool{
		"CREATE shop /v1/pods":                                          true,
		"UPDATE shop apps/v1/deployments/scale":                         true,
		"CONNECT shop /v1/pods/exec":                                    true,
		"CREATE shop example.com/v1/bindings":                           true,
		"CREATE other /v1/pods":                                         false,
		"CREATE  /v1/persistentvolumes":                                 false,
		"UPDATE shop /v1/namespaces":                                    false,
		"UPDATE shop /v1/namespaces/finalize":                           false,
		"DELETE shop /v1/pods":                                          false,
		"CREATE shop /v1/pods/eviction":                                 false,
		"CREATE shop /v1/pods/binding":                                  false,
		"CREATE shop /v1/bindings":                                      false,
		"UPDATE shop policy/v1/poddisruptionbudgets/status":             false,
		"CREATE shop /v1/limitranges":                                   false,
		"UPDATE shop /v1/resourcequotas":                                false,
		"UPDATE shop rbac.authorization.k8s.io/v1/roles":                false,
		"UPDATE shop admitgate.io/v1/namespacedadmissionbackends":       false,
		"UPDATE shop coordination.k8s.io/v1/leases":                     false,
		"CREATE shop /v1/serviceaccounts/token system:nodes":            false,
		"CREATE shop authorization.k8s.io/v1/localsubjectaccessreviews": false,
	} {
		if got := refusalOf(t, d, write); strings.Contains(got, "shop/own: mine") != want {
			t.Errorf("%s: got %s", write, got)
		}
	}
}

func TestABindingIsNotBypassedByAnotherVersion(t *testing.T) {
	description := fake.Everything()
	description.Rules[0].ApiVersions = []string{"v2"}
	d := boundInShop(`rules: [{apiGroups: [autoscaling], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}]`,
		description)
	harness.WantText(t, refusalOf(t, d, "CREATE shop autoscaling/v2/horizontalpodautoscalers"), "mine")
	harness.WantText(t, refusalOf(t, d, "CREATE shop autoscaling/v1/horizontalpodautoscalers"), "failed closed",
		"only in other versions")
}

func TestABindingsWildcardDoesNotLetAnotherVersionBypassItsOtherRule(t *testing.T) {
	const rule = `{apiGroups: [autoscaling], apiVersions: ["%s"], resources: ["%s"], operations: [CREATE]}`
	wildcard := fmt.Sprintf(rule, "*", "*")
	hpas := func(version string) string { return fmt.Sprintf(rule, version, "horizontalpodautoscalers") }
	config := fake.Config("offer", "offeredTo: {namespaceSelector: {}}, rules: ["+wildcard+"]")
	for rules, want := range map[string]string{
		hpas("v2") + ", " + wildcard:   "only in other versions",
		hpas("v2") + ", " + hpas("v1"): "mine",
	} {
		description := fake.Everything()
		description.Rules = fake.New("a", "rules: ["+rules+"]", nil).Rules
		d := dispatch.New(dispatch.Options{Cluster: cluster.None{}})
		d.SetTable(routing.NewRegisteredTable([]*backend.Backend{
			backend.New(config, nil, nil), fake.Bind(config, "shop", "own", description, fake.Denying("mine")),
		}, nil))
		harness.WantText(t, refusalOf(t, d, "CREATE shop autoscaling/v2/horizontalpodautoscalers"), "mine")
		harness.WantText(t, refusalOf(t, d, "CREATE shop autoscaling/v1/horizontalpodautoscalers"), want)
	}
}

func TestABindingJudgesTemplatesOnlyIfItAndItsOfferCoverPods(t *testing.T) {
	for _, c := range []struct {
		offered, described string
		want               bool
	}{{"pods", "pods", true}, {"configmaps", "pods", false}, {"pods", "configmaps", false}} {
		description := fake.Everything()
		description.Rules[0].Resources = []string{c.described}
		d := boundInShop(`podTemplates: Enforce, rules: [{apiGroups: [""], apiVersions: [v1], resources: [`+c.offered+
			`], operations: [CREATE]}]`, description)
		if got := refusalOf(t, d, "CREATE shop apps/v1/deployments"); strings.Contains(got, "mine") != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
		if got := refusalOf(t, d, "CREATE other apps/v1/deployments"); strings.Contains(got, "mine") {
			t.Errorf("%+v: another namespace got %s", c, got)
		}
	}
}

// teams is a dispatcher with a binding in each of some namespaces. That of victim denies, and the others hang.
func teams(hanging int) *dispatch.Dispatcher {
	config := fake.Config("offer", `offeredTo: {namespaceSelector: {}}, timeout: 10s, failurePolicy: Ignore,
		rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`)
	offer := backend.New(config, nil, nil)
	bind := func(namespace string, caller fake.Func) *backend.Backend {
		return fake.Bind(config, namespace, "", fake.Everything(), caller)
	}
	backends := []*backend.Backend{offer, bind("victim", fake.Denying("mine"))}
	for i := range hanging {
		backends = append(backends, bind(fmt.Sprint("hanging-", i), fake.Hanging))
	}
	d := dispatch.New(dispatch.Options{Cluster: cluster.None{}})
	d.SetTable(routing.NewTable(backends))
	return d
}

// decidePod takes the Pod's spec as JSON.
func decidePod(t *testing.T, d *dispatch.Dispatcher, namespace, spec string) *dispatch.Result {
	r, err := review.Parse(fmt.Appendf(nil,
		`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "u", "operation": "CREATE",
		"namespace": %q, "kind": {"version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"},
		"object": {"spec": %s}}}`, namespace, spec))
	harness.Check(t, err)
	result, err := d.Decide(t.Context(), routing.Route{Role: routing.Validate}, r, time.Minute)
	harness.Check(t, err)
	return result
}

func TestManyNamespacesThatHangDoNotFailAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hanging = 20
		d := teams(hanging)
		var writers sync.WaitGroup
		for i := range hanging {
			writers.Go(func() {
				decidePod(t, d, fmt.Sprint("hanging-", i),
					strconv.Quote(strings.Repeat("x", 2<<20-len(`{"spec": ""}`))))
			})
		}
		synctest.Wait()
		if result := decidePod(t, d, "victim", "{}"); result.Decision.Allowed() {
			t.Errorf("got %v", result.Outcomes[0].Failure)
		}
		writers.Wait()
	})
}

// Opened, a list of empty strings takes ten times its text.
func TestABindingCannotKeepAHeavyReviewWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		result := decidePod(t, teams(1), "hanging-0", "["+strings.Repeat(`"",`, 500_000)+`""]`)
		if result.Took > time.Second {
			t.Errorf("on the test's clock it took %v", result.Took)
		}
	})
}

// largeParent is a cluster whose Deployment has 700 KiB, and takes a moment to read.
type largeParent struct{ cluster.None }

func (largeParent) WholeParent(context.Context, *backendv1.Request) (*jsondoc.Value, error) {
	time.Sleep(time.Millisecond)
	return jsondoc.Format(`{"metadata": {"name": "web"}, "spec": {"large": %s}}`, strings.Repeat("x", 700<<10)), nil
}

// The binding that names the scale comes first, and weighs only the Scale.
func TestAScaleCountsAgainstATeamsShareWithItsParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rules = "rules: [{apiGroups: [apps], apiVersions: [v1], resources: [%s], operations: [UPDATE]}]"
		config := fake.Config("offer", "offeredTo: {namespaceSelector: {}}, timeout: 1s, "+
			fmt.Sprintf(rules, "deployments, deployments/scale"))
		bind := func(resource string) *backend.Backend {
			return fake.Bind(config, scaleReview(t, 1, 2).Request.GetNamespace(), resource, &backendv1.DescribeResponse{
				Roles: []backendv1.Role{routing.Validate}, Reads: []string{"/spec/replicas"},
				Rules: fake.New("a", fmt.Sprintf(rules, resource), nil).Rules,
			}, fake.Func(fake.Hanging))
		}
		d := dispatch.New(dispatch.Options{Cluster: largeParent{}})
		d.SetTable(routing.NewTable([]*backend.Backend{
			backend.New(config, nil, nil), bind("deployments"), bind("deployments/scale"),
		}))
		var waited atomic.Int32
		var writers sync.WaitGroup
		for range 8 {
			r := scaleReview(t, 1, 2)
			writers.Go(func() {
				result, err := d.Decide(t.Context(), validate, r, budget)
				if err == nil && result.Outcomes[0].Failure.Cause == verdict.Timeout {
					waited.Add(1)
				}
			})
		}
		writers.Wait()
		if got := waited.Load(); got != 1 {
			t.Errorf("%d scales have waited for the binding, want 1", got)
		}
	})
}
