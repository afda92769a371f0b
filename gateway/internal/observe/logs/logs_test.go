package logs_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/observe/logs"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestABlockedWriterDropsWholeLinesAndClosesInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipe, out := io.Pipe()
		dropped := 0
		w := logs.NewWriter(out, 10, func() { dropped++ })
		for _, line := range []string{"one\n", "two\n", "three\n", "four\n"} {
			_, _ = io.WriteString(w, line)
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		w.Close(ctx)
		time.AfterFunc(time.Second, func() { _ = out.Close() })
		if got, _ := io.ReadAll(pipe); string(got) != "one\ntwo\nthree\n" || dropped != 1 {
			t.Errorf("wrote %q and dropped %d", got, dropped)
		}
	})
}

func TestAFloodOfWarningsHidesNoOtherLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, dropped := &harness.Log{}, 0
		log := slog.New(logs.LimitWarnings(slog.NewJSONHandler(out, nil), func() { dropped++ }))
		for i := range 1001 {
			if i == 1000 {
				log.Warn("other")
				time.Sleep(time.Second)
			}
			log.With("i", i).Warn("flood")
			log.Info("news")
		}
		if len(out.Find("flood")) != 201 || dropped != 800 || len(out.Find("flood", "suppressed", "800")) != 1 ||
			len(out.Find("other")) != 1 || len(out.Find("news")) != 1001 {
			t.Errorf("%d warnings written and %d dropped", len(out.Find("flood")), dropped)
		}
	})
}

var (
	timedOut = verdict.Outcome{
		Policy: verdict.Policy{Mode: apis.Enforce}, Failure: &verdict.Failure{Cause: verdict.Timeout},
	}
	denied = verdict.Outcome{Verdict: &backendv1.Verdict{Result: &backendv1.Verdict_Deny{Deny: &backendv1.Deny{}}}}
)

// notable returns a function that logs a review with one outcome.
func notable(
	t *testing.T, out, bulk io.Writer, backends ...*backend.Backend,
) func(*backendv1.Request, verdict.Outcome) {
	decisions, err := logs.NewDecisions(slog.New(slog.NewJSONHandler(out, nil)),
		slog.New(slog.NewJSONHandler(bulk, nil)), "notable", func() {})
	harness.Check(t, err)
	decisions.SetBackends(backends)
	return func(request *backendv1.Request, o verdict.Outcome) {
		outcomes := []verdict.Outcome{o}
		decisions.Write(t.Context(), &dispatch.Result{
			Review: &review.Review{Request: request}, Decision: verdict.Decide(routing.Validate, outcomes),
		}, outcomes)
	}
}

func TestAnOutageCrowdsOutNoDenialAndNoWriteThatWasLetThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &harness.Log{}
		write := notable(t, out, out)
		closed := timedOut
		closed.FailsClosed = true
		waived := denied
		waived.AllWaived = true
		for range 2500 {
			write(&backendv1.Request{Uid: "closed"}, closed)
			write(&backendv1.Request{Uid: "dry", DryRun: true}, timedOut)
		}
		for range 2500 {
			write(&backendv1.Request{Uid: "open"}, timedOut)
			write(&backendv1.Request{Uid: "waived"}, waived)
		}
		write(&backendv1.Request{Uid: "denied"}, denied)
		for uid, want := range map[string]int{"closed": 100, "dry": 100, "open": 2500, "waived": 2500, "denied": 1} {
			if got := strings.Count(out.String(), `"uid":"`+uid+`"`); got != want {
				t.Errorf("%s: %d lines, want %d", uid, got, want)
			}
		}
	})
}

func TestWritesThatFailOpenLeaveRoomWhileTheReaderIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipe, out := io.Pipe()
		dropped := 0
		w := logs.NewWriter(out, 8<<10, func() { dropped++ })
		write := notable(t, w, w.Bulk())
		for range 100 {
			write(&backendv1.Request{Uid: "open"}, timedOut)
			synctest.Wait()
		}
		write(&backendv1.Request{Uid: "denied"}, denied)
		go func() {
			w.Close(t.Context())
			_ = out.Close()
		}()
		got, _ := io.ReadAll(pipe)
		harness.WantText(t, string(got), `"uid":"denied"`)
		if written := strings.Count(string(got), `"uid":"open"`); dropped == 0 || written+dropped != 100 {
			t.Errorf("wrote %d and dropped %d", written, dropped)
		}
	})
}

