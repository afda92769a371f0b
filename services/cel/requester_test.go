package cel

import (
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/proto/admitgate/backend/requester"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestWhatDependsOnAnUnknownUser(t *testing.T) {
	client := backendv1.NewValidatorServiceClient(harness.Serve(t, New()))
	const (
		allowed, denied, unknown = "allowed", "denied", "unknown"
		isCI                     = "request.userInfo.username == 'ci'"
		goodObject, badObject    = "has(object.spec)", "!has(object.spec)"
	)
	for _, c := range []struct{ condition, expression, want string }{
		{"true", isCI, unknown},
		{"true", "!(" + isCI + ")", unknown},
		{"true", "variables.ci", unknown},
		{"true", "'ops' in request.?userInfo.?groups.orValue([])", unknown},
		{"true", "!has(request.userInfo.uid)", unknown},
		{"true", isCI + " || " + goodObject, allowed},
		{"true", isCI + " && " + badObject, denied},
		{"true", "request.operation == 'DELETE'", denied},
		{"false", isCI, allowed},
		{"!(" + isCI + ")", badObject, denied},
		{"!(" + isCI + ")", "false", unknown},
		{isCI, badObject, unknown},
		{isCI, goodObject, allowed},
	} {
		request := createPod()
		request.UserInfo = &backendv1.UserInfo{
			Username: "anybody", Extra: map[string]*backendv1.ExtraValue{requester.UnknownKey: {}},
		}
		reply, err := client.Validate(t.Context(), &backendv1.ValidateRequest{Request: request, Params: policyOf(t,
			`variables: [{name: ci, expression: "`+isCI+`"}], matchConditions: [{name: c, expression: "`+c.condition+
				`"}], validations: [{name: v, expression: "`+c.expression+`"}]`)})
		harness.Check(t, err)
		// What is unknown must be a denial, or a user who forges the mark would get past the rule.
		got := allowed
		if v := reply.GetVerdict(); v.GetDeny() != nil {
			got = map[string]string{"": denied, requester.Field: unknown}[v.GetFindings()[0].GetField()]
		}
		if got != c.want {
			t.Errorf("if %s, then %s: got %s, want %s", c.condition, c.expression, got, c.want)
		}
	}
}
