package registration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func on(group, version, resource, operation string) string {
	return fmt.Sprintf("rules: [{apiGroups: [%q], apiVersions: [%q], resources: [%q], operations: [%s]}], ", group,
		version, resource, operation)
}

var testOptions = Options{
	Name: "gate", Namespace: "home", URL: "https://gateway/", ExemptNamespaces: []string{"kube-system"},
}

func served() *Resources {
	var lists []*metav1.APIResourceList
	for version, resource := range map[string]string{
		"v1": "events", "events.k8s.io/v1": "events", "x/v1": "things", "x/v2": "things", "y/v1": "singles",
	} {
		lists = append(lists, &metav1.APIResourceList{
			GroupVersion: version, APIResources: []metav1.APIResource{{Name: resource, Namespaced: true}},
		})
	}
	return NewResources(lists)
}

func backendsOf(fields ...string) []*backend.Backend {
	var backends []*backend.Backend
	for i, f := range fields {
		backends = append(backends, fake.New(string(rune('a'+i)), f, nil))
	}
	return fake.InOrder(backends...)
}

func planOf(fields ...string) *Plan {
	return testOptions.Plan(backendsOf(fields...), served())
}

func TestAFollowerThatIsCalledTwiceGetsTimeForBoth(t *testing.T) {
	const rule = "{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [%s]}"
	for rules, want := range map[string]int32{
		fmt.Sprintf(rule, "CREATE, UPDATE"): 5, fmt.Sprintf(rule, "CREATE"): 5,
		fmt.Sprintf(rule+", "+rule, "CREATE", "UPDATE"): 8,
	} {
		for _, dedicated := range []string{"false", "true"} {
			entries := planOf("roles: [Validator], reads: [/spec/replicas], timeout: 3s, dedicated: " + dedicated +
				", rules: [" + rules + "]").entries[validating]
			if got := *entries[len(entries)-1].TimeoutSeconds; got != want {
				t.Errorf("%s, dedicated %s: %d s, want %d", rules, dedicated, got, want)
			}
		}
	}
}

// The entries of an offer cannot depend on the rules of its bindings.
func TestAnOfferGetsTimeForTwoCallsIfABindingCouldNeedThem(t *testing.T) {
	const rule = "{apiGroups: [%s], apiVersions: [v1], resources: [%s], operations: [%s]}"
	for rules, want := range map[string]int32{
		fmt.Sprintf(rule, "apps", "deployments", "CREATE, UPDATE"): 8,
		fmt.Sprintf(rule, "apps", "deployments", "CREATE"):         5,
		fmt.Sprintf(rule, "apps", "deployments", "UPDATE"):         5,
		fmt.Sprintf(rule, "''", "configmaps", "CREATE, UPDATE"):    5,
		// This offer follows nothing, but a binding that names only the parent does.
		fmt.Sprintf(rule, "apps", "deployments, deployments/scale", "CREATE, UPDATE"): 8,
	} {
		offer := fake.Config("offer", "offeredTo: {namespaceSelector: {}}, timeout: 3s, rules: ["+rules+"]")
		entries := testOptions.Plan([]*backend.Backend{backend.New(offer, nil, nil)}, served()).entries[validating]
		if got := *entries[0].TimeoutSeconds; got != want {
			t.Errorf("%s: %d s, want %d", rules, got, want)
		}
	}
}

func TestAnOfferIsRegisteredForScaleUnlessItsPinHidesTheReplicas(t *testing.T) {
	for pin, want := range map[string]bool{"['']": true, "[/spec]": true, "[/metadata]": false} {
		offer := fake.Config("offer", on("apps", "v1", "deployments", "UPDATE")+
			"offeredTo: {namespaceSelector: {}}, reads: "+pin)
		entries := testOptions.Plan([]*backend.Backend{backend.New(offer, nil, nil)}, served()).entries[validating]
		if got := fmt.Sprint(entries[0].Rules); strings.Contains(got, "deployments/scale") != want {
			t.Errorf("%s: got %s", pin, got)
		}
	}
}

