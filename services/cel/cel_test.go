package cel

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/go-cmp/cmp"
	grpccodes "google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/sdk"
)

type fields = map[string]any

func rulesFor(resource string) []fields {
	return []fields{{
		"apiGroups": []string{""}, "apiVersions": []string{"v1"}, "resources": []string{resource},
		"operations": []string{"*"},
	}}
}

// paramsOf gives each validation a name and rules for Pods, unless it has its own.
func paramsOf(t *testing.T, validations ...fields) []byte {
	t.Helper()
	for i, v := range validations {
		for key, value := range (fields{"name": fmt.Sprint("v", i), "matchRules": rulesFor("pods")}) {
			if _, ok := v[key]; !ok {
				v[key] = value
			}
		}
	}
	data, err := json.Marshal(fields{"validations": validations})
	harness.Check(t, err)
	return data
}

func createPod() *backendv1.Request {
	return &backendv1.Request{
		Kind:      &backendv1.GroupVersionKind{Version: "v1", Kind: "Pod"},
		Resource:  &backendv1.GroupVersionResource{Version: "v1", Resource: "pods"},
		Operation: backendv1.Operation_OPERATION_CREATE, Name: "web", Namespace: "shop",
		UserInfo: &backendv1.UserInfo{
			Username: "dev", Groups: []string{"team"},
			Extra: map[string]*backendv1.ExtraValue{"k": {Values: []string{"v"}}},
		},
		Object:  []byte(`{"spec":{"n":9007199254740993,"cpu":"500m","list":[` + strings.Repeat("1,", 199) + `1]}}`),
		Options: []byte(`{"fieldManager":"kubectl"}`), NamespaceObject: []byte(`{"metadata":{"name":"shop"}}`),
	}
}

func mustCompiler(t *testing.T) *compiler {
	t.Helper()
	c, err := newCompiler("")
	harness.Check(t, err)
	return c
}

func inputOf(object []byte) *input {
	return newInput(&sdk.Request{Object: object}, types.NullValue, nil, nil)
}

const costly = "object.spec.list.all(a, object.spec.list.all(b, object.spec.list.all(c, a == c)))"

const tooCostly = `the object is too large for the validation "v0", which passes CEL's cost limit of 1000000`

func TestVariablesAndLibraries(t *testing.T) {
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	for _, expression := range []string{
		"type(object.spec.n) == int && object.spec.n - 9007199254740992 == 1",
		"quantity(object.spec.cpu).isLessThan(quantity('1')) && cidr('10.0.0.0/8').containsIP('10.1.1.1') && " +
			"object.spec.list.sum() == 200",
		"oldObject == null && parent == null && namespaceObject.metadata.name == request.namespace",
		"request.operation == 'CREATE' && request.name == 'web' && !request.dryRun && request.options.fieldManager " +
			"== 'kubectl'",
		"request.kind.kind == 'Pod' && request.resource.group == '' && !has(request.subResource)",
		"request.userInfo.username == 'dev' && 'team' in request.userInfo.groups && request.userInfo.extra['k'] == " +
			"['v']",
	} {
		params := paramsOf(t, fields{"expression": expression},
			fields{"expression": "!(" + expression + ")", "message": "negated"})
		reply, err := client.Validate(t.Context(), &backendv1.ValidateRequest{Request: createPod(), Params: params})
		if err != nil || reply.GetVerdict().GetDeny().GetMessage() != "negated" {
			t.Errorf("%s: got %v, %v", expression, reply, err)
		}
	}
}

