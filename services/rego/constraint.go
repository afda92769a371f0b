package rego

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/admitgate/admitgate/proto/admitgate/backend/requester"
	"github.com/admitgate/admitgate/services/lookup"
	"github.com/admitgate/admitgate/services/sdk"
)

// A denial lists so many violations, each with so much of its message. A reply that is too large would be a failure.
const maxViolations, maxMessageBytes = 100, 2048

// constraint is one set of params, compiled.
type constraint struct {
	name       string
	match      *matcher
	template   *template
	parameters ast.Value
	inventory  *inventory
	guard      *heapGuard
	// readsUser is set if the template may depend on who writes, which a scan does not know.
	readsUser bool
}

// validate denies a request that has violations. As in Gatekeeper, an error of the Rego denies too. Only a call that
// has ended and an inventory that cannot be read are failures, which the Backend's failure policy may ignore.
// An inventory whose first list is outstanding denies with 429 instead, except on DELETE.
func (c *constraint) validate(ctx context.Context, request *sdk.Request) (sdk.Verdict, error) {
	r, err := newReview(request)
	if err != nil {
		return sdk.Verdict{}, err
	}
	if matches, err := c.match.matches(r); err != nil || !matches {
		return sdk.Allow(), err
	}
	if _, unknown := request.UserInfo.Extra[requester.UnknownKey]; unknown && c.readsUser {
		finding := sdk.Finding{Rule: c.name, Message: requester.Message, Field: requester.Field}
		return sdk.Forbidden("[%s] %s", c.name, requester.Message).WithFinding(finding).WithFindingsComplete(), nil
	}
	input, err := r.input(c.parameters)
	if err != nil {
		return sdk.Verdict{}, err
	}
	data := newStore(c.inventory)
	limit := c.guard.newLimit(ctx)
	defer limit.release()
	messages, err := c.template.evaluate(ctx, input, data, limit)
	if err == nil {
		return c.verdict(messages), nil
	}
	if limit.exceeded {
		err = errNoMemory
	}
	if errors.Is(data.err, lookup.ErrNotListed) && request.Operation != admissionv1.Delete {
		return sdk.Deny(lookup.NotListedStatus("["+c.name+"]", data.err)), &sdk.RuleError{Rule: c.name, Err: data.err}
	}
	if failure := errors.Join(ctx.Err(), data.err); failure != nil {
		return sdk.Verdict{}, &sdk.RuleError{Rule: c.name, Err: failure}
	}
	// An object that is too large to judge must still be deletable under a failure policy that allows it.
	if errors.Is(err, errNoMemory) && request.Operation == admissionv1.Delete {
		return sdk.Verdict{}, &sdk.RuleError{Rule: c.name, Err: err}
	}
	// The SDK lets the denial stand beside the error, and marks its findings as not complete.
	return c.verdict([]string{"the template could not be evaluated: " + err.Error()}),
		&sdk.RuleError{Rule: c.name, Err: err}
}

// verdict has a finding for each message.
func (c *constraint) verdict(messages []string) sdk.Verdict {
	verdict := sdk.Allow()
	for _, message := range messages[:min(len(messages), maxViolations)] {
		if len(message) > maxMessageBytes {
			message = strings.ToValidUTF8(message[:maxMessageBytes], "") + "..."
		}
		denial := sdk.Forbidden("[%s] %s", c.name, message).WithFinding(sdk.Finding{Rule: c.name, Message: message})
		verdict = verdict.And(denial.WithFindingsComplete())
	}
	if more := len(messages) - maxViolations; more > 0 {
		return verdict.And(sdk.Forbidden("[%s] and %d more", c.name, more))
	}
	return verdict
}

// parseParameters returns input.parameters, which is an empty object if the constraint has none.
func parseParameters(text []byte) (ast.Value, error) {
	decoded, err := sdk.Decode[any](text)
	if err != nil {
		return nil, fmt.Errorf("they are not JSON: %w", err)
	}
	if decoded == nil || *decoded == nil {
		return ast.NewObject(), nil
	}
	return ast.InterfaceToValue(*decoded)
}
