package cel

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	grpccodes "google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/contract"
)

// policyOf reads YAML in which PODS and SECRETS are the fields of a rule. By default, its
// validations share a rule for Pods.
func policyOf(t *testing.T, text string) []byte {
	t.Helper()
	if !strings.Contains(text, "matchConstraints") {
		text += ", matchConstraints: {resourceRules: [{PODS}]}"
	}
	const rule = `apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: `
	data, err := yaml.YAMLToJSON([]byte(strings.NewReplacer("\t", " ", "PODS", rule+"[pods]", "SECRETS",
		rule+"[secrets]", "COSTLY", costly).Replace("{" + text + "}")))
	harness.Check(t, err)
	return data
}

func summary(reply *backendv1.ValidateResponse, err error) string {
	if err != nil {
		s := status.Convert(err)
		var failed []string
		for _, detail := range s.Details() {
			failed = append(failed, detail.(*backendv1.CallError).GetFailedRules()...)
		}
		return fmt.Sprintf("failed %v: %s", failed, s.Message())
	}
	v := reply.GetVerdict()
	if v.GetDeny() == nil {
		return fmt.Sprintf("allowed %v", v.GetAuditAnnotations())
	}
	text := fmt.Sprintf("denied: %s, complete %t, failed %v, %v", v.GetDeny().GetMessage(), v.GetFindingsComplete(),
		v.GetFailedRules(), v.GetAuditAnnotations())
	for _, finding := range v.GetFindings() {
		text += fmt.Sprintf(" %s%q", finding.GetRule(), finding.GetReads())
	}
	return text
}

