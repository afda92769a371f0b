// Package deadline has a context whose deadline costs no timer until somebody waits for it.
package deadline

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Lazy is context.WithDeadline, but sets its timer only if it is asked for Done or Err.
// Most never are, and setting a timer can wake another thread.
type Lazy struct {
	parent   context.Context
	deadline time.Time

	once   sync.Once
	timed  context.Context
	cancel context.CancelFunc
	// running is set once timed has its timer.
	running atomic.Bool
}

// NewLazy returns a context that ends at the deadline. The caller must Cancel it.
func NewLazy(parent context.Context, deadline time.Time) *Lazy {
	if outer, ok := parent.Deadline(); ok && outer.Before(deadline) {
		deadline = outer
	}
	return &Lazy{parent: parent, deadline: deadline}
}

// WithTimeout is context.WithTimeout for work that ends before ctx is canceled by its owner.
// If ctx is Lazy, the one new timer serves for both deadlines.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if lazy, ok := ctx.(*Lazy); ok {
		if own := time.Now().Add(timeout); own.Before(lazy.deadline) {
			return context.WithDeadline(lazy.parent, own)
		}
		return context.WithDeadline(lazy.parent, lazy.deadline)
	}
	return context.WithTimeout(ctx, timeout)
}

// Deadline implements context.Context.
func (c *Lazy) Deadline() (time.Time, bool) { return c.deadline, true }

// Done implements context.Context.
func (c *Lazy) Done() <-chan struct{} { return c.started().Done() }

// Err implements context.Context.
func (c *Lazy) Err() error { return c.started().Err() }

// Value lets the package context find the timed context. Otherwise each derived context would need a goroutine.
func (c *Lazy) Value(key any) any {
	if c.running.Load() {
		return c.timed.Value(key)
	}
	return c.parent.Value(key)
}

func (c *Lazy) started() context.Context {
	c.once.Do(func() {
		c.timed, c.cancel = context.WithDeadline(c.parent, c.deadline)
		c.running.Store(true)
	})
	return c.timed
}

// Cancel ends the context.
func (c *Lazy) Cancel() {
	c.once.Do(func() { c.timed = ended })
	if c.cancel != nil {
		c.cancel()
	}
}

var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()
