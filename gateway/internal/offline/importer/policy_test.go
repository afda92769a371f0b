package importer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"pgregory.net/rapid"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	onPods = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], ` +
		`operations: [CREATE]}]}, `
	trivial  = onPods + `validations: [{expression: "true"}]`
	takesMap = trivial + ", paramKind: {apiVersion: v1, kind: ConfigMap}"
	takesCR  = trivial + ", paramKind: {apiVersion: example.com/v1, kind: Limit}"
	deny     = "validationActions: [Deny]"
)

func policyWith(policy, binding string) string {
	const head = "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy"
	return fmt.Sprintf(
		"%s, metadata: {name: p}, spec: {%s}}\n%[1]sBinding, metadata: {name: b}, spec: {policyName: p, %[3]s}}\n",
		head, policy, binding)
}

func param(apiVersion, kind, metadata string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {%s}}\n", apiVersion, kind, metadata)
}

// describe has a line for each Backend, each loss and each note.
func describe(t *testing.T, input string, options Options) string {
	t.Helper()
	results, err := run(input, options)
	if err != nil {
		return "error: " + err.Error()
	}
	var text strings.Builder
	for _, r := range results {
		if r.Lost != nil {
			fmt.Fprintln(&text, "lost:", r.Lost)
		}
		if r.Backend != nil {
			s := &r.Backend.Spec
			fmt.Fprintf(&text, "%s %s %v exempt=%t %s\n", s.Mode, s.FailurePolicy, s.Include, s.IncludeExempt,
				s.ParamsJSON())
			fmt.Fprintln(&text, s.Mutation.OnConflict, s.Mutation.Reinvoke)
			if s.Webhook != nil {
				fmt.Fprintf(&text, "caBundleFrom %v\n", s.Webhook.CABundleFrom)
			}
		}
		fmt.Fprintln(&text, strings.Join(r.Notes, "\n"))
	}
	return text.String()
}

// expect takes texts that must be there, or with ! in front must not.
func expect(t *testing.T, input, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		text, absent := strings.CutPrefix(want, "!")
		if strings.Contains(got, text) == absent {
			t.Errorf("%s\ngot:\n%swant: %s", input, got, want)
		}
	}
}

func TestWhatAPolicyLosesIsSaid(t *testing.T) {
	expression := func(text string) string {
		return policyWith(onPods+fmt.Sprintf("validations: [{expression: %q}]", text), deny)
	}
	covering := func(group, resources string) string {
		return policyWith(strings.NewReplacer(`[""]`, "['"+group+"']", "[pods]", resources).Replace(trivial), deny)
	}
	mutating := func(policy string) string {
		return strings.ReplaceAll(policyWith(policy, ""), "ValidatingAdmission", "MutatingAdmission")
	}
	const (
		noPatch    = `{patchType: JSONPatch, jsonPatch: {expression: "[]"}}`
		byName     = deny + ", paramRef: {name: x, parameterNotFoundAction: Deny}"
		annotation = ", auditAnnotations: [{key: k, valueExpression: \"'v'\"}]"
		autoscaler = "{apiGroups: [autoscaling], resources: [horizontalpodautoscalers], operations: ['*'], " +
			"apiVersions: "
	)
	versions := func(first, list, second string) string {
		return policyWith(`validations: [{expression: "true"}], matchConstraints: {resourceRules: [`+autoscaler+first+
			"}"+list+autoscaler+second+"}]}", deny)
	}
	both := policyWith(trivial, deny)
	binding := both[strings.LastIndex(both, "---"):]
	for _, c := range [][]string{
		{
			both, "Enforce Fail [ManagedFields] exempt=false", `"denyOnError":true`, "no longer sees the exempt",
			"!lost", "!wildcard",
		},
		{
			policyWith(trivial, deny+", matchResources: {namespaceSelector: {matchLabels: {a: b}}}"),
			"does not see the exempt",
		},
		{
			policyWith(trivial+", failurePolicy: Ignore", deny), "Enforce Ignore [ManagedFields] exempt=true",
			"!denyOnError", "also admits violations",
		},
		{policyWith(trivial, "validationActions: [Audit, Deny]"), "Enforce Fail", "validation_failure"},
		{
			policyWith(trivial+annotation, "validationActions: [Audit, Warn]"), "Warn Fail [ManagedFields] exempt=true",
			"no longer refuses",
		},
		{policyWith(trivial+annotation, "validationActions: [Audit]"), "Audit Fail", "do not reach the audit log"},
		{policyWith(trivial, "validationActions: [deny, Warn]"), "lost: validationActions"},
		{policyWith(trivial, "validationActions: []"), "lost: validationActions"},
		{policyWith(trivial+", failurePolicy: fail", deny), "lost: spec.failurePolicy"},
		{binding, "lost: its policy is not in the input"},
		{strings.TrimSuffix(both, binding), "lost: the input has no binding"},
		{both + binding, "error:", "twice"},
		{policyWith(trivial, deny+", matchResource: {}"), "error:", "matchResource"},
		{
			both + binding + configuration("Validating", "c", "a.b.c, "+pods), "caBundleFrom <nil>", "lost:", "twice",
			"!error:",
		},

		{
			mutating(onPods + "mutations: [" + noPatch + "], reinvocationPolicy: IfNeeded"), "Enforce Fail",
			`"denyOnError":true`, `"mutations":[{"name":"mutation-0","patchType":"JSONPatch","expression":"[]"}]`,
			"Allow true", "!lost",
		},
		{
			mutating(onPods + "mutations: [" + noPatch + "], failurePolicy: Ignore"), "passes unchanged", "Allow false",
			"!denyOnError",
		},
		{
			mutating(onPods + "failurePolicy: Ignore, mutations: [" + noPatch + ", " + noPatch + "]"),
			"lost: with failurePolicy Ignore",
		},
		{mutating(onPods + "mutations: [{patchType: JSONPatch}]"), "lost: mutations[0]"},
		{mutating(onPods + "mutations: []"), "lost: the policy has no"},
		{mutating(trivial), "error:", "validations"},

		{expression("authorizer.path('/').check('get').allowed()"), "[ManagedFields Cluster]", "cel.authorizer"},
		{expression("object.authorizer == 'authorizer'"), "!lost", "!Cluster"},
		{expression("!has(namespaceObject.status)"), "lost:", "more of namespaceObject"},
		{expression("[namespaceObject].all(n, has(n.spec))"), "lost:", "more of namespaceObject"},
		{
			expression("namespaceObject == null || namespaceObject.?metadata.name.hasValue() && " +
				"has(namespaceObject.metadata)"), "!lost",
		},
		{
			expression("!('kubectl.kubernetes.io/last-applied-configuration' in namespaceObject.metadata.annotations)"),
			"lost:", "last-applied",
		},
		{expression("size(dyn(variables)) == 0"), "lost:", "variables.NAME"},
		{expression("1 +"), "lost: validations[0].expression: line 1, column 4"},
		{
			policyWith(trivial+strings.Replace(annotation, "key: k", "key: validations", 1), deny),
			"lost: auditAnnotations[0].key",
		},

		{covering("", "[secrets]"), "[ManagedFields SecretData]"},
		{
			covering("*", "['*']"), "no longer covers webhook configurations", "namespacedadmissionbackends, nodes",
			"!tokenreviews",
		},
		{
			covering("admissionregistration.k8s.io", "[validatingwebhookconfigurations]"),
			"lost: it covers webhook configurations",
		},
		{covering("authentication.k8s.io", "[tokenreviews]"), "lost: it names authentication"},
		{covering("", "[Pods]"), "lost: matchConstraints.resourceRules[0].resources"},
		{versions("[v1]", ", ", "[v2]"), "judged in each"},
		{versions("['*']", "], excludeResourceRules: [", "[v2]"), "an exclusion holds only"},
		{versions("[v2]", "], excludeResourceRules: [", "[v2]"), "!an exclusion holds only"},

		{policyWith(takesMap, byName), "params-not-found", "WARNING", "!params-need-a-namespace"},
		{policyWith(takesMap, byName) + param("v1", "ConfigMap", "name: x"), "lost:", "needs its namespace"},
		{
			policyWith(takesMap, byName) + strings.Repeat(param("v1", "ConfigMap", "name: x, namespace: a"), 2),
			"lost:", "twice",
		},
		{policyWith(takesMap, strings.Replace(byName, "Action: Deny", "Action: Allow", 1)) + param("v1", "ConfigMap",
			"name: x, namespace: a, managedFields: []"),
			"is not judged, even once it has one", "!params-n", "!managedFields"},
		{policyWith(strings.Replace(takesMap, "ConfigMap", "Secret", 1), byName), "lost: its params are a Secret"},
		{
			policyWith(takesCR, byName) + param("example.com/v2", "Limit", "name: x"), "lost:",
			"only a cluster can convert",
		},
		{
			policyWith(takesCR, byName) + param("example.com/v1", "Limit", "name: x"), "lacks any defaults",
			"!params-not-found",
		},
		{policyWith(takesCR, byName) + param("other.com/v1", "Limit", "name: x"), "params-not-found"},
		{policyWith(takesCR, byName) + param("example.com/v1", "Limit", "name: x") +
			"---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: example.com, " +
			"names: {kind: Limit}, scope: Namespaced}}", "needs its namespace"},
	} {
		expect(t, c[0], describe(t, c[0], Options{Mode: apis.Enforce}), c[1:]...)
	}
}

func TestOptionsForPolicies(t *testing.T) {
	warns := policyWith(trivial, "validationActions: [Warn]")
	missing := policyWith(takesMap, deny+", paramRef: {name: x, parameterNotFoundAction: Deny}")
	expect(t, warns, describe(t, warns, Options{Mode: apis.Audit}), "Audit Fail")
	expect(t, missing, describe(t, missing, Options{Mode: apis.Warn}), "Warn Fail [ManagedFields] exempt=false")
	expect(t, warns, describe(t, warns, Options{CELAddress: "https://cel"}), "error: --cel-address")
}

func TestAnIntersectionMatchesWhatBothMatch(t *testing.T) {
	some := func(t *rapid.T, least int, values ...string) []string {
		return rapid.SliceOfN(rapid.SampledFrom(values), least, 2).Draw(t, "values")
	}
	lists := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) (rule namedRule) {
		rule.APIGroups = some(t, 1, "*", "", "apps")
		rule.APIVersions = []string{"v1"}
		rule.Resources = some(t, 1, "*", "*/*", "*/s", "a", "a/*", "a/s", "b")
		rule.ResourceNames = some(t, 0, "x", "y", "*")
		rule.Operations = []registrationv1.OperationType{
			registrationv1.OperationType(some(t, 1, "*", "CREATE", "UPDATE")[0]),
		}
		rule.Scope = new(registrationv1.ScopeType(some(t, 1, "*", "Cluster", "Namespaced")[0]))
		return rule
	}), 1, 3)
	matches := func(list []namedRule, request *backendv1.Request) bool {
		return slices.ContainsFunc(list, func(rule namedRule) bool {
			return rules.MatchAny(toProtoRules(Unnamed([]namedRule{rule})), request) && (len(rule.ResourceNames) == 0 ||
				slices.Contains(rule.ResourceNames, request.GetName()))
		})
	}
	rapid.Check(t, func(t *rapid.T) {
		policy := lists.Draw(t, "policy")
		binding := lists.Draw(t, "binding")
		both := intersect(policy, binding)
		// Each bit picks one of two values.
		for bits := range 1 << 6 {
			pick := func(bit int, values ...string) string { return values[bits>>bit&1] }
			request := &backendv1.Request{
				Resource: &backendv1.GroupVersionResource{
					Group: pick(0, "", "apps"), Version: "v1", Resource: pick(1, "a", "b"),
				},
				SubResource: pick(2, "", "s"), Name: pick(3, "x", "y"), Namespace: pick(4, "", "n"),
				Operation: rules.ParseOperation(pick(5, "CREATE", "UPDATE")),
			}
			if got := matches(both, request); got != (matches(policy, request) && matches(binding, request)) {
				t.Fatalf("%v: got %t from %v", request, got, both)
			}
		}
	})
}
