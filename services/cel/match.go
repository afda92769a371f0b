package cel

import (
	"context"
	"errors"
	"fmt"
	"slices"

	celgo "github.com/google/cel-go/cel"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/services/sdk"
)

// ruleList matches what any of its rules matches.
type ruleList []namedRule

type namedRule struct {
	match sdk.Match
	names []string // none for any
}

func newRuleList(specs []registrationv1.NamedRuleWithOperations) (ruleList, error) {
	// All at once, so that an error has the rule's index.
	if _, err := matchOf(specs...); err != nil {
		return nil, err
	}
	list := make(ruleList, len(specs))
	for i, spec := range specs {
		list[i].match, _ = matchOf(spec)
		list[i].names = spec.ResourceNames
	}
	return list, nil
}

func matchOf(specs ...registrationv1.NamedRuleWithOperations) (sdk.Match, error) {
	var rules []registrationv1.RuleWithOperations
	for _, spec := range specs {
		rules = append(rules, spec.RuleWithOperations)
	}
	return sdk.Rules(rules...)
}

func (l ruleList) covers(request *sdk.Request) bool {
	return slices.ContainsFunc(l, func(rule namedRule) bool {
		return (len(rule.names) == 0 || slices.Contains(rule.names, request.Name)) && rule.match.Covers(request)
	})
}

// excludes also tries the version that the client used, which the apiserver may have converted.
func (l ruleList) excludes(request *sdk.Request) bool {
	if len(l) == 0 {
		return false
	}
	original := *request
	original.Resource = request.RequestResource
	return l.covers(request) || original.Resource.Resource != "" && l.covers(&original)
}

// condition is one of the matchConditions.
type condition struct {
	name string
	*expression
}

// newCondition returns an error that starts with the field at fault.
func newCondition(c *compiler, spec registrationv1.MatchCondition) (condition, error) {
	if spec.Name == "" {
		return condition{}, errors.New("name: is required")
	}
	e, err := c.compile(spec.Expression, celgo.BoolType)
	if err != nil {
		return condition{}, fmt.Errorf("expression: in %q, %w", spec.Name, err)
	}
	return condition{spec.Name, e}, nil
}

// allHold returns the conditions that failed only if none is false.
func allHold(ctx context.Context, all []condition, in *input) (bool, []failedExpression) {
	var failures []failedExpression
	for _, c := range all {
		holds, err := evaluateAs[bool](ctx, c.expression, in)
		switch {
		case err != nil:
			failures = append(failures, failedExpression{"match condition", c.name, c.expression, err})
		case !holds:
			return false, nil
		}
	}
	return len(failures) == 0, failures
}