func TestWhatAValidatingAdmissionPolicyHas(t *testing.T) {
	harness.Computes(t)
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	const (
		never   = `validations: [{name: v, expression: "false", message: never}]`
		allowed = "allowed map[]"
		denied  = "denied: never, complete true"
	)
	for _, c := range [][3]string{
		{"variables build on each other",
			`variables: [{name: a, expression: object.spec}, {name: b, expression: "variables.a.cpu + '!'"}],
			validations: [{name: v, expression: "variables.a.n < 0", messageExpression: variables.b}]`,
			`denied: 500m!, complete true, failed [], map[validations:v] v["/spec/cpu" "/spec/n"]`},
		{
			"they keep their types", `variables: [{name: a, expression: "['x']"}], validations: [{name: v, ` +
				`expression: "[variables.a[0], 'y'] == ['x', 'y']"}]`, allowed,
		},
		{
			"they are lazy", `variables: [{name: a, expression: "COSTLY"}], validations: [{name: v, ` +
				`expression: "true || variables.a"}]`, allowed,
		},
		{
			"has finds one",
			`variables: [{name: a, expression: "null"}], validations: [{name: v, expression: has(variables.a)}]`,
			allowed,
		},
		{"its error is that of its readers", `variables: [{name: a, expression: object.absent}],
			validations: [{name: v, expression: variables.a}, {name: w, expression: "variables.a || true"},
				{name: x, expression: has(variables.a)}]`,
			`failed [v x]: validation "v": composited variable "a" fails to evaluate: no such key: absent`},
		{"its cost denies for each reader, also behind another error",
			`variables: [{name: a, expression: "COSTLY"}, {name: b, expression: variables.a}],
			validations: [{name: v, expression: variables.a}, {name: w, expression: "object.absent && variables.b"},
				{name: x, expression: "true"}]`,
			`failed [], map[validations:v,w] v[""] w[""]`},

		{
			"params", `params: {limit: 9007199254740993, names: [web]}, validations: [{name: v, ` +
				`expression: "object.spec.n - params.limit == 0 && request.name in params.names"}]`, allowed,
		},
		{"no params", `validations: [{name: v, expression: params == null}]`, allowed},

		{
			"conditions hold", `matchConditions: [{name: c, expression: has(object.spec.cpu)}], ` + never,
			denied + `, failed [], map[validations:v] v["/spec/cpu"]`,
		},
		{
			"a false one outranks an error",
			`matchConditions: [{name: c, expression: object.absent}, {name: d, expression: "false"}], ` + never,
			allowed,
		},
		{
			"an error in one is a failure",
			`matchConditions: [{name: c, expression: object.absent}, {name: d, expression: "true"}], ` + never,
			`failed [c]: match condition "c": no such key`,
		},
		{
			"padding does not get past one",
			`matchConditions: [{name: c, expression: object.absent}, {name: d, expression: "COSTLY"}], ` + never,
			"denied: the object is too large",
		},
		{
			"they are not asked about other requests", `matchConditions: [{name: c, expression: object.absent}], ` +
				`validations: [{name: v, expression: "false", matchRules: [{SECRETS}]}]`, allowed,
		},
		{
			"one on the user widens the finding",
			`matchConditions: [{name: c, expression: "request.userInfo.username != 'admin'"}], ` +
				`validations: [{name: v, expression: object.spec.n < 0}]`, `v[""]`,
		},

		{
			"annotations alone", `auditAnnotations: [{key: a, valueExpression: "' ' + object.spec.cpu"}, ` +
				`{key: b, valueExpression: "null"}, {key: c, valueExpression: "''"}]`, "allowed map[a:500m]",
		},
		{"beside a denial", `auditAnnotations: [{key: a, valueExpression: "'x'"}], ` + never, "map[a:x validations:v]"},
		{
			"a long one is cut", `auditAnnotations: [{key: a, valueExpression: "'` + strings.Repeat("x", 10<<10) +
				`y'"}]`, "x]",
		},
		{
			"a broken one is a failure", `auditAnnotations: [{key: a, valueExpression: object.spec.n}]`,
			`failed [a]: audit annotation "a": gave the type int`,
		},
		{
			"and hides no denial", `auditAnnotations: [{key: a, valueExpression: object.absent}], ` + never,
			"denied: never, complete false, failed [a]",
		},
		{
			"conditions bind them", `auditAnnotations: [{key: a, valueExpression: "'x'"}], ` +
				`matchConditions: [{name: c, expression: "false"}]`, allowed,
		},

		{"a name matches", `matchConstraints: {resourceRules: [{PODS, resourceNames: [db, web]}]}, ` + never, denied},
		{
			"another does not", `matchConstraints: {resourceRules: [{PODS, resourceNames: [db]}, {SECRETS}]}, ` + never,
			allowed,
		},
		{
			"an exclusion",
			`matchConstraints: {resourceRules: [{PODS}], excludeResourceRules: [{PODS, resourceNames: [web]}]}, ` +
				never, allowed,
		},
		{
			"one of another name", `matchConstraints: {resourceRules: [{PODS}], excludeResourceRules: [{PODS, ` +
				`resourceNames: [db]}, {SECRETS}]}, ` + never, denied,
		},
		{
			"one of the client's version",
			`matchConstraints: {resourceRules: [{PODS}], excludeResourceRules: [{apiGroups: [""], apiVersions: [v2], ` +
				`resources: [pods], operations: ["*"]}]}, ` + never, allowed,
		},
		{
			"one of another version", `matchConstraints: {resourceRules: [{PODS}], ` +
				`excludeResourceRules: [{apiGroups: [""], apiVersions: [v3], resources: [pods], ` +
				`operations: ["*"]}]}, ` + never, denied,
		},
		{
			"own rules replace the shared ones",
			`matchConstraints: {resourceRules: [{SECRETS}]}, validations: [{name: v, expression: "false", ` +
				`message: never, matchRules: [{PODS}]}]`, denied,
		},
	} {
		request := createPod()
		request.RequestResource = &backendv1.GroupVersionResource{Version: "v2", Resource: "pods"}
		if got := summary(client.Validate(t.Context(),
			&backendv1.ValidateRequest{Request: request, Params: policyOf(t, c[1])})); !strings.Contains(got, c[2]) {
			t.Errorf("%s: got %.300s, want %s", c[0], got, c[2])
		}
	}
}

func TestAWithheldValueFailsEachReaderOfAVariable(t *testing.T) {
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	request := createPod()
	request.Object = []byte(`{"data":{"k":""}}`)
	request.Withheld = []backendv1.Include{backendv1.Include_INCLUDE_SECRET_DATA}
	got := summary(client.Validate(t.Context(), &backendv1.ValidateRequest{Request: request,
		Params: policyOf(t, `params: {k: ""},
		variables: [{name: same, expression: "object.data == {'k': ''}"}, {name: data, expression: object.data},
			{name: one, expression: "1"}],
		validations: [{name: a, expression: variables.same}, {name: b, expression: "variables.same || true"},
			{name: c, expression: "'k' in variables.data"}, {name: d, expression: params == variables.data},
			{name: e, expression: "object.data == params && variables.one == 1"},
			{name: f, expression: variables.one == 1}]`)}))
	harness.WantText(t, got, "failed [a b d e]", "grant SecretData")
}

