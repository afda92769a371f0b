package logs

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

const (
	// maxListed bounds a call's paths and rules, and maxListedOfTeam the rules of a binding.
	maxListed, maxListedOfTeam = 32, 4
	// maxMessage bounds the characters of a denial's message, and maxMessageOfTeam those of a binding's.
	maxMessage, maxMessageOfTeam = 1024, 256
)

// newLine returns the fields that the lines of reviews and of queued calls have in common.
func newLine(ctx context.Context, result *dispatch.Result, outcomes []verdict.Outcome) []slog.Attr {
	calls := make([]call, len(outcomes))
	for i := range outcomes {
		calls[i] = newCall(&outcomes[i])
		calls[i].Message = denialMessage(result, &outcomes[i])
	}
	word := "allowed"
	if !result.Decision.Allowed() {
		word = "refused"
	}
	request := redact.RequestOf(result.Review)
	attrs := []slog.Attr{
		slog.String("uid", request.UID), slog.String("phase", result.Route.Phase()), slog.String("user", request.User),
		slog.String("operation", request.Operation), slog.String("group", request.Group),
		slog.String("resource", request.Resource),
		slog.String("namespace", request.Namespace), slog.String("name", request.Name),
		slog.Bool("dryRun", result.Review.Request.GetDryRun()),
		slog.String("verdict", word), slog.Float64("milliseconds", milliseconds(result.Took)),
		slog.Any("backends", calls),
	}
	if refusal := result.Decision.Refusal; refusal != nil {
		attrs = append(attrs, slog.Int("code", int(refusal.Code)))
	}
	if span := trace.SpanContextFromContext(ctx); span.IsSampled() {
		attrs = append(attrs, slog.String("traceId", span.TraceID().String()))
	}
	return attrs
}

// call is a backend's entry in a line.
type call struct {
	Backend string         `json:"backend"`
	Mode    apis.Mode      `json:"mode"`
	Outcome verdict.Result `json:"outcome"`
	Time    float64        `json:"milliseconds"`
	Cause   verdict.Cause  `json:"cause,omitempty"`
	Rules   []string       `json:"rules,omitempty"`
	Message string         `json:"message,omitempty"`
	Paths   []string       `json:"paths,omitempty"`

	// Ignored is wider than dispatch.Result.FailedOpen: it is set in Warn mode and for a dry run too.
	Ignored     bool     `json:"failedOpen,omitempty"`
	OwnPodOf    string   `json:"ownPodOf,omitempty"`
	FailedRules []string `json:"failedRules,omitempty"`
	Waived      []waiver `json:"waived,omitempty"`
}

// waiver is what one exception has waived, or without one what the stored object has too.
type waiver struct {
	Exception string   `json:"exception,omitempty"`
	Existing  bool     `json:"existing,omitempty"`
	Rules     []string `json:"rules,omitempty"`
}

// comparison is a shadow's entry in a line.
type comparison struct {
	Shadow   string            `json:"shadow"`
	ShadowOf string            `json:"shadowOf"`
	Result   verdict.Agreement `json:"result"`
	// Original is the outcome of the backend that is shadowed.
	Original verdict.Result `json:"original"`
	// Skipped is why the shadow was not called, and Paths are where the resulting objects differ.
	Skipped match.Skip `json:"skipped,omitempty"`
	Paths   []string   `json:"paths,omitempty"`
}

func newComparison(result *dispatch.QueuedResult) comparison {
	in := result.Comparison
	c := comparison{
		Shadow: in.Shadow, ShadowOf: in.Original.Backend, Result: in.Agreement, Original: in.Original.Result(),
	}
	if len(result.Skipped) > 0 {
		c.Skipped = result.Skipped[0].Why
	}
	// A path can be made of a value.
	if !result.Review.HoldsSecrets() {
		c.Paths = list(in.Paths, maxListed, func(i int) string { return in.Paths[i] })
	}
	return c
}

// denialMessage returns the message of a denial that is not waived, or "".
func denialMessage(result *dispatch.Result, o *verdict.Outcome) string {
	switch {
	case o.Result() != verdict.Denied:
		return ""
	case o.Offer != "":
		return redact.StoredMessage(result.Review, o, maxMessageOfTeam)
	}
	return redact.StoredMessage(result.Review, o, maxMessage)
}

func newCall(o *verdict.Outcome) call {
	c := call{Backend: o.Backend, Mode: o.Mode, Outcome: o.Result(), Time: milliseconds(o.Took)}
	if o.Failure != nil {
		c.Cause = o.Failure.Cause
		c.Ignored = !o.FailsClosed && o.Mode != apis.Audit
		c.OwnPodOf = o.OwnPodOf
	}
	limit := maxListed
	if o.Offer != "" {
		limit = maxListedOfTeam
	}
	c.Rules = list(o.Verdict.GetFindings(), limit, func(i int) string { return o.Verdict.GetFindings()[i].GetRule() })
	c.Paths = list(o.Changes, limit, func(i int) string { return o.Changes[i].Path.String() })
	c.FailedRules = o.FailedRules()
	for _, use := range o.Uses() {
		c.Waived = append(c.Waived, waiver{Exception: use.Exception, Existing: use.Exception == "", Rules: use.Rules})
	}
	return c
}

// list returns the names of the first items, and says how many more there are.
func list[T any](items []T, limit int, name func(int) string) (names []string) {
	for i := range min(len(items), limit) {
		names = append(names, redact.Name(name(i)))
	}
	if more := len(items) - limit; more > 0 {
		names = append(names, fmt.Sprintf("(%d more)", more))
	}
	return names
}

func milliseconds(d time.Duration) float64 {
	return float64(d.Microseconds()) / 1000
}