func TestVerdicts(t *testing.T) {
	harness.Computes(t)
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	denied := func(message, names string) string {
		return fmt.Sprintf(
			`deny {message: %q code: 403 reason: "Forbidden"} audit_annotations {key: "validations" value: %q}`,
			message, names)
	}
	const complete = " findings_complete: true"
	finding := func(rule, message string) string {
		return fmt.Sprintf(` findings {rule: %q severity: SEVERITY_WARNING message: %q reads: ""}`, rule, message)
	}
	for name, c := range map[string]struct {
		validations   []fields
		want, failure string
	}{
		"only matching validations run": {
			[]fields{{"expression": "true"}, {"expression": "false", "matchRules": rulesFor("secrets")}}, "allow {}",
			"",
		},
		"none matches": {
			[]fields{{"expression": "false", "matchRules": rulesFor("secrets")}}, "allow {}", "",
		},
		"all that fire are reported": {
			[]fields{
				{"expression": "false", "messageExpression": "'no ' + request.name"}, {"expression": "true"},
				{"expression": "false"},
			},
			denied(`no web; failed the validation "v2"`, "v0,v2") + finding("v0", "no web") + finding("v2",
				`failed the validation "v2"`) + complete, "",
		},
		"Invalid": {
			[]fields{{
				"expression": "false", "message": "no", "reason": "Invalid", "field": "spec.n", "severity": "Critical",
			}},
			`deny {message: "no" code: 422 reason: "Invalid" details {name: "web" kind: "Pod"
				causes {reason: "FieldValueInvalid" message: "no" field: "spec.n"}}}
			audit_annotations {key: "validations" value: "v0"}
			findings {rule: "v0" severity: SEVERITY_CRITICAL message: "no" field: "spec.n" reads: ""}` + complete,
			"",
		},
		"a broken messageExpression": {
			[]fields{{"expression": "false", "messageExpression": "parent.absent", "message": "no"}},
			denied("no", "v0") + finding("v0", "no") + complete, "",
		},
		"a failure hides no denial": {
			[]fields{{"expression": "object.absent"}, {"expression": "false", "message": "no"}},
			denied("no", "v1") + finding("v1", "no") +
				` warnings: "the validation \"v0\" could not be evaluated" failed_rules: "v0"`, "",
		},
		"a missing field": {
			[]fields{{"expression": "true"}, {"expression": "object.absent"}}, "",
			`validation "v1": no such key: absent`,
		},
		"no bool": {[]fields{{"expression": "object.spec.cpu"}}, "", "gave the type string, not bool"},
		"too costly": {
			[]fields{{"expression": costly}}, denied(tooCostly, "v0") + finding("v0", tooCostly) + complete, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			reply, err := client.Validate(t.Context(),
				&backendv1.ValidateRequest{Request: createPod(), Params: paramsOf(t, c.validations...)})
			if c.failure != "" {
				if err == nil || !strings.Contains(err.Error(), c.failure) {
					t.Errorf("got %v, %v", reply, err)
				}
				return
			}
			harness.Check(t, err)
			var want backendv1.Verdict
			harness.Check(t, prototext.Unmarshal([]byte(c.want), &want))
			if diff := cmp.Diff(&want, reply.GetVerdict(), protocmp.Transform()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestEvaluationStopsWhenTimeIsUp(t *testing.T) {
	v, err := mustCompiler(t).compile(costly, celgo.BoolType)
	harness.Check(t, err)
	ctx, cancel := context.WithDeadline(t.Context(), time.Now())
	defer cancel()
	if _, err := v.evaluate(ctx, inputOf(createPod().GetObject())); err == nil ||
		!strings.Contains(err.Error(), "interrupted") {
		t.Errorf("got %v", err)
	}
}

func TestDescribe(t *testing.T) {
	client := backendv1.NewBackendServiceClient(harness.Serve(t, New()))
	for _, c := range []struct {
		validation fields
		namespace  bool
	}{
		{fields{"expression": "object.namespaceObject == 'namespaceObject'"}, false},
		{fields{"expression": "has(namespaceObject.metadata.labels)"}, true},
		{fields{"expression": "true", "messageExpression": "namespaceObject.metadata.name"}, true},
	} {
		params := paramsOf(t, c.validation, fields{"expression": "true"},
			fields{"expression": "true", "matchRules": rulesFor("secrets")})
		got, err := client.Describe(t.Context(), &backendv1.DescribeRequest{Params: params})
		harness.Check(t, err)
		var resources []string
		for _, rule := range got.GetRules() {
			resources = append(resources, rule.GetResources()...)
		}
		if !slices.Equal(resources, []string{"pods", "secrets"}) ||
			slices.Contains(got.GetInclude(), backendv1.Include_INCLUDE_NAMESPACE) != c.namespace {
			t.Errorf("%v: got %v", c.validation, got)
		}
	}
	for want, validations := range map[string][]fields{
		"validations: must not be empty": nil,
		"[0].name: is required":          {{"expression": "true", "name": ""}},
		`[1].name: "v0" is given twice`: {
			{"expression": "true"}, {"expression": "true", "name": "v0"},
		},
		"[0].matchRules: must not be empty": {{"expression": "true", "matchRules": nil}},
		`[0].matchRules: in "v0", rule 0: resources`: {{
			"expression": "true", "matchRules": rulesFor("Pod"),
		}},
		`[0].expression: in "v0", it is required`:                 {{}},
		`[0].expression: in "v0", line 1, column 4: Syntax error`: {{"expression": "1 +"}},
		"undefined field 'user'":                                  {{"expression": "request.user == ''"}},
		`[0].expression: in "v0", it must give a bool`:            {{"expression": "1"}},
		`[0].messageExpression: in "v0", it must give a`:          {{"expression": "true", "messageExpression": "1"}},
		"[0].reason":                          {{"expression": "true", "reason": "Nope"}},
		`unknown field "validations[0].mesg"`: {{"expression": "true", "mesg": ""}},
	} {
		_, err := client.Describe(t.Context(), &backendv1.DescribeRequest{Params: paramsOf(t, validations...)})
		if status.Code(err) != grpccodes.InvalidArgument || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOnlyTheGatewaySaysWhatIsHousekeeping(t *testing.T) {
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	request := createPod()
	request.Operation = backendv1.Operation_OPERATION_UPDATE
	request.OldObject = []byte(`{"metadata":{"deletionTimestamp":"2026-01-01T00:00:00Z","finalizers":["a","b"]}}`)
	request.Object = []byte(`{"metadata":{"deletionTimestamp":"2026-01-01T00:00:00Z","finalizers":["a"]}}`)
	for _, request.View = range [][]string{nil, {"/metadata/finalizers"}} {
		for _, request.Housekeeping = range []bool{false, true} {
			reply, err := client.Validate(t.Context(), &backendv1.ValidateRequest{
				Request: request, Params: paramsOf(t, fields{"expression": "'b' in object.metadata.finalizers"}),
			})
			if err != nil || (reply.GetVerdict().GetDeny() == nil) != request.Housekeeping {
				t.Errorf("view %q, housekeeping %t: got %v, %v", request.View, request.Housekeeping, reply, err)
			}
		}
	}
}

func TestAWithheldValueFailsWhatReadsIt(t *testing.T) {
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	secret := []byte(`{"metadata": {"labels": {"a": ""}, "annotations": {"a": "", "b": "", "c": "seen", ` +
		`"kubectl.kubernetes.io/last-applied-configuration": ""}}, "data": {"k": "", "l": ""}}`)
	for expression, reads := range map[string]bool{
		"object.data == oldObject.data": true, "object == oldObject": true, "{'k': '', 'l': ''} == object.data": true,
		"'' == object.data.k":      true,
		"size(object.data.k) == 0": true, "object.data.all(k, object.data[k] == oldObject.data[k])": true,
		"object.data.all(k, v, v == '')":    true,
		"[object.data] == [oldObject.data]": true, "object.data in [oldObject.data]": true,
		"object.data[?'k'].orValue('') == ''":       true,
		"object.data[?'k'] == oldObject.data[?'k']": true, "object.data[?'k'].hasValue()": true,
		"object.metadata.annotations == oldObject.metadata.annotations": true,
		"object.metadata.annotations.a == ''":                           true,

		"has(object.data.k) && !has(object.data.m)": false, "'k' in object.data && !('m' in object.data)": false,
		"size(object.data) == 2":                  false,
		"object.data.all(k, k in oldObject.data)": false, "object.metadata.labels == oldObject.metadata.labels": false,
		"object.metadata.annotations.all(k, k in oldObject.metadata.annotations)":  false,
		"object.metadata.annotations.c == 'seen'":                                  false,
		"has(object.metadata.annotations.a) && 'b' in object.metadata.annotations": false,
		"object.metadata.labels.a == ''":                                           false,
		"object.?data.orValue({}).exists(k, k == 'l')":                             false,
	} {
		for _, withheld := range [][]backendv1.Include{{backendv1.Include_INCLUDE_SECRET_DATA}, nil} {
			reply, err := client.Validate(t.Context(), &backendv1.ValidateRequest{
				Params: paramsOf(t, fields{"expression": expression, "matchRules": rulesFor("secrets")}),
				Request: &backendv1.Request{
					Resource:  &backendv1.GroupVersionResource{Version: "v1", Resource: "secrets"},
					Operation: backendv1.Operation_OPERATION_UPDATE,
					Object:    secret, OldObject: secret, Withheld: withheld,
				},
			})
			if fails := reads && withheld != nil; fails != strings.Contains(fmt.Sprint(err), "grant SecretData") ||
				!fails && reply.GetVerdict().GetAllow() == nil {
				t.Errorf("%s, withheld %v: got %v, %v", expression, withheld, reply, err)
			}
		}
	}
}

// The cost is the only thing that the loops' conditions may change, and only downwards.
func TestLoopsKeepTheirResultsAndNearlyTheirCost(t *testing.T) {
	c := mustCompiler(t)
	for _, source := range []string{
		"object.spec.list.all(a, a == 1)", "object.spec.list.exists(a, a == 2)",
		"object.spec.list.exists_one(a, a == 1)",
		"object.spec.list.map(a, string(a) + object.spec.cpu).filter(s, s.matches('^1')).size() == 200",
		"object.spec.list.all(a, object.spec.list.exists(b, a in object.spec.list && b == a))",
		"object.spec.?cpu.optMap(c, c + c).hasValue()",
	} {
		ours, err := c.compile(source, celgo.BoolType)
		harness.Check(t, err)
		checked, _ := c.env.Compile(source)
		plain, err := c.env.Program(checked)
		harness.Check(t, err)
		in := inputOf(createPod().GetObject())
		got, gotDetails, _ := ours.program.Eval(in)
		want, wantDetails, _ := plain.Eval(in)
		if cost, usual := *gotDetails.ActualCost(), *wantDetails.ActualCost(); got != want || cost > usual ||
			cost < usual*2/3 {
			t.Errorf("%s: %v at a cost of %d, want %v at %d", source, got, cost, want, usual)
		}
	}
}
