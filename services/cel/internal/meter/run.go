package meter

import (
	"context"
	"errors"
	"time"

	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
)

// Evaluation is one expression with its input.
type Evaluation struct {
	// Run evaluates the expression, with the Meter's Context. It may be called up to three times.
	Run func() (ref.Val, error)
	// DropKept frees the values that earlier runs have kept.
	DropKept func()
}

// Evaluate runs an expression within its share of the time, with as much memory as it may have.
//
// It returns ErrNoMemory if the request has waited for memory and the expression then runs out of time.
// All later expressions do so at once, so that the denial arrives before the call ends.
func (m *Meter) Evaluate(ctx context.Context, e Evaluation) (ref.Val, error) {
	c := m.claim
	if c != nil && c.starved {
		return nil, ErrNoMemory
	}
	value, err := m.runInTime(ctx, e)
	if c != nil && c.waitedForMemory && errors.Is(err, interpreter.InterruptError{}) {
		c.starved = true
		return nil, ErrNoMemory
	}
	return value, err
}

// Context returns the context of the expression in progress.
func (m *Meter) Context() context.Context { return m.ctx }

// runInTime gives the expression half of the time that is left, so that a slow
// one cannot keep another's denial from arriving.
func (m *Meter) runInTime(ctx context.Context, e Evaluation) (ref.Val, error) {
	if ctx.Err() != nil {
		return nil, interpreter.InterruptError{}
	}
	m.done = ctx.Done()
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	m.ctx = ctx
	return m.runWithEnoughMemory(e)
}

// runWithEnoughMemory starts the expression again, with a larger claim, if it builds more than the claim has.
// That happens at most twice. It drops the kept values first, so that it takes no memory while it waits.
func (m *Meter) runWithEnoughMemory(e Evaluation) (ref.Val, error) {
	for {
		m.built, m.lacking = 0, 0
		value, err := e.Run()
		if m.lacking == 0 {
			return value, err
		}
		e.DropKept()
		if !m.claim.grow(m.ctx, m.lacking) {
			return nil, interpreter.InterruptError{}
		}
	}
}
