package sdk

import backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"

// Finding is something that a handler noticed, which the gateway sends to the
// operator's alerting. A denial without findings counts as one.
type Finding struct {
	// Rule names the rule that fired, the same each time, such as "privileged".
	Rule string
	// Severity counts as Warning if it is not set.
	Severity Severity
	Message  string
	// Field is where, such as "spec.containers[0].image". It is optional.
	Field string
}

// Severity is how much a [Finding] matters.
type Severity int32

// The severities.
const (
	Info     = Severity(backendv1.Severity_SEVERITY_INFO)
	Warning  = Severity(backendv1.Severity_SEVERITY_WARNING)
	Critical = Severity(backendv1.Severity_SEVERITY_CRITICAL)
)

func (f Finding) proto() *backendv1.Finding {
	return &backendv1.Finding{Rule: text(f.Rule), Severity: backendv1.Severity(f.Severity), Message: text(f.Message), Field: text(f.Field)}
}
