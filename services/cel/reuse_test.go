package cel

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/params/celparams"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestAnswersAreReusableUnlessAnExpressionNeedsWhatIsLeftOut(t *testing.T) {
	conn := harness.Serve(t, New())
	const user, readsUser = "request.userInfo.username", "an expression reads request.userInfo"
	rule := func(expression string) fields {
		return fields{"validations": []fields{{"name": "v", "expression": expression}}}
	}
	named := rulesFor("pods")
	named[0]["resourceNames"] = []string{"web"}
	mutation := func(expression string, rules []fields) fields {
		return fields{"mutations": []fields{
			{"name": "m", "patchType": "JSONPatch", "expression": expression, "matchRules": rules},
		}}
	}
	for name, c := range map[string]struct {
		params    fields
		whyNot    string
		readsName bool
	}{
		"the object":      {params: rule("object.spec.n > 1 && oldObject == null")},
		"the namespace":   {params: rule("namespaceObject.metadata.name == request.namespace && !request.dryRun")},
		"unused variable": {params: fields{"variables": []fields{{"name": "u", "expression": user}}}},

		"metadata.name": {params: rule("object.?metadata.?name.hasValue()"), readsName: true},
		"request.name":  {params: rule("request.name != 'web'"), readsName: true},
		"resourceNames": {params: fields{"matchConstraints": fields{"resourceRules": named}}, readsName: true},
		"excluded names": {readsName: true, params: fields{
			"matchConstraints": fields{"resourceRules": rulesFor("pods"), "excludeResourceRules": named},
		}},
		"a validation's names": {readsName: true, params: fields{
			"validations": []fields{{"name": "v", "expression": "true", "matchRules": named}},
		}},
		"a mutation's names": {params: mutation("[JSONPatch{op: 'remove', path: '/spec/n'}]", named), readsName: true},
		"a written name": {
			params: mutation("[JSONPatch{op: 'add', path: '/metadata/name', value: 'x'}]", nil), readsName: true,
		},

		"validation": {params: rule(user + " != ''"), whyNot: readsUser},
		"presence":   {params: rule("has(request.userInfo)"), whyNot: readsUser},
		"options":    {params: rule("request.options != null"), whyNot: "an expression reads request.options"},
		"any field":  {params: rule("dyn(request)[object.kind] != 1"), whyNot: "an expression reads all of request"},
		"all fields": {params: rule("dyn(request) != dyn({})"), whyNot: "an expression reads all of request"},
		"authorizer": {
			params: rule("authorizer.requestResource.check('get').allowed()"),
			whyNot: "an expression asks the authorizer",
		},
		"message": {whyNot: readsUser, params: fields{
			"validations": []fields{{"name": "v", "expression": "true", "messageExpression": user}},
		}},
		"condition": {whyNot: readsUser, params: fields{
			"matchConditions": []fields{{"name": "c", "expression": user + " != ''"}},
		}},
		"annotation": {whyNot: readsUser, params: fields{
			"auditAnnotations": []fields{{"key": "a", "valueExpression": user}},
		}},
		"variable": {whyNot: readsUser, params: fields{
			"variables":   []fields{{"name": "r", "expression": "request"}},
			"validations": []fields{{"name": "v", "expression": "variables.r.userInfo.username != ''"}},
		}},
		"mutation": {
			params: mutation("[JSONPatch{op: 'add', path: '/spec/n', value: "+user+"}]", nil), whyNot: readsUser,
		},
	} {
		t.Run(name, func(t *testing.T) {
			spec := rule("true")
			spec["matchConstraints"] = fields{"resourceRules": rulesFor("pods")}
			for key, value := range c.params {
				spec[key] = value
			}
			params, err := json.Marshal(spec)
			harness.Check(t, err)
			d, err := backendv1.NewBackendServiceClient(conn).Describe(t.Context(),
				&backendv1.DescribeRequest{Params: params})
			harness.Check(t, err)
			if d.GetWhyNotReusable() != c.whyNot || (d.GetReuseMillis() > 0) != (c.whyNot == "") ||
				slices.Contains(d.GetReads(), namePointer) != c.readsName {
				t.Errorf("it describes %d ms, %q and the reads %q",
					d.GetReuseMillis(), d.GetWhyNotReusable(), d.GetReads())
			}
			request := createPod()
			request.Anonymous = true
			request.ClusterGranted = true
			_, err = backendv1.NewValidatorServiceClient(conn).Validate(t.Context(),
				&backendv1.ValidateRequest{Request: request, Params: params})
			if (err != nil) != (c.whyNot != "") {
				t.Errorf("an anonymous request gives the error %v", err)
			}
		})
	}
}

// A function whose result changes by itself would have to switch reuse off.
func TestNoFunctionTellsTheTimeOrARandomValue(t *testing.T) {
	for _, dialect := range []string{"", celparams.KyvernoDialect} {
		c, err := newCompiler(dialect)
		harness.Check(t, err)
		for _, call := range []string{"time.now()", "now()", "random()", "random('[a-z]{4}')"} {
			if _, err := c.check(call); err == nil {
				t.Errorf("%s compiles in the dialect %q", call, dialect)
			}
		}
	}
}
