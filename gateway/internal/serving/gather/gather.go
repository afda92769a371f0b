// Package gather collects the calls that the validators of one review make to one server, so that they can be sent
// together. It decides only when they are sent.
package gather

import (
	"context"
	"sync"
	"time"
)

// MaxWait is how long a call waits for an evaluator that has neither called nor paused, such as one that reads the
// cluster. So no evaluator can block another, and a wrong count costs only time or a further message.
const MaxWait = 2 * time.Millisecond

// Call is a call that can be sent with others.
type Call interface {
	// SendAll sends the gathered calls, of which the receiver is the first. It must not block.
	SendAll(calls []Call)
}

// Gathering holds calls back until none of its evaluators is running. A nil Gathering can be paused and resumed.
type Gathering struct {
	mu sync.Mutex
	// running counts the evaluators that may be about to call.
	running int
	calls   []Call
	// timer runs while there are calls.
	timer *time.Timer
}

type contextKey struct{}

// NewContext returns the context for so many evaluators, which all count as running. Each must Pause when it ends.
func NewContext(ctx context.Context, evaluators int) context.Context {
	return context.WithValue(ctx, contextKey{}, &Gathering{running: evaluators})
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
		g.timer = time.AfterFunc(MaxWait, g.send)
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
