package logs

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"golang.org/x/time/rate"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

// The notable decisions a second, and at once.
const decisionRate, decisionBurst = 100, 2000

// Decisions writes one line for a review. It holds no object, and no message that redact.StoredMessage withholds.
type Decisions struct {
	log, bulk *slog.Logger
	dropped   func()
	all, none bool
	// An outage makes every review notable, and must not crowd out the findings.
	findings, failures throttle
	// outageRefusals is for the refusals beyond those limits, while writes may fail open.
	outageRefusals throttle
	outage         outage
}

// NewDecisions returns the log of "all" decisions, the "notable" ones or "none". The
// notable ones that can come in great numbers, and are needed later, go to bulk.
func NewDecisions(log, bulk *slog.Logger, which string, dropped func()) (*Decisions, error) {
	if which != "all" && which != "notable" && which != "none" {
		return nil, fmt.Errorf("must be all, notable or none, not %q", which)
	}
	d := &Decisions{log: log, bulk: bulk, dropped: dropped, all: which == "all", none: which == "none"}
	d.findings.limiter = rate.NewLimiter(decisionRate, decisionBurst)
	d.failures.limiter = rate.NewLimiter(warningRate, warningBurst)
	d.outageRefusals.limiter = rate.NewLimiter(decisionRate, decisionBurst)
	return d, nil
}

// SetBackends says which backends are in force.
func (d *Decisions) SetBackends(backends []*backend.Backend) {
	d.outage.setBackends(backends)
}

// Write logs a review if it is wanted. Its outcomes are given as they may be shown.
func (d *Decisions) Write(ctx context.Context, result *dispatch.Result, outcomes []verdict.Outcome) {
	failedOpen := false
	for i := range outcomes {
		if o := &outcomes[i]; result.FailedOpen(o) {
			failedOpen = true
			if o.Offer == "" { // A team must not be able to raise the limit on refusals.
				d.outage.noteFailedOpen()
			}
		}
	}
	log, notice := d.choose(result, outcomes)
	if log == nil {
		return
	}
	attrs := append(newLine(ctx, result, outcomes), notice)
	if failedOpen || isRefusedWrite(result) { // These lines tell which writes got in over a failure.
		attrs = append(attrs, slog.Any("write", redact.WriteOf(result)))
	}
	log.LogAttrs(ctx, slog.LevelInfo, "decision", attrs...)
}

// choose returns the log for a review's line, or nil.
func (d *Decisions) choose(result *dispatch.Result, outcomes []verdict.Outcome) (log *slog.Logger, notice slog.Attr) {
	limit := d.limitFor(outcomes)
	switch {
	case d.all:
		return d.log, notice
	case d.none:
		return nil, notice
	case isLetThrough(result, outcomes):
		return d.bulk, notice
	case limit == nil:
		return nil, notice
	case limit.limiter.Allow():
		return d.log, limit.notice()
	case isRefusedWrite(result) && slices.ContainsFunc(outcomes, refusesForCluster) && d.outage.isOngoing():
		// Without this line, an unlimited one of the same write would say that it got in.
		return d.within(&d.outageRefusals, d.bulk)
	}
	limit.hold(d.dropped)
	return nil, notice
}

// WriteQueued is Write for a shadow's call, or one in Audit mode.
func (d *Decisions) WriteQueued(ctx context.Context, queued *dispatch.QueuedResult, outcomes []verdict.Outcome) {
	log, notice := d.chooseQueued(queued.Comparison, outcomes)
	if log == nil {
		return
	}
	attrs := append(newLine(ctx, queued.Result, outcomes), notice)
	if queued.Comparison == nil {
		log.LogAttrs(ctx, slog.LevelInfo, "audit", attrs...)
	} else {
		log.LogAttrs(ctx, slog.LevelInfo, "shadow", append(attrs, slog.Any("comparison", newComparison(queued)))...)
	}
}

// chooseQueued returns the log for the line of a queued call, or nil. The findings of a shadow that agrees are in
// the original's line.
func (d *Decisions) chooseQueued(
	shadow *verdict.Comparison, outcomes []verdict.Outcome,
) (log *slog.Logger, notice slog.Attr) {
	switch {
	case d.all:
		return d.log, notice
	case d.none:
		return nil, notice
	case shadow != nil && shadow.Agreement == verdict.Differed:
		return d.bulk, notice
	case shadow == nil && slices.ContainsFunc(outcomes, hasFinding):
		return d.within(&d.findings, d.log)
	case slices.ContainsFunc(outcomes, hasFailure):
		return d.within(&d.failures, d.log)
	}
	return nil, notice
}

// limitFor returns the limit on the lines with such outcomes, or nil if they are not notable.
func (d *Decisions) limitFor(outcomes []verdict.Outcome) *throttle {
	switch {
	case slices.ContainsFunc(outcomes, hasFinding):
		return &d.findings
	case slices.ContainsFunc(outcomes, hasFailure):
		return &d.failures
	}
	return nil
}

// within returns log if a limit lets one more line pass, and otherwise nil.
func (d *Decisions) within(limit *throttle, log *slog.Logger) (*slog.Logger, slog.Attr) {
	notice, ok := limit.pass(d.dropped)
	if !ok {
		return nil, notice
	}
	return log, notice
}

// isLetThrough reports whether a real write failed open, or was admitted by a waiver. Somebody will have to find it.
// A binding does not count: a team could fill the log with those, and crowd out the rest.
func isLetThrough(result *dispatch.Result, outcomes []verdict.Outcome) bool {
	return result.Decision.Allowed() && !result.Review.Request.GetDryRun() &&
		slices.ContainsFunc(outcomes, func(o verdict.Outcome) bool {
			return o.Offer == "" && (result.FailedOpen(&o) || o.AllWaived)
		})
}

// isRefusedWrite reports whether a review has refused a write that is no dry run.
func isRefusedWrite(result *dispatch.Result) bool {
	return !result.Decision.Allowed() && !result.Review.Request.GetDryRun()
}

// refusesForCluster leaves out the refusals of bindings, with which a team could fill the log.
func refusesForCluster(o verdict.Outcome) bool {
	return o.Offer == "" && o.Refuses()
}

func hasFinding(o verdict.Outcome) bool {
	return o.Verdict.GetDeny() != nil || len(o.Verdict.GetFindings()) > 0 ||
		o.Result() == verdict.Patched && o.Mode != apis.Enforce
}

func hasFailure(o verdict.Outcome) bool {
	return o.Failure != nil || len(o.Verdict.GetFailedRules()) > 0
}
