package logs

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

const (
	// The notable decisions a second, and at once.
	decisionRate, decisionBurst = 100, 2000
	// maxListed bounds a call's paths and rules, and maxListedOfTeam the rules of a binding.
	maxListed, maxListedOfTeam = 32, 4
	// maxMessage bounds the characters of a denial's message, and maxMessageOfTeam those of a binding's.
	maxMessage, maxMessageOfTeam = 1024, 256
)

// Decisions writes one line for a review. It holds no object, and no message that redact.StoredMessage withholds.
type Decisions struct {
	log, bulk *slog.Logger
	dropped   func()
	all, none bool
	// An outage makes every review notable, and must not crowd out the findings.
	findings, failures throttle
	outage             outage
}

// NewDecisions returns the log of "all" decisions, the "notable" ones or "none". The
// notable ones of which none may be left out go to bulk.
func NewDecisions(log, bulk *slog.Logger, which string, dropped func()) (*Decisions, error) {
	if which != "all" && which != "notable" && which != "none" {
		return nil, fmt.Errorf("must be all, notable or none, not %q", which)
	}
	d := &Decisions{log: log, bulk: bulk, dropped: dropped, all: which == "all", none: which == "none"}
	d.findings.limiter = rate.NewLimiter(decisionRate, decisionBurst)
	d.failures.limiter = rate.NewLimiter(warningRate, warningBurst)
	return d, nil
}

// SetBackends says which backends are in force.
func (d *Decisions) SetBackends(backends []*backend.Backend) {
	d.outage.setBackends(backends)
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

func newComparison(result *dispatch.Result) comparison {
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

// Write logs a result if it is wanted. Its outcomes are given as they may be shown.
func (d *Decisions) Write(ctx context.Context, result *dispatch.Result, outcomes []verdict.Outcome) {
	failedOpen := false
	for i := range outcomes {
		if o := &outcomes[i]; result.FailedOpen(o) {
			failedOpen = true
			if o.Offer == "" { // A team must not be able to lift the limit on refusals.
				d.outage.noteFailedOpen()
			}
		}
	}
	log, notice := d.choose(result, outcomes)
	if log == nil {
		return
	}
	calls := make([]call, len(outcomes))
	for i := range outcomes {
		calls[i] = newCall(&outcomes[i])
		calls[i].Message = denialMessage(result, &outcomes[i])
	}
	msg := "decision"
	word := "allowed"
	if result.Audited {
		msg = "audit"
	}
	if result.Comparison != nil {
		msg = "shadow"
	}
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
		slog.Any("backends", calls), notice,
	}
	if result.Comparison != nil {
		attrs = append(attrs, slog.Any("comparison", newComparison(result)))
	}
	if refusal := result.Decision.Refusal; refusal != nil {
		attrs = append(attrs, slog.Int("code", int(refusal.Code)))
	}
	if failedOpen || isRefusedWrite(result) { // These lines tell which writes got in over a failure.
		attrs = append(attrs, slog.Any("write", redact.WriteOf(result)))
	}
	if span := trace.SpanContextFromContext(ctx); span.IsSampled() {
		attrs = append(attrs, slog.String("traceId", span.TraceID().String()))
	}
	log.LogAttrs(ctx, slog.LevelInfo, msg, attrs...)
}

// choose returns the log for a result's line, or nil.
func (d *Decisions) choose(result *dispatch.Result, outcomes []verdict.Outcome) (log *slog.Logger, notice slog.Attr) {
	var limit *throttle
	switch {
	case d.all:
		return d.log, notice
	case d.none:
		return nil, notice
	case isLetThrough(result, outcomes), result.Comparison != nil && result.Comparison.Agreement == verdict.Differed:
		return d.bulk, notice
	case result.Comparison == nil && slices.ContainsFunc(outcomes, hasFinding):
		limit = &d.findings
	case slices.ContainsFunc(outcomes, hasFailure):
		limit = &d.failures
	default:
		return nil, notice
	}
	switch {
	case limit.limiter.Allow():
		return d.log, limit.notice()
	case isRefusedWrite(result) && slices.ContainsFunc(outcomes, refusesForCluster) && d.outage.isOngoing():
		// Without this line, an unlimited one of the same write would say that it got in.
		return d.bulk, notice
	}
	limit.hold(d.dropped)
	return nil, notice
}

// isLetThrough reports whether a real write was admitted over a failure or by a waiver. Somebody will have to find it.
// A binding does not count: a team could fill the log with those, and crowd out the rest.
func isLetThrough(result *dispatch.Result, outcomes []verdict.Outcome) bool {
	return !result.Audited && result.Decision.Allowed() && !result.Review.Request.GetDryRun() &&
		slices.ContainsFunc(outcomes, func(o verdict.Outcome) bool {
			return o.Offer == "" && (o.Failure != nil || o.AllWaived)
		})
}

// isRefusedWrite reports whether a review has refused a write that is no dry run.
func isRefusedWrite(result *dispatch.Result) bool {
	return !result.Audited && !result.Decision.Allowed() && !result.Review.Request.GetDryRun()
}

// refusesForCluster leaves out the refusals of bindings, with which a team could fill the log.
func refusesForCluster(o verdict.Outcome) bool {
	return o.Offer == "" && o.Refuses()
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

func hasFinding(o verdict.Outcome) bool {
	return o.Verdict.GetDeny() != nil || len(o.Verdict.GetFindings()) > 0 ||
		o.Result() == verdict.Patched && o.Mode != apis.Enforce
}

func hasFailure(o verdict.Outcome) bool {
	return o.Failure != nil || len(o.Verdict.GetFailedRules()) > 0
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