// The validator's own entry can bring a workload, or the Pod of an old violator, so it needs that time too.
func TestEachEntryOfAValidatorOfTemplatesGetsTimeForEachCallOfThePodsMutators(t *testing.T) {
	pods := on("", "v1", "pods", "CREATE")
	for _, dedicated := range []string{"false", "true"} {
		plan := planOf(pods+"roles: [Mutator], timeout: 1s", pods+"roles: [Mutator], mutation: {reinvoke: true}",
			pods+"roles: [Validator], timeout: 3s, podTemplates: Enforce, dedicated: "+dedicated)
		for _, e := range plan.entries[validating] {
			if want := int32(1 + 4*2 + 3 + 2); *e.TimeoutSeconds != want {
				t.Errorf("%s has %d s, want %d", e.Name, *e.TimeoutSeconds, want)
			}
		}
	}
}

func TestEntries(t *testing.T) {
	pods := on("", "v1", "pods", "CREATE")
	plan := planOf(
		pods+"timeout: 3s", pods+"timeout: 1500ms, mutation: {reinvoke: true}", pods+"mode: Warn, timeout: 5s", pods+
			"mode: Audit, timeout: 30s",
		pods+"dedicated: true, order: 2, timeout: 30s, objectSelector: {matchLabels: {a: b}}, "+
			"mutation: {reinvoke: true}",
		pods+"includeExempt: true, order: 1, roles: [Validator], failurePolicy: Ignore, "+
			"objectSelector: {matchLabels: {a: b}}, include: [Parent]",
	)
	var got []string
	for _, p := range phases {
		for _, e := range plan.entries[p] {
			line := fmt.Sprintf("%s %s %s %ds rules=%d namespaces=%d objects=%d", e.Name, *e.ClientConfig.URL,
				*e.FailurePolicy, *e.TimeoutSeconds,
				len(e.Rules), len(e.NamespaceSelector.MatchExpressions), len(e.ObjectSelector.MatchLabels))
			if e.ReinvocationPolicy != nil {
				line += " " + string(*e.ReinvocationPolicy)
			}
			got = append(got, line)
		}
	}
	// The validators take the whole Pod, so their second rule is for pods/ephemeralcontainers.
	if diff := cmp.Diff([]string{
		"fail.shared.admitgate.io https://gateway/mutate Fail 13s rules=1 namespaces=1 objects=0 Never",
		"ignore.shared.admitgate.io https://gateway/mutate Ignore 7s rules=1 namespaces=1 objects=0 Never",
		"e.admitgate.io https://gateway/mutate/e Fail 30s rules=1 namespaces=1 objects=1 IfNeeded",
		"b.admitgate.io https://gateway/mutate/b Fail 5s rules=1 namespaces=1 objects=0 IfNeeded",
		"fail.shared.admitgate.io https://gateway/validate Fail 7s rules=2 namespaces=1 objects=0",
		"ignore.shared.admitgate.io https://gateway/validate Ignore 7s rules=2 namespaces=1 objects=0",
		"f.admitgate.io https://gateway/validate/f Ignore 4s rules=2 namespaces=0 objects=0",
		"e.admitgate.io https://gateway/validate/e Fail 30s rules=2 namespaces=1 objects=1",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestEntriesForFollowedSubresources(t *testing.T) {
	replicas := on("apps", "v1", "deployments", "UPDATE") + "reads: [/spec/replicas], "
	pods := on("", "v1", "pods", "CREATE") + "roles: [Validator], "
	const condition = "roles: [Validator], matchConditions: [{name: c, expression: '%s'}]"
	for fields, want := range map[string]string{
		replicas + "roles: [Mutator]":                        "fail.shared: deployments;",
		replicas + "roles: [Validator]":                      "fail.shared: deployments deployments/scale;",
		replicas + "roles: [Validator], subresources: Exact": "fail.shared: deployments;",
		replicas + fmt.Sprintf(condition, "request.dryRun"):  "a: deployments;a.scale: deployments/scale;",
		replicas + fmt.Sprintf(condition, "has(object.x)"):   "a: deployments;",
		pods + "reads: [/spec/containers/*/image]":           "fail.shared: pods;",
		pods + "reads: [/spec], dedicated: true":             "a: pods pods/ephemeralcontainers pods/resize;",
		pods + "offeredTo: {namespaceSelector: {}}":          "fail.shared: pods pods/ephemeralcontainers pods/resize;",
	} {
		got := ""
		plan := planOf(fields)
		for _, e := range slices.Concat(plan.entries[mutating], plan.entries[validating]) {
			got += strings.TrimSuffix(e.Name, dedicatedSuffix) + ":"
			for _, rule := range e.Rules {
				got += " " + strings.Join(rule.Resources, " ")
			}
			got += ";"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestAScaleThatOnlyTheMutatorNamesReachesADedicatedValidatorOnce(t *testing.T) {
	rulesFor := func(resource string) []*backendv1.Rule {
		return backendsOf(on("apps", "v1", resource, "UPDATE"))[0].Rules
	}
	description := fake.Everything()
	description.ValidatorRules = rulesFor("deployments")
	description.Rules = slices.Concat(rulesFor("deployments"), rulesFor("deployments/scale"))
	config := fake.Config("a", "reads: [/spec/replicas], dedicated: true, objectSelector: {matchLabels: {a: b}}")
	plan := testOptions.Plan([]*backend.Backend{backend.New(config, description, nil)}, served())

	entries := plan.entries[validating]
	if len(entries) != 2 || len(entries[1].ObjectSelector.MatchLabels) > 0 ||
		entries[1].Rules[0].Resources[0] != "deployments/scale" {
		t.Fatalf("the scale has no entry without the selector: %+v", entries)
	}
	notScale := exceptCoveredBy(rulesFor("deployments/scale"), served().families)[0]
	if !slices.Contains(entries[0].MatchConditions, notScale) {
		t.Errorf("the first entry gets the scale too: %+v", entries[0].MatchConditions)
	}
}

func TestVersionConflicts(t *testing.T) {
	v1, v2 := on("x", "v1", "things", "CREATE"), on("x", "v2", "things", "CREATE")
	unserved := on("y", "v0", "singles", "CREATE")
	for name, c := range map[string]struct{ a, b, want string }{
		"the same version":             {v1, v1, ""},
		"different versions":           {v1, v2, "ab"},
		"different failure policies":   {v1, v2 + "mode: Warn", "ab"},
		"a wildcard":                   {on("*", "*", "*", "CREATE"), v2, "b"},
		"different operations":         {v1, on("x", "v2", "things", "UPDATE"), ""},
		"different phases":             {v1 + "roles: [Mutator]", v2 + "roles: [Validator]", ""},
		"one is dedicated anyway":      {v1, v2 + "dedicated: true", ""},
		"a version that is not served": {v1, on("x", "v3", "things", "CREATE"), "b"},
		"the same beside a wildcard":   {on("*", "*", "*", "CREATE") + "mode: Warn", unserved, "b"},
		"two that are not served":      {on("y", "v2", "singles", "CREATE"), unserved, "ab"},
		"not served, and alone":        {v1, unserved, ""},
		"not served, and all that are": {
			on("y", "v1", "singles", "CREATE"), strings.Replace(unserved, `"v0"`, "v0, v1", 1), "",
		},
		"not served, and some": {v1, strings.Replace(v1, `"v1"`, "v0, v1", 1), "b"},
		"the two Events groups": {
			on("", "*", "events", "CREATE"), on("events.k8s.io", "*", "events", "CREATE"), "ab",
		},
	} {
		var got []string
		for name := range served().Conflicts(backendsOf(c.a, c.b)) {
			got = append(got, name)
		}
		if slices.Sort(got); strings.Join(got, "") != c.want {
			t.Errorf("%s: %q are dedicated, want %q", name, got, c.want)
		}
	}
}

func TestRulesThatDiscoveryLacksAreListed(t *testing.T) {
	for rule, lacking := range map[[3]string]bool{
		{"x", "v2", "things"}: false, {"*", "*", "singles"}: false, {"", "v1", "events/*"}: false,
		{"none", "v1", "*"}: false, {"x", "v1", "*/scale"}: false,
		{"x", "v1", "thing"}: true, {"y", "v1", "things"}: true, {"x", "v3", "things"}: true,
		{"x", "v1", "things/scale"}: true,
	} {
		if got := served().Unserved(backendsOf(on(rule[0], rule[1], rule[2], "CREATE")))["a"]; (len(got) > 0) !=
			lacking {
			t.Errorf("%q: got %q", rule, got)
		}
	}
}
