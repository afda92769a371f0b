// Package cel is the bundled backend that validates requests with CEL expressions.
package cel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/services/sdk"
)

type params struct {
	Validations []validationSpec `json:"validations"`
}

// New returns the backend.
func New() *sdk.Backend {
	b := sdk.NewWithParams(setup)
	b.DenyOversize = true
	return b
}

func setup(p params) ([]sdk.Handler, error) {
	if len(p.Validations) == 0 {
		return nil, errors.New("params.validations: must not be empty")
	}
	env, err := newEnvironment()
	if err != nil {
		return nil, err
	}
	var all policy
	var rules []registrationv1.RuleWithOperations
	for i, spec := range p.Validations {
		if slices.ContainsFunc(all, func(v *validation) bool { return v.Name == spec.Name }) {
			return nil, fmt.Errorf("params.validations[%d].name: %q is given twice", i, spec.Name)
		}
		v, err := newValidation(env, spec)
		if err != nil {
			return nil, fmt.Errorf("params.validations[%d].%w", i, err)
		}
		all = append(all, v)
		rules = append(rules, spec.MatchRules...)
	}
	match, err := sdk.Rules(rules...)
	if err != nil {
		return nil, err
	}
	for _, v := range all {
		match = match.Include(v.needs()...)
	}
	// matchRules are the operator's own word on what is checked, so what pinned
	// rules send beyond them is allowed.
	return []sdk.Handler{sdk.RawValidator(match, all.validate), sdk.RawValidator(sdk.Undeclared(), all.validate)}, nil
}

// policy is the validations of one set of params.
type policy []*validation

func (p policy) validate(ctx context.Context, request *sdk.Request) (sdk.Verdict, error) {
	// A gateway of the first release does not say what is housekeeping.
	if request.Housekeeping || request.Operation == admissionv1.Update && onlyRemovesFinalizers(request) {
		return sdk.Allow(), nil
	}
	in := newInput(request)
	verdict := sdk.Allow()
	var fired []string
	var failures []error
	for _, v := range p {
		if !v.match.Covers(request) {
			continue
		}
		switch holds, err := v.holds(ctx, in); {
		// As a failure, it would let padding get an object past a rule that fails open.
		case isTooCostly(err) && request.Operation != admissionv1.Delete:
			verdict = verdict.And(v.denyAsTooCostly())
			fired = append(fired, v.Name)
		case err != nil:
			failures = append(failures, fmt.Errorf("validation %q: %w", v.Name, err))
			// For a reply that denies. The error may quote a value that the client cannot read.
			verdict = verdict.WithWarning("the validation %q could not be evaluated", v.Name)
		case !holds:
			verdict = verdict.And(v.deny(ctx, in))
			fired = append(fired, v.Name)
		}
	}
	if len(fired) == 0 {
		return verdict, errors.Join(failures...)
	}
	return verdict.WithAuditAnnotation("validations", strings.Join(fired, ",")), nil
}
