package cel

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/subresource"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestAMutationCannotHideASubresourceFromAValidation(t *testing.T) {
	client := backendv1.NewBackendServiceClient(harness.Serve(t, New()))
	debug := subresource.Of(&backendv1.Request{
		Resource:    &backendv1.GroupVersionResource{Version: "v1", Resource: "pods"},
		SubResource: "ephemeralcontainers", Operation: backendv1.Operation_OPERATION_UPDATE,
	})
	rules := func(resources string) (all []fields) {
		for resource := range strings.FieldsSeq(resources) {
			all = append(all, rulesFor(resource)...)
		}
		return all
	}
	for _, c := range []struct {
		validated, mutated string
		followed           bool
	}{
		{"pods", "pods/ephemeralcontainers", true},
		{"pods", "pods/*", true},
		{"pods", "pods", true},
		{"pods pods/ephemeralcontainers", "pods/ephemeralcontainers", false},
		{"services", "pods", false},
	} {
		mutation := fields{"name": "m", "patchType": "JSONPatch", "expression": "[]"}
		validation := fields{"name": "v", "expression": "allContainers(object).all(c, c.image.startsWith('ours/'))"}
		// Either role may be the one that takes its rules from matchConstraints.
		for _, shared := range []string{c.validated, c.mutated} {
			validation["matchRules"], mutation["matchRules"] = rules(c.validated), nil
			if shared == c.validated {
				validation["matchRules"], mutation["matchRules"] = nil, rules(c.mutated)
			}
			params, err := json.Marshal(fields{
				"matchConstraints": fields{"resourceRules": rules(shared)},
				"validations":      []fields{validation}, "mutations": []fields{mutation},
			})
			harness.Check(t, err)
			description, err := client.Describe(t.Context(), &backendv1.DescribeRequest{Params: params})
			harness.Check(t, err)
			v := subresource.Validator{Rules: description.GetRules(), Description: description}
			if followed := v.CoversParent(debug) && !v.Names(debug); followed != c.followed {
				t.Errorf("a validation of %s beside a mutation of %s: followed is %t", c.validated, c.mutated, followed)
			}
		}
	}
}
