// Package meter bounds the memory and the time of an evaluation, and shares a server's memory and cores among its
// requests.
package meter

import (
	"context"
	"fmt"

	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/admitgate/admitgate/services/cel/internal/withheld"
)

// CEL's cost is counted after a step has run, and is 1 for many that take any
// amount of memory or time, such as + on two dyn strings. These limits apply before.
const (
	// MaxBuiltBytes bounds the values that an expression and the request's variables hold.
	MaxBuiltBytes = 16 << 20
	// maxSteps bounds one call of a function, which nothing can interrupt. A step is about one comparison.
	maxSteps = 10_000_000
)

// MaxErrorBytes is the longest error that counts as taking no memory.
const MaxErrorBytes = 1 << 10

// VarName is the name under which an activation must give its *Meter. No expression can spell it.
const VarName = "@meter"

// Meter counts the memory of the expressions of one request. It stops them with a panic that cel-go recovers,
// as its cost limit does.
type Meter struct {
	// done is closed once nobody waits for the verdict.
	done <-chan struct{}
	// built is what the expressions in progress hold, and kept what the computed variables do.
	built, kept int
	withheld    *withheld.Marker

	// claim is nil for an evaluation that shares nothing with others, such as that of a constant.
	claim *Claim
	// ctx ends when the expression in progress has had its time.
	ctx context.Context
	// lacking is set to the bytes that the request needs, if that is more than the claim has.
	lacking int
}

// New returns a meter that takes its memory from the claim, which may be nil. The marker is that of the input.
func New(claim *Claim, marker *withheld.Marker) Meter {
	return Meter{claim: claim, withheld: marker}
}

// meterOf gives a new meter to an evaluation without an input, such as that of a constant.
func meterOf(frame *interpreter.ExecutionFrame) *Meter {
	if m, found := frame.ResolveName(VarName); found {
		return m.(*Meter)
	}
	return &Meter{withheld: &withheld.Marker{}}
}

// stopIfDone runs between the steps of an evaluation. It may wait for a core.
func (m *Meter) stopIfDone() {
	select {
	case <-m.done:
		stopAsInterrupted()
	default:
	}
	// The lack of memory has stopped a variable, and now stops the expression that reads it.
	if m.lacking > 0 || m.claim != nil && !m.claim.takeTurns(m.ctx) {
		stopAsInterrupted()
	}
}

// needBytes stops the evaluation unless it has room for memory that a function takes while it runs.
func (m *Meter) needBytes(bytes int) {
	if bytes > MaxBuiltBytes-m.built-m.kept {
		stopAsTooCostly(fmt.Sprintf("its values would take more than %d MiB", MaxBuiltBytes>>20))
	}
	if total := bytes + m.built + m.kept; m.claim != nil && total > m.claim.bytes {
		m.lacking = max(m.lacking, total)
		stopAsInterrupted()
	}
}

// Build counts the memory of a new value, until the expression ends. It stops the evaluation if there is no room.
func (m *Meter) Build(bytes int) {
	m.needBytes(bytes)
	m.built += bytes
}

// Keep counts memory that stays in use after the expression ends. It stops the evaluation if there is no room.
func (m *Meter) Keep(bytes int) {
	m.needBytes(bytes)
	m.kept += bytes
}

// KeepResult computes a variable inside another expression. If that succeeds, it keeps the memory that was built.
func (m *Meter) KeepResult(compute func() (ref.Val, error)) (value ref.Val, bytes int, err error) {
	built := m.built
	value, err = compute()
	if err == nil {
		bytes = m.built - built
		m.kept += bytes
	}
	m.built = built
	return value, bytes, err
}

// Forget stops counting memory that was kept.
func (m *Meter) Forget(bytes int) {
	m.kept -= bytes
}

func needSteps(steps int) {
	if steps > maxSteps {
		stopAsTooCostly("a function would take too long")
	}
}

func stopAsInterrupted() {
	panic(interpreter.EvalCancelledError{Cause: interpreter.ContextCancelled, Message: "the evaluation must stop"})
}

func stopAsTooCostly(reason string) {
	panic(interpreter.EvalCancelledError{
		Cause: interpreter.CostLimitExceeded, Message: "operation cancelled: " + reason,
	})
}
