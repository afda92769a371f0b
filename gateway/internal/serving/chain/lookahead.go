package chain

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/rules"
	"github.com/admitgate/admitgate/internal/tune"
)

// maxEarlyCalls lets mutators start again together after one has made a parent
// that they all lack. More would let a chain cost the square of its length.
const maxEarlyCalls = 2

// lookahead calls a mutator before its turn, once no mutator ahead of it can touch what
// it reads. Its answer counts only if it would be sent the very same at its turn, so the
// result is always that of the plain chain. A nil lookahead calls nobody early.
type lookahead struct {
	run      *run
	mutators []earlyMutator
	turn     int
	// ctx is that of the early calls. Once it has ended, no more are made.
	ctx      context.Context
	cancel   context.CancelFunc
	running  call.Group
	inFlight atomic.Int32
}

// earlyMutator is one mutator of the chain, with its early calls.
type earlyMutator struct {
	backend *backend.Backend
	// firstTurn is the first turn at which it can be called.
	firstTurn int
	calls     int
	// call is the last of them, or nil. It belongs to its own goroutine until done is closed.
	call *call.Call
	done chan struct{}
	// wave is the same for the calls that were started together.
	wave int
}

func newLookahead(ctx context.Context, r *run, mutators []*backend.Backend) *lookahead {
	if len(mutators) < 2 || !slices.ContainsFunc(mutators[1:], canRunEarly) {
		return nil
	}
	l := &lookahead{run: r, mutators: make([]earlyMutator, len(mutators))}
	l.ctx, l.cancel = context.WithCancel(ctx)
	for i, b := range mutators {
		l.mutators[i] = earlyMutator{backend: b, firstTurn: firstTurn(mutators[:i], b)}
	}
	return l
}

func canRunEarly(b *backend.Backend) bool {
	return b.Reads != nil && b.Mode != apis.Audit
}

// firstTurn returns how many of the mutators before b it must wait for.
func firstTurn(before []*backend.Backend, b *backend.Backend) int {
	turn := len(before)
	for canRunEarly(b) && turn > 0 && !before[turn-1].CanAffect(b) {
		turn--
	}
	return turn
}

// RunsWith takes the backends before b in Backend order, and returns the
// mutators that b is called together with if they all cover a request.
func RunsWith(before []*backend.Backend, b *backend.Backend) (names []string) {
	isSharedMutator := func(b *backend.Backend) bool { return b.Plays(routing.Mutate) && b.Shared }
	if !isSharedMutator(b) || !canRunEarly(b) {
		return nil
	}
	before = slices.DeleteFunc(slices.Clone(before), func(other *backend.Backend) bool {
		return !isSharedMutator(other) || other.Mode == apis.Audit || !rules.Overlap(other.Rules, b.Rules)
	})
	for _, other := range before[firstTurn(before, b):] {
		names = append(names, other.Name())
	}
	return names
}

// evaluate returns the outcome of the mutator whose turn it is, and starts the calls that can run beside it.
func (l *lookahead) evaluate(ctx context.Context) verdict.Outcome {
	own := &l.mutators[l.turn]
	timeout := l.run.budget.timeout(own.backend)
	answered := own.call != nil && own.call.IsCurrent()
	sent := own.call
	if !answered {
		sent = l.run.newCall(own.backend)
		// A turn that does not wait for a server has nothing to run beside it.
		if sent.Failure != nil || sent.Reused() && own.call == nil {
			sent.Send(ctx, timeout)
			return sent.Outcome()
		}
	}
	wave := 0
	if l.startLater(own.call != nil && !answered) {
		wave = l.turn + 1
	}
	ranBesideOthers := answered || l.inFlight.Load() > 0
	if answered {
		<-own.done
		wave = own.wave
		sent.Retry(ctx, min(timeout, own.backend.Timeout-sent.Took))
	} else {
		sent.Send(ctx, timeout)
	}
	if ranBesideOthers && wasCrowdedOut(sent) && backend.Interrupted(ctx) == nil {
		return l.repeatAlone(ctx, own.backend, sent)
	}
	outcome := sent.Outcome()
	outcome.Wave = wave
	return outcome
}

// repeatAlone stops the early calls, and makes a failed call again as the plain chain would make it.
// Calls that run side by side can crowd each other out of a server that would answer each alone.
func (l *lookahead) repeatAlone(ctx context.Context, b *backend.Backend, failed *call.Call) verdict.Outcome {
	l.run.spendTime(b)
	timeout := l.run.budget.timeoutOfRepeat(b)
	if failed.Failure.Cause == verdict.Canceled { // The gateway ended that call, so this is its first chance.
		timeout = l.run.budget.timeout(b)
	} else if timeout <= 0 {
		return failed.Outcome()
	}
	l.stop()
	again := call.New(l.run.document, b, routing.Mutate)
	again.Send(ctx, timeout)
	outcome := again.Outcome()
	outcome.Took = max(outcome.Took, failed.Took) // Two calls that were cut short do not add up to a whole timeout.
	return outcome
}

// wasCrowdedOut reports whether a call may have failed only because others ran beside it, or because stop ended it.
func wasCrowdedOut(c *call.Call) bool {
	return c.Failure != nil &&
		slices.Contains([]verdict.Cause{verdict.Timeout, verdict.Overloaded, verdict.Canceled}, c.Failure.Cause)
}

// startLater calls the later mutators that no longer have to wait, and reports whether there were any.
// If one early call has gone stale, others may well have, so with recheck it looks at those too.
func (l *lookahead) startLater(recheck bool) (started bool) {
	if l.ctx.Err() != nil {
		return false
	}
	// Each gets the time that it would get if those before it took none.
	budget := l.run.budget
	for i := l.turn + 1; i < len(l.mutators); i++ {
		m := &l.mutators[i]
		budget.begin(m.backend)
		if m.firstTurn > l.turn || m.calls >= maxEarlyCalls || m.calls > 0 && !recheck {
			continue
		}
		m.calls = max(m.calls, 1)
		if l.run.screen(m.backend) != nil || m.call != nil && m.call.IsCurrent() {
			continue
		}
		next := call.New(l.run.document, m.backend, routing.Mutate)
		if next.Failure != nil || next.Reused() {
			continue
		}
		if m.call != nil {
			m.calls++
		}
		next.MaxWait = l.run.budget.spare(l.mutators[l.turn].backend)
		done := make(chan struct{})
		m.call = next
		m.done = done
		m.wave = l.turn + 1
		timeout := budget.timeout(m.backend)
		l.inFlight.Add(1)
		l.running.Go(func() {
			defer close(done)
			defer l.inFlight.Add(-1)
			tune.GrowStack()
			next.SendOnce(l.ctx, timeout)
		})
		started = true
	}
	return started
}

// advance ends a turn.
func (l *lookahead) advance() {
	if l != nil {
		l.turn++
	}
}

// stop ends the early calls that are in progress, and waits for them.
func (l *lookahead) stop() {
	if l != nil {
		l.cancel()
		l.running.Wait()
	}
}
