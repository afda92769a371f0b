package redact

import (
	"strings"

	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// WithheldNotice returns the text that replaces a backend's messages about a review in an Event, a log line or a
// report, or "" if they may be stored there. The readers of those include the role view, which can read neither
// Secrets, nor the commands that others run, nor other namespaces.
func WithheldNotice(r *review.Review, policy verdict.Policy) string {
	switch {
	case r.HoldsSecrets():
		return "(withheld, as it could quote secret values)"
	case r.Request.GetOperation() == backendv1.Operation_OPERATION_CONNECT:
		return "(withheld, as it could quote a command)"
	case policy.ReadsCluster:
		return "(withheld, as it could quote other objects)"
	}
	return ""
}

// StoredMessage returns why a call was denied or failed, as an Event, a log line or a report may hold it.
// The result is one line of at most limit characters, and does not refer to the review's memory.
func StoredMessage(r *review.Review, o *verdict.Outcome, limit int) string {
	notice := WithheldNotice(r, o.Policy)
	switch {
	case o.Failure != nil && notice != "":
		return string(o.Failure.Cause)
	case o.Failure != nil:
		return strings.Clone(verdict.Line(o.Failure.Error(), limit))
	case notice != "":
		return notice
	}
	return strings.Clone(verdict.Line(o.Message(), limit))
}

// AlertFindings returns an outcome's findings as an alert may hold them. Those of a CONNECT keep their messages,
// because to report such a command is what the operator has asked for.
func AlertFindings(r *review.Review, o *verdict.Outcome) []Finding {
	findings := Findings(o)
	if len(findings) == 0 || !r.HoldsSecrets() && !o.ReadsCluster {
		return findings
	}
	for i := range findings {
		findings[i].Message = WithheldNotice(r, o.Policy)
		findings[i].Field = ""
	}
	return findings
}
