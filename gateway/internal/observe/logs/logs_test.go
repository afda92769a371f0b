package logs_test

import (
	"context"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/observe/logs"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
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

func TestAnOutageCrowdsOutNoDenial(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &harness.Log{}
		decisions, err := logs.NewDecisions(slog.New(slog.NewJSONHandler(out, nil)), "notable", func() {})
		harness.Check(t, err)
		write := func(uid string, o verdict.Outcome) {
			decisions.Write(t.Context(), &dispatch.Result{Review: &review.Review{Request: &backendv1.Request{Uid: uid}}}, []verdict.Outcome{o})
		}
		for range 5000 {
			write("failed", verdict.Outcome{Failure: &verdict.Failure{Cause: verdict.Timeout}})
		}
		write("denied", verdict.Outcome{Verdict: &backendv1.Verdict{Result: &backendv1.Verdict_Deny{Deny: &backendv1.Deny{}}}})
		if failed, denied := len(out.Find("decision", "uid", "failed")), len(out.Find("decision", "uid", "denied")); failed != 200 || denied != 1 {
			t.Errorf("%d failures and %d denials", failed, denied)
		}
	})
}
