package cel

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/interpreter"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/internal/params/celparams"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/cel/internal/patch"
	"github.com/admitgate/admitgate/services/sdk"
)

// A mutation's value can hold one part many times. These bound it before it is written out.
const maxPatchSteps, maxPatchTextBytes = 200_000, 8 << 20

var errPatchTooLarge = interpreter.EvalCancelledError{
	Cause: interpreter.CostLimitExceeded, Message: "operation cancelled: the patch would be too large",
}

// mutation is a compiled celparams.Mutation.
type mutation struct {
	name  string
	rules ruleList
	form  registrationv1.PatchType
	*expression
}

// newMutation returns an error that starts with the field at fault.
func newMutation(
	c *compiler, spec celparams.Mutation, shared []registrationv1.NamedRuleWithOperations,
) (*mutation, error) {
	spec.MatchRules = spec.RulesOr(shared)
	switch {
	case spec.Name == "":
		return nil, errors.New("name: is required")
	case len(spec.MatchRules) == 0:
		return nil, fmt.Errorf("matchRules: must not be empty in %q, unless there are matchConstraints.resourceRules",
			spec.Name)
	case patch.ResultTypes(spec.PatchType) == nil:
		return nil, fmt.Errorf("patchType: in %q, %q is not ApplyConfiguration or JSONPatch", spec.Name, spec.PatchType)
	}
	rules, err := newRuleList(spec.MatchRules)
	if err != nil {
		return nil, fmt.Errorf("matchRules: in %q, %w", spec.Name, err)
	}
	e, err := c.compileMutation(spec)
	if err != nil {
		return nil, fmt.Errorf("expression: in %q, %w", spec.Name, err)
	}
	return &mutation{name: spec.Name, rules: rules, form: spec.PatchType, expression: e}, nil
}

// compileMutation returns an expression whose usage has the places of its patch too.
func (c *compiler) compileMutation(spec celparams.Mutation) (*expression, error) {
	checked, err := c.check(spec.Expression)
	if err != nil {
		return nil, err
	}
	e, err := c.compileChecked(spec.Expression, checked)
	if err != nil {
		return nil, err
	}
	if err := e.asResult(patch.ResultTypes(spec.PatchType)); err != nil {
		return nil, err
	}
	// The derivation has seen each JSONPatch, also those of variables.
	if spec.PatchType == registrationv1.PatchTypeJSONPatch {
		return e, nil
	}
	places := patch.ConfigurationPlaces(checked.NativeRep().Expr())
	if isOnlyForCustomResources(spec.MatchRules) && slices.ContainsFunc(places, isBeyondMetadata) {
		return nil, errors.New("there is no schema for a custom resource, " + patch.NoSchema)
	}
	e.derived.Usage.AddWrites(places)
	return e, errors.Join(c.budget.AddPlaces(maps.Keys(e.derived.Usage)), patch.LoadSchemas())
}

func isOnlyForCustomResources(rules []registrationv1.NamedRuleWithOperations) bool {
	return !slices.ContainsFunc(rules, func(rule registrationv1.NamedRuleWithOperations) bool {
		return slices.Contains(rule.APIGroups, "*") || slices.ContainsFunc(rule.APIGroups, patch.IsBuiltinGroup)
	})
}

// isBeyondMetadata is false for the whole object, which stands for a patch of which nothing is known.
func isBeyondMetadata(place string) bool {
	field, _, _ := strings.Cut(strings.TrimPrefix(place, "/"), "/")
	return !slices.Contains([]string{"", "metadata", "apiVersion", "kind"}, field)
}

// applyAll returns the JSON Patch of some mutations, each of which sees what the ones before have made of the object.
// It stops at the first that fails, and returns that.
func (p *policy) applyAll(ctx context.Context, mutations []*mutation, in *input) ([]byte, []failedExpression) {
	failure := func(m *mutation, err error) []failedExpression {
		return []failedExpression{{"mutation", m.name, m.expression, err}}
	}
	document, err := patch.NewDocument(in.request.Object, slices.Contains(in.request.Withheld, sdk.IncludeSecretData))
	if err != nil {
		return nil, failure(mutations[0], err)
	}
	document.WithoutDefaults = p.kyverno
	for _, m := range mutations {
		changed, err := m.apply(ctx, in, document)
		if err != nil {
			return nil, failure(m, err)
		}
		if changed {
			next := *in.request
			next.Object = document.Object()
			in = in.with(&next)
		}
	}
	result, err := document.Patch()
	if err != nil {
		return nil, failure(mutations[len(mutations)-1], err)
	}
	return result, nil
}

func (m *mutation) apply(ctx context.Context, in *input, document *patch.Document) (changed bool, err error) {
	value, err := m.evaluate(ctx, in)
	if err != nil {
		return false, err
	}
	size := meter.MeasureUpTo(value, maxPatchSteps)
	if size.Steps() > maxPatchSteps || size.TextBytes > maxPatchTextBytes {
		return false, errPatchTooLarge
	}
	changed, err = document.Apply(m.form, value)
	switch {
	case errors.Is(err, patch.ErrTooLarge):
		return false, errPatchTooLarge
	case err != nil:
		return false, normalizeError(err)
	}
	return changed, nil
}
