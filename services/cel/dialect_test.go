package cel

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/sdk"
)

// The comparison with kube-apiserver is in test/policies. These cases are about what it has no counterpart for.
func TestDialectAndDenyOnError(t *testing.T) {
	harness.Computes(t)
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	const (
		both    = "dialect: ValidatingAdmissionPolicy, denyOnError: true, "
		secrets = `matchConstraints: {resourceRules: [{SECRETS}]}, validations: [{name: v, ` +
			`expression: "object.data[object.data.key] == ''"}]`
	)
	asSecret := func(r *backendv1.Request) {
		r.Kind.Kind = "Secret"
		r.Resource.Resource = "secrets"
		r.Object = []byte(`{"data":{"key":"aHVudGVyMg=="}}`)
	}
	for _, c := range []struct {
		name, params string
		change       func(*backendv1.Request)
		want         string
	}{
		{"a later fault is still a finding, so that to waive the first is not enough",
			both + `validations: [{name: v, expression: object.spec.n < 0, message: first}, ` +
				`{name: w, expression: object.absent}, {name: x, expression: object.spec.cpu == ''}]`, nil,
			`denied: first, complete true, failed [], map[validations:v,w,x] v["/spec/n"] w[""] x["/spec/cpu"]`},
		{
			"without denyOnError an error is a failure",
			`dialect: ValidatingAdmissionPolicy, validations: [{name: v, expression: object.absent}]`, nil,
			"failed [v]",
		},
		{
			"and padding is denied",
			`dialect: ValidatingAdmissionPolicy, validations: [{name: v, expression: "COSTLY"}]`, nil,
			"denied: the object is too large",
		},
		{
			"an error does not quote a secret value", both + secrets, asSecret,
			"resulted in error: (withheld, since it may quote a secret value), complete",
		},
		{"a missing grant is no fault of the request", both + secrets, func(r *backendv1.Request) {
			asSecret(r)
			r.Object = []byte(`{"data":{"key":""}}`)
			r.Withheld = []backendv1.Include{backendv1.Include_INCLUDE_SECRET_DATA}
		}, "failed [v]"},
		{
			"orValue passes on what is not optional",
			both + `validations: [{name: v, expression: "object.spec.orValue({}).n > 0"}]`, nil, "allowed",
		},
		{
			"but not in the default dialect",
			`validations: [{name: v, expression: "object.spec.orValue({}).n > 0"}]`, nil, "no such overload",
		},
		{
			"a range of a negative size is empty",
			both + `validations: [{name: v, expression: "lists.range(0 - object.spec.n) == []"}]`, nil, "allowed",
		},
		{
			"Kyverno denies on a validation's error without denyOnError",
			`dialect: Kyverno, validations: [{name: v, expression: object.absent}]`, nil, "denied: expression",
		},
		{
			"but not on a condition's", `dialect: Kyverno, matchConditions: [{name: c, expression: object.absent}], ` +
				`validations: [{name: v, expression: "false"}]`, nil, "failed [c]",
		},
		{
			"an unknown dialect", `dialect: Rego, validations: [{name: v, expression: "true"}]`, nil,
			`params.dialect: "Rego" is not`,
		},
	} {
		request := createPod()
		if c.change != nil {
			c.change(request)
		}
		got := summary(client.Validate(t.Context(), &backendv1.ValidateRequest{
			Request: request, Params: policyOf(t, c.params),
		}))
		if !strings.Contains(got, c.want) {
			t.Errorf("%s:\ngot  %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestRunningOutOfTimeIsNoDenial(t *testing.T) {
	var spec params
	harness.Check(t, json.Unmarshal(policyOf(t, `denyOnError: true, variables: [{name: a, expression: "COSTLY"}],
		validations: [{name: v, expression: "COSTLY"}, {name: w, expression: variables.a}]`), &spec))
	p, err := newPolicy(spec, newResources())
	harness.Check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	verdict, err := p.validate(ctx, &sdk.Request{
		Resource: metav1.GroupVersionResource{Version: "v1", Resource: "pods"}, Operation: admissionv1.Create,
		Object: createPod().GetObject(),
	})
	if err == nil || verdict.Denial() != nil {
		t.Errorf("got %v, %v, want a failure", verdict.Denial(), err)
	}
}
