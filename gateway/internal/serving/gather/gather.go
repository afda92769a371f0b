// Package gather collects the calls that the validators of one review make to one server, so that they can be sent
// together. It decides when they are sent, and lets them share a timer.
package gather

import (
	"context"
	"sync"
	"time"

	"github.com/admitgate/admitgate/internal/deadline"
)

const (
	// A call waits for an evaluator that has neither called nor paused, such as one that reads the cluster, for at most
	// longestWait and at most 1/waitShare of the shortest timeout. So no evaluator can block another. A shorter wait
	// would divide the calls whenever the gateway is short of CPU, and so make it shorter still.
	longestWait, waitShare = 20 * time.Millisecond, 100
	// A call may share the timer of an earlier one, and so lose up to 1/timerShare of its timeout.
	timerShare = 1000
)

// Call is a call that can be sent with others.
type Call interface {
	// SendAll sends the gathered calls, of which the receiver is the first. It must not block.
	SendAll(calls []Call)
}

// Gathering holds calls back until none of its evaluators is running. A nil Gathering can be paused and resumed.
type Gathering struct {
	// ctx is the context of its evaluators.
	ctx     context.Context
	maxWait time.Duration

	mu sync.Mutex
	// running counts the evaluators that may be about to call.
	running int
	calls   []Call
	// timer runs while there are calls.
	timer *time.Timer
	// timed has the latest context that WithTimeout has made for each timeout, and cancels end all that it has made.
	timed   map[time.Duration]context.Context
	cancels []context.CancelFunc
}

type contextKey struct{}

// New returns the gathering of so many evaluators, which all count as running. Each must Pause when it ends,
// and the caller must Close it after that.
func New(ctx context.Context, evaluators int, shortestTimeout time.Duration) *Gathering {
	g := &Gathering{
		maxWait: min(longestWait, shortestTimeout/waitShare), running: evaluators,
		timed: map[time.Duration]context.Context{},
	}
	g.ctx = context.WithValue(ctx, contextKey{}, g)
	return g
}

// Context returns the context for the evaluators.
func (g *Gathering) Context() context.Context {
	return g.ctx
}

// Close stops the timers of the calls.
func (g *Gathering) Close() {
	for _, cancel := range g.cancels {
		cancel()
	}
}

// WithTimeout is deadline.WithTimeout for a call. The calls of a gathering that have the same timeout, and begin
// together, get one context and so one timer.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	g := From(ctx)
	if g == nil || g.ctx != ctx { // A layer has added something of its own.
		return deadline.WithTimeout(ctx, timeout)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if earlier := g.timed[timeout]; earlier != nil {
		if end, _ := earlier.Deadline(); time.Until(end) >= timeout-timeout/timerShare {
			return earlier, func() {}
		}
	}
	timed, cancel := context.WithTimeout(ctx, timeout)
	g.timed[timeout] = timed
	g.cancels = append(g.cancels, cancel)
	return timed, func() {}
}

// From returns the gathering of an evaluator's context, or nil if its calls are sent alone.
func From(ctx context.Context) *Gathering {
	g, _ := ctx.Value(contextKey{}).(*Gathering)
	return g
}

// Join adds a call, and pauses its evaluator.
func (g *Gathering) Join(call Call) {
	g.mu.Lock()
	if g.calls == nil {
		g.calls = make([]Call, 0, max(g.running, 1))
	}
	g.calls = append(g.calls, call)
	g.mu.Unlock()
	g.Pause()
}

// Pause says that an evaluator is about to wait, or has ended, so that the calls of the others do not wait for it.
func (g *Gathering) Pause() {
	if g == nil {
		return
	}
	g.mu.Lock()
	g.running--
	due := g.calls != nil && g.running <= 0
	if g.calls != nil && !due && g.timer == nil {
		g.timer = time.AfterFunc(g.maxWait, g.send)
	}
	g.mu.Unlock()
	if due {
		g.send()
	}
}

// Resume says that an evaluator runs again after Pause or Join.
func (g *Gathering) Resume() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running++
}

func (g *Gathering) send() {
	g.mu.Lock()
	calls := g.calls
	g.calls = nil
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
	g.mu.Unlock()
	if len(calls) > 0 {
		calls[0].SendAll(calls)
	}
}
