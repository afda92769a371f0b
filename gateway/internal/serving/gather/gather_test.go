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
				g, calls := gather.From(gather.NewContext(t.Context(), 3)), &recorder{start: time.Now()}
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
