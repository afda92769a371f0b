package cel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	celgo "github.com/google/cel-go/cel"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/admitgate/admitgate/internal/params/celparams"
	"github.com/admitgate/admitgate/services/cel/internal/derive"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/cel/internal/vars"
	"github.com/admitgate/admitgate/services/lookup"
	"github.com/admitgate/admitgate/services/sdk"
)

// codes holds the reasons that a ValidatingAdmissionPolicy may give.
var codes = map[metav1.StatusReason]int32{
	metav1.StatusReasonForbidden:             http.StatusForbidden,
	metav1.StatusReasonInvalid:               http.StatusUnprocessableEntity,
	metav1.StatusReasonUnauthorized:          http.StatusUnauthorized,
	metav1.StatusReasonRequestEntityTooLarge: http.StatusRequestEntityTooLarge,
}

var severities = map[string]sdk.Severity{
	"": sdk.Warning, "Info": sdk.Info, "Warning": sdk.Warning, "Critical": sdk.Critical,
}

// validation is a compiled celparams.Validation.
type validation struct {
	celparams.Validation
	rules   ruleList
	check   *expression
	message *expression // or nil
	reads   []string    // of its finding
	native  bool        // it is in the nativeDialect
}

// newValidation returns an error that starts with the field at fault.
func newValidation(c *compiler, spec celparams.Validation, shared ruleList) (*validation, error) {
	spec.Reason = cmp.Or(spec.Reason, metav1.StatusReasonForbidden)
	switch {
	case spec.Name == "":
		return nil, errors.New("name: is required")
	case len(spec.MatchRules) == 0 && len(shared) == 0:
		return nil, fmt.Errorf("matchRules: must not be empty in %q, unless there are matchConstraints.resourceRules",
			spec.Name)
	case codes[spec.Reason] == 0:
		return nil, fmt.Errorf("reason: in %q, %q is not Forbidden, Invalid, Unauthorized or RequestEntityTooLarge",
			spec.Name, spec.Reason)
	case severities[spec.Severity] == 0:
		return nil, fmt.Errorf("severity: in %q, %q is not Info, Warning or Critical", spec.Name, spec.Severity)
	}
	v := &validation{Validation: spec, rules: shared}
	var err error
	if len(spec.MatchRules) > 0 {
		v.rules, err = newRuleList(spec.MatchRules)
		if err != nil {
			return nil, fmt.Errorf("matchRules: in %q, %w", spec.Name, err)
		}
	}
	v.check, err = c.compile(spec.Expression, celgo.BoolType)
	if err != nil {
		return nil, fmt.Errorf("expression: in %q, %w", spec.Name, err)
	}
	if spec.MessageExpression != "" {
		v.message, err = c.compile(spec.MessageExpression, celgo.StringType)
		if err != nil {
			return nil, fmt.Errorf("messageExpression: in %q, %w", spec.Name, err)
		}
	}
	return v, nil
}

func (v *validation) usage() derive.Usage {
	used := derive.Usage{}
	used.Add(v.check.derived.Usage)
	if v.message != nil {
		used.Add(v.message.derived.Usage)
	}
	return used
}

// fault is one reason to deny.
type fault struct {
	status  metav1.Status
	finding sdk.Finding
}

// deny cannot fail: a broken messageExpression must not let the request through.
func (v *validation) deny(ctx context.Context, in *input) fault {
	message := cmp.Or(v.Message, fmt.Sprintf("failed the validation %q", v.Name))
	if v.message != nil {
		text, err := evaluateAs[string](ctx, v.message, in)
		if v.native {
			text = nativeMessage(text)
		}
		if err == nil && strings.TrimSpace(text) != "" &&
			len(text) <= celconfig.MaxEvaluatedMessageExpressionSizeBytes {
			message = strings.Clone(text) // It may be a part of a long one.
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
	return fault{
		status: status,
		finding: sdk.Finding{
			Rule: v.Name, Severity: severities[v.Severity], Message: message, Field: v.Field, Reads: v.reads,
		},
	}
}

// denyUnjudged is the validation's denial for its own expression, or for a condition, that could not be finished.
func (v *validation) denyUnjudged(failed failedExpression) fault {
	f := unjudgedFault("validation", v.Name, failed)
	f.finding.Severity = severities[v.Severity]
	return f
}

// unjudgedFault is a rule's denial for an expression that was too costly, or lacked memory or a first list.
// Nothing is known of the fault, so no update counts as leaving it alone.
func unjudgedFault(what, name string, failed failedExpression) fault {
	culprit := "the object"
	if failed.derived.Usage.Uses(vars.Lookups) {
		culprit = "the object, or a look-up without indexBy,"
	}
	status := metav1.Status{Message: fmt.Sprintf(
		"%s is too large for the %s %q, which passes CEL's cost limit of %d",
		culprit, what, name, celconfig.PerCallLimit)}
	if errors.Is(failed.err, meter.ErrNoMemory) {
		status = metav1.Status{
			Message: fmt.Sprintf("the server had no memory for the %s %q in time: try again", what, name),
			Reason:  metav1.StatusReasonTooManyRequests, Code: http.StatusTooManyRequests,
		}
	}
	if errors.Is(failed.err, lookup.ErrNotListed) {
		status = lookup.NotListedStatus(fmt.Sprintf("the %s %q", what, name), failed.err)
	}
	return fault{
		status: status,
		finding: sdk.Finding{
			Rule: name, Severity: sdk.Warning, Message: status.Message, Reads: []string{derive.WholeObject},
		},
	}
}
