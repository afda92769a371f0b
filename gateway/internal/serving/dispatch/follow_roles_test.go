package dispatch_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func appsRule(resource, operations string) string {
	return fmt.Sprintf("{apiGroups: [apps], apiVersions: [v1], resources: [%s], operations: [%s]}",
		resource, operations)
}

// inBothRoles returns the description of a backend with a rule for each role, after it has been through a status.
func inBothRoles(mutated, validated string) *backendv1.DescribeResponse {
	parse := func(rule string) []*backendv1.Rule {
		return fake.Config("any", "rules: ["+rule+"]").Spec.Overrides().GetRules()
	}
	description := fake.Everything()
	description.ValidatorRules = parse(validated)
	description.Rules = slices.Concat(parse(mutated), parse(validated))
	return apis.NewDescription(description).Proto()
}

func TestAMutatorsRulesDoNotChangeWhatTheValidatorFollows(t *testing.T) {
	var (
		scale     = appsRule("deployments/scale", "UPDATE")
		writes    = appsRule("deployments", "CREATE, UPDATE")
		creations = appsRule("deployments", "CREATE")
		updates   = appsRule("deployments", "UPDATE")
		others    = appsRule("statefulsets", "UPDATE")
	)
	const reads = "reads: [/spec/replicas], "
	for name, c := range map[string]struct{ mutated, validated, spec, want string }{
		"the mutator names the scale": {scale, writes, "", "UPDATE Deployment"},
		"the mutator has a wildcard":  {appsRule("'*/*'", "UPDATE"), writes, "", "UPDATE Deployment"},
		"a selector for the parent": {
			scale, writes, "objectSelector: {matchLabels: {tier: prod}}", "UPDATE Deployment",
		},
		"the operator pins both": {
			scale, writes, "rules: [" + scale + ", " + writes + "]", "UPDATE Deployment",
		},
		"the validator names the scale":  {writes, scale, "", "UPDATE Scale"},
		"the operator asks for Exact":    {scale, writes, "subresources: Exact", "UPDATE Scale"},
		"only the mutator has a parent":  {writes, others, "", ""},
		"only the mutator has updates":   {updates, creations, "", "CREATE Deployment"},
		"the mutator has creations only": {creations, writes, "", "UPDATE Deployment"},
		"the operator pins other rules":  {others, others, "rules: [" + writes + "]", "UPDATE Deployment"},
	} {
		var seen []*backendv1.Request
		b := backend.New(fake.Config("a", reads+c.spec), inBothRoles(c.mutated, c.validated),
			fake.Recording(&seen, allow))
		decideIn(t, &oneDeployment{}, validate, scaleReview(t, 2, 5), b)
		if got := shown(seen); got != c.want {
			t.Errorf("%s: the validator is shown %q, want %q", name, got, c.want)
		}
	}

	t.Run("in a binding", func(t *testing.T) {
		var seen []*backendv1.Request
		r := scaleReview(t, 2, 5)
		offer := fake.Config("a", reads+"offeredTo: {namespaceSelector: {}}, rules: ["+scale+", "+writes+"]")
		binding := fake.Bind(offer, r.Request.GetNamespace(), "own", inBothRoles(scale, writes),
			fake.Recording(&seen, allow))
		decideIn(t, &oneDeployment{}, validate, r, backend.New(offer, nil, nil), binding)
		if got := shown(seen); got != "UPDATE Deployment" {
			t.Errorf("the validator is shown %q", got)
		}
	})
}

func shown(requests []*backendv1.Request) string {
	var parts []string
	for _, r := range requests {
		parts = append(parts, strings.TrimPrefix(r.GetOperation().String(), "OPERATION_")+" "+r.GetKind().GetKind())
	}
	return strings.Join(parts, ", ")
}
