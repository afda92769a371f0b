package harness

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// Repeater makes checks again and again beside a test, up to the first error.
type Repeater struct {
	t       T
	rounds  atomic.Int64
	failure atomic.Pointer[error]
	halt    func()
}

// Repeat starts a Repeater, which makes the checks in turn and pauses after each. A short outage is likelier to meet
// such an even stream than as many checks in bursts. Only Pass and Stop fail the test.
func Repeat(t T, pause time.Duration, checks ...func() error) *Repeater {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	r := &Repeater{t: t, halt: func() {
		cancel()
		<-done
	}}
	t.Cleanup(func() {
		r.halt()
		if err := r.failure.Load(); err != nil && t.Failed() {
			t.Logf("a repeated check failed after %d rounds: %v", r.rounds.Load(), *err)
		}
	})
	go func() {
		defer close(done)
		for ; ctx.Err() == nil; r.rounds.Add(1) {
			for _, check := range checks {
				if err := check(); err != nil {
					r.failure.Store(&err)
					return
				}
				time.Sleep(pause)
			}
		}
	}()
	return r
}

// Pass waits for the end of this round, and for so many more. It fails the test if any check so far has failed.
func (r *Repeater) Pass(more int64) {
	r.t.Helper()
	want := r.rounds.Load() + 1 + more
	Eventually(r.t, func() error {
		r.wantNoFailure()
		if r.rounds.Load() < want {
			return errors.New("the checks are slow")
		}
		return nil
	})
}

// Stop ends the checks after this round, and returns the number of rounds. It fails the test if any check has failed.
func (r *Repeater) Stop() int64 {
	r.t.Helper()
	r.halt()
	r.wantNoFailure()
	return r.rounds.Load()
}

func (r *Repeater) wantNoFailure() {
	r.t.Helper()
	if err := r.failure.Load(); err != nil {
		r.t.Fatalf("after %d rounds: %v", r.rounds.Load(), *err)
	}
}