func TestALoggedMessageIsBoundedAndWithheldLikeThatOfAnEvent(t *testing.T) {
	quoting := verdict.Outcome{Verdict: &backendv1.Verdict{Result: &backendv1.Verdict_Deny{
		Deny: &backendv1.Deny{Message: "MARKER" + strings.Repeat("x", 1<<20)},
	}}}
	looksUp := quoting
	looksUp.ReadsCluster = true
	on := func(group, resource string) *backendv1.Request {
		return &backendv1.Request{Resource: &backendv1.GroupVersionResource{Group: group, Resource: resource}}
	}
	for name, c := range map[string]struct {
		request *backendv1.Request
		outcome verdict.Outcome
		shown   bool
	}{
		"a Pod":         {on("", "pods"), quoting, true},
		"a Secret":      {on("", "secrets"), quoting, false},
		"a TokenReview": {on("authentication.k8s.io", "tokenreviews"), quoting, false},
		"a command":     {&backendv1.Request{Operation: backendv1.Operation_OPERATION_CONNECT}, quoting, false},
		"a look-up":     {on("", "pods"), looksUp, false},
	} {
		out := &harness.Log{}
		notable(t, out, out)(c.request, c.outcome)
		line := out.String()
		if strings.Contains(line, "MARKER") != c.shown || strings.Contains(line, "withheld") == c.shown ||
			len(line) > 2048 {
			t.Errorf("%s: got %d bytes: %.400s", name, len(line), line)
		}
	}
}

func TestNoRefusalIsLeftOutWhileWritesFailOpen(t *testing.T) {
	closed := timedOut
	closed.FailsClosed = true
	ofTeam := closed
	ofTeam.Offer = "offer"
	down := func(o verdict.Outcome) []*backend.Backend {
		return []*backend.Backend{{Policy: o.Policy, Problem: errors.New("down")}}
	}
	for name, c := range map[string]struct {
		backends      []*backend.Backend
		failedOpenAgo time.Duration
		refusal       verdict.Outcome
		want          int
	}{
		"on this replica":           {nil, time.Second, closed, 300},
		"on another replica":        {down(timedOut), time.Hour, closed, 300},
		"after the outage":          {[]*backend.Backend{{Policy: timedOut.Policy}}, time.Hour, closed, 200},
		"if all fail closed":        {down(closed), time.Hour, closed, 200},
		"if only a binding refuses": {nil, time.Second, ofTeam, 200},
	} {
		synctest.Test(t, func(t *testing.T) {
			out := &harness.Log{}
			write := notable(t, out, out, c.backends...)
			write(&backendv1.Request{}, timedOut)
			time.Sleep(c.failedOpenAgo)
			for range 300 {
				write(&backendv1.Request{}, c.refusal)
			}
			if got := strings.Count(out.String(), `"verdict":"refused"`); got != c.want {
				t.Errorf("%s: %d lines, want %d", name, got, c.want)
			}
		})
	}
}

// A backend can be unready for days, while a controller repeats a refused write.
func TestRefusalsAreLimitedEvenWhileWritesFailOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bulk := &harness.Log{}
		write := notable(t, io.Discard, bulk, &backend.Backend{Policy: timedOut.Policy, Problem: errors.New("down")})
		refusal := denied
		refusal.Mode = apis.Enforce
		for range 10_000 {
			write(&backendv1.Request{}, refusal)
		}
		time.Sleep(time.Second)
		for range 101 {
			write(&backendv1.Request{}, refusal)
		}
		if got := strings.Count(bulk.String(), "\n"); got != 2001 {
			t.Errorf("%d lines are beyond the usual limit, want 2001", got)
		}
		harness.WantText(t, bulk.String(), `"suppressed":6000`)
	})
}

func TestAnOutageInWarnModeIsLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, failed := &harness.Log{}, timedOut
		failed.Mode = apis.Warn
		write := notable(t, out, out)
		for range 1000 {
			write(&backendv1.Request{}, failed)
		}
		if got := strings.Count(out.String(), "\n"); got != 200 {
			t.Errorf("%d lines, want 200", got)
		}
	})
}

func TestAFailureInWarnModeIsNoWriteThatFailedOpen(t *testing.T) {
	for mode, want := range map[apis.Mode]bool{apis.Enforce: true, apis.Warn: false} {
		out, failed := &harness.Log{}, timedOut
		failed.Mode = mode
		notable(t, out, out)(&backendv1.Request{}, failed)
		if strings.Contains(out.String(), `"write":`) != want {
			t.Errorf("%s: got %s", mode, out)
		}
	}
}
