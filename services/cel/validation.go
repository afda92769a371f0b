package cel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	celgo "github.com/google/cel-go/cel"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/admitgate/admitgate/services/sdk"
)

// codes holds the reasons that a ValidatingAdmissionPolicy may give.
var codes = map[metav1.StatusReason]int32{
	metav1.StatusReasonForbidden:             http.StatusForbidden,
	metav1.StatusReasonInvalid:               http.StatusUnprocessableEntity,
	metav1.StatusReasonUnauthorized:          http.StatusUnauthorized,
	metav1.StatusReasonRequestEntityTooLarge: http.StatusRequestEntityTooLarge,
}

var severities = map[string]sdk.Severity{"": sdk.Warning, "Info": sdk.Info, "Warning": sdk.Warning, "Critical": sdk.Critical}

type validationSpec struct {
	Name              string                              `json:"name"`
	MatchRules        []registrationv1.RuleWithOperations `json:"matchRules"`
	Expression        string                              `json:"expression"`
	Message           string                              `json:"message"`
	MessageExpression string                              `json:"messageExpression"`
	Reason            metav1.StatusReason                 `json:"reason"`
	Field             string                              `json:"field"`
	Severity          string                              `json:"severity"`
}

// validation is a compiled validationSpec.
type validation struct {
	validationSpec
	match   sdk.Match
	check   *expression
	message *expression // or nil
}

// newValidation returns an error that starts with the field at fault.
func newValidation(env *celgo.Env, spec validationSpec) (*validation, error) {
	spec.Reason = cmp.Or(spec.Reason, metav1.StatusReasonForbidden)
	switch {
	case spec.Name == "":
		return nil, errors.New("name: is required")
	case len(spec.MatchRules) == 0:
		return nil, errors.New("matchRules: must not be empty")
	case strings.TrimSpace(spec.Expression) == "":
		return nil, errors.New("expression: is required")
	case codes[spec.Reason] == 0:
		return nil, fmt.Errorf("reason: %q is not Forbidden, Invalid, Unauthorized or RequestEntityTooLarge", spec.Reason)
	case severities[spec.Severity] == 0:
		return nil, fmt.Errorf("severity: %q is not Info, Warning or Critical", spec.Severity)
	}
	v := &validation{validationSpec: spec}
	var err error
	if v.match, err = sdk.Rules(spec.MatchRules...); err != nil {
		return nil, fmt.Errorf("matchRules: %w", err)
	}
	if v.check, err = compile(env, spec.Expression, celgo.BoolType); err != nil {
		return nil, fmt.Errorf("expression: %w", err)
	}
	if spec.MessageExpression != "" {
		if v.message, err = compile(env, spec.MessageExpression, celgo.StringType); err != nil {
			return nil, fmt.Errorf("messageExpression: %w", err)
		}
	}
	return v, nil
}

func (v *validation) needs() []sdk.Include {
	if v.message == nil {
		return v.check.needs
	}
	return slices.Concat(v.check.needs, v.message.needs)
}

func (v *validation) holds(ctx context.Context, in input) (bool, error) {
	return evaluate[bool](ctx, v.check, in)
}

// deny cannot fail: a broken messageExpression must not let the request through.
func (v *validation) deny(ctx context.Context, in input) sdk.Verdict {
	message := cmp.Or(v.Message, fmt.Sprintf("failed the validation %q", v.Name))
	if v.message != nil {
		text, err := evaluate[string](ctx, v.message, in)
		if err == nil && strings.TrimSpace(text) != "" && len(text) <= celconfig.MaxEvaluatedMessageExpressionSizeBytes {
			message = text
		}
	}
	status := metav1.Status{Message: message, Reason: v.Reason, Code: codes[v.Reason]}
	if v.Field != "" || v.Reason == metav1.StatusReasonInvalid {
		cause := metav1.StatusCause{Type: metav1.CauseTypeForbidden, Message: message, Field: v.Field}
		if v.Reason == metav1.StatusReasonInvalid {
			cause.Type = metav1.CauseTypeFieldValueInvalid
		}
		status.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{cause}}
	}
	return sdk.Deny(status).WithFinding(sdk.Finding{Rule: v.Name, Severity: severities[v.Severity], Message: message, Field: v.Field})
}

func (v *validation) denyAsTooCostly() sdk.Verdict {
	message := fmt.Sprintf("the object is too large for the validation %q, which passes CEL's cost limit of %d", v.Name, celconfig.PerCallLimit)
	return sdk.Forbidden("%s", message).WithFinding(sdk.Finding{Rule: v.Name, Severity: severities[v.Severity], Message: message})
}