func TestAPolicyIsDescribed(t *testing.T) {
	client := backendv1.NewBackendServiceClient(harness.Serve(t, New()))
	got, err := client.Describe(t.Context(), &backendv1.DescribeRequest{Params: policyOf(t, `
		variables: [{name: team, expression: namespaceObject.metadata.name + object.a},
			{name: unused, expression: parent.a + object.unused}],
		matchConditions: [{name: c, expression: object.b}],
		auditAnnotations: [{key: a, valueExpression: variables.team}],
		validations: [{name: v, expression: oldObject.c, messageExpression: object.d, matchRules: [{SECRETS}]}]`)})
	harness.Check(t, err)
	if fmt.Sprint(got.GetReads(), got.GetInclude(), len(got.GetRules()),
		got.GetStreaming()) != "[/a /b /c /d] [INCLUDE_NAMESPACE] 2 true" {
		t.Errorf("got %v", got)
	}
}

func TestAFaultInAPolicyIsNamed(t *testing.T) {
	client := backendv1.NewBackendServiceClient(harness.Serve(t, New()))
	const valid = `, validations: [{name: v, expression: "true"}]`
	for _, c := range [][2]string{
		{
			`validations: [{name: v, expression: "true &&\n  resource.Get('v1') == null"}]`,
			`params.validations[0].expression: in "v", line 2, column 3: undeclared reference to 'resource'`,
		},
		{
			`variables: [{name: a, expression: variables.b}, {name: b, expression: "1"}]` + valid,
			`params.variables[0].expression: in "a", line 1, column 10: undefined field 'b'`,
		},
		{
			`variables: [{name: a, expression: "dyn(variables).a"}]` + valid,
			"column 5: variables can only be used as variables.NAME",
		},
		{`variables: [{name: a-b, expression: "1"}]` + valid, `variables[0].name: "a-b" is not a CEL identifier`},
		{
			`variables: [{name: a, expression: "1"}, {name: a, expression: "1"}]` + valid,
			`variables[1].name: "a" is given twice`,
		},
		{
			`variables: [{name: a, expression: "1"}], validations: [{name: v, expression: variables.a}]`,
			"must give a bool, not the type int",
		},
		{
			`matchConditions: [{name: c, expression: "1"}]` + valid,
			`matchConditions[0].expression: in "c", it must give a bool`,
		},
		{`matchConditions: [{expression: "true"}]` + valid, "matchConditions[0].name: is required"},
		{
			`matchConditions: [{name: c, expression: "true"}, {name: c, expression: "true"}]` + valid,
			`matchConditions[1].name: "c" is given twice`,
		},
		{`auditAnnotations: [{key: a/b, valueExpression: "''"}]`, `auditAnnotations[0].key: "a/b" must be`},
		{`auditAnnotations: [{key: validations, valueExpression: "''"}]`, "is taken"},
		{
			`auditAnnotations: [{key: a, valueExpression: "''"}, {key: a, valueExpression: "''"}]`,
			`auditAnnotations[1].key: "a" is given twice`,
		},
		{`auditAnnotations: [{key: a, valueExpression: "1"}]`, `valueExpression: in "a", it must give a string`},
		{
			`auditAnnotations: [{key: a, valueExpression: "''"}], matchConstraints: {}`,
			"matchConstraints.resourceRules: must not be empty",
		},
		{
			`matchConstraints: {resourceRules: [{PODS}], excludeResourceRules: [{PODS}, {}]}` + valid,
			"matchConstraints.excludeResourceRules: rule 1",
		},
		{
			`matchConstraints: {resourceRules: [{PODS}], objectSelector: {}}` + valid,
			`unknown field "matchConstraints.objectSelector"`,
		},
	} {
		_, err := client.Describe(t.Context(), &backendv1.DescribeRequest{Params: policyOf(t, c[0])})
		if status.Code(err) != grpccodes.InvalidArgument || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("got %v, want %s", err, c[1])
		}
	}
}

func TestTheDocumentedPoliciesPassTheContract(t *testing.T) {
	address := harness.Serve(t, withObjects(t)).Target()
	blocks := harness.CodeBlocks(t, "docs/cel.md", "yaml")
	if len(blocks) == 0 {
		t.Fatal("the page has no example")
	}
	if testing.Short() { // One example gives the race detector enough, and make runs them all without it.
		blocks = blocks[:1]
	}
	for _, block := range blocks {
		var backend struct {
			Spec struct{ Params json.RawMessage }
		}
		harness.Check(t, yaml.Unmarshal([]byte(block), &backend))
		contract.Test(t, address, contract.Options{
			Plaintext: true, Strict: true, Timeout: time.Minute, Params: backend.Spec.Params,
		})
	}
}
