package gather_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/gather"
)

// recorder is a call that notes how many were sent together, and when.
type recorder struct {
	start time.Time
	mu    sync.Mutex
	sent  []string
}

func (r *recorder) SendAll(calls []gather.Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent = append(r.sent, fmt.Sprint(len(calls), " after ", time.Since(r.start)))
}

func TestWhenTheCallsOfTwoEvaluatorsAreSent(t *testing.T) {
	for name, c := range map[string]struct {
		third func(*gather.Gathering, gather.Call)
		want  []string
	}{
		"the third calls":      {(*gather.Gathering).Join, []string{"3 after 0s"}},
		"the third pauses":     {func(g *gather.Gathering, _ gather.Call) { g.Pause() }, []string{"2 after 0s"}},
		"the third is blocked": {func(*gather.Gathering, gather.Call) {}, []string{"2 after 2ms"}},
		"the third calls late": {func(g *gather.Gathering, call gather.Call) {
			time.Sleep(time.Second)
			g.Join(call)
		}, []string{"2 after 2ms", "1 after 1s"}},
		"the third calls after a pause": {func(g *gather.Gathering, call gather.Call) {
			g.Pause()
			g.Resume()
			g.Join(call)
		}, []string{"2 after 0s", "1 after 0s"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, calls := gather.New(t.Context(), 3, 200*time.Millisecond), &recorder{start: time.Now()}
				g.Join(calls)
				g.Join(calls)
				c.third(g, calls)
				time.Sleep(time.Minute)
				synctest.Wait()
				if !slices.Equal(calls.sent, c.want) {
					t.Errorf("got %q, want %q", calls.sent, c.want)
				}
			})
		})
	}
}

func TestCallsShareATimerOnlyIfEachKeepsItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := gather.New(t.Context(), 4, time.Second)
		first, release := gather.WithTimeout(g.Context(), time.Second)
		release()
		second, _ := gather.WithTimeout(g.Context(), time.Second)
		longer, _ := gather.WithTimeout(g.Context(), time.Minute)
		if first != second || second.Err() != nil {
			t.Errorf("two calls that begin together have %v and %v", first, second)
		}
		time.Sleep(100 * time.Millisecond)
		late, _ := gather.WithTimeout(g.Context(), time.Second)
		time.Sleep(950 * time.Millisecond)
		if first.Err() == nil || late.Err() != nil || longer.Err() != nil {
			t.Errorf("after 1.05 s the calls have %v, %v and %v", first.Err(), late.Err(), longer.Err())
		}
		if g.Close(); longer.Err() == nil {
			t.Error("a timer outlives the gathering")
		}
	})
}
