package sdk

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// lazyDeadline is context.WithDeadline, but sets its timer only if the handler asks
// for Done or Err. Most never do, and setting a timer can wake another thread.
type lazyDeadline struct {
	context.Context
	deadline time.Time

	once   sync.Once
	timed  context.Context
	cancel context.CancelFunc
	// running is set once timed has its timer.
	running atomic.Bool
}

func (c *lazyDeadline) Deadline() (time.Time, bool) {
	if outer, ok := c.Context.Deadline(); ok && outer.Before(c.deadline) {
		return outer, true
	}
	return c.deadline, true
}

func (c *lazyDeadline) Done() <-chan struct{} { return c.started().Done() }

func (c *lazyDeadline) Err() error { return c.started().Err() }

// Value lets the package context find the timed context. Otherwise each derived context would need a goroutine.
func (c *lazyDeadline) Value(key any) any {
	if c.running.Load() {
		return c.timed.Value(key)
	}
	return c.Context.Value(key)
}

func (c *lazyDeadline) started() context.Context {
	c.once.Do(func() {
		c.timed, c.cancel = context.WithDeadline(c.Context, c.deadline)
		c.running.Store(true)
	})
	return c.timed
}

// end cancels the context.
func (c *lazyDeadline) end() {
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
