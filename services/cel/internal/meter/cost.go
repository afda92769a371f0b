package meter

import (
	"errors"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
)

const nextTurnOverload = "admitgate_next_turn"

// linearLoops returns the options that keep the counting of cost linear.
//
// cel-go keeps each value on a stack until a call takes it for an argument, and
// searches that stack at each step. Nothing takes the values of a loop's turn,
// so a loop is quadratic. Here a loop's condition poses as a call of no cost,
// whose argument is its own last value. That clears the turn before.
func linearLoops(checked *celgo.Ast) []celgo.ProgramOption {
	conditions := map[int64]bool{}
	root := ast.NavigateAST(checked.NativeRep())
	for _, loop := range ast.MatchDescendants(root, ast.KindMatcher(ast.ComprehensionKind)) {
		conditions[loop.AsComprehension().LoopCondition().ID()] = true
	}
	free := func([]ref.Val, ref.Val) *uint64 { return new(uint64) }
	return []celgo.ProgramOption{
		celgo.CostTrackerOptions(interpreter.OverloadCostTracker(nextTurnOverload, free)),
		celgo.CustomDecoratorV2(func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
			if conditions[step.ID()] {
				return nextTurn{step}, nil
			}
			return step, nil
		}),
	}
}

// nextTurn is a loop's condition, as an interpreter.InterpretableCall.
type nextTurn struct{ interpreter.InterpretableV2 }

func (n nextTurn) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	meterOf(frame).stopIfDone()
	return n.InterpretableV2.Exec(frame)
}

func (nextTurn) Function() string                      { return nextTurnOverload }
func (nextTurn) OverloadID() string                    { return nextTurnOverload }
func (n nextTurn) Args() []interpreter.InterpretableV2 { return []interpreter.InterpretableV2{n} }

// freeNullTests makes a comparison with null cost nothing. It would cost less for an empty
// map than for another, and so less on a view than on the whole object.
func freeNullTests() celgo.ProgramOption {
	cost := func(args []ref.Val, _ ref.Val) *uint64 {
		if args[0] == types.NullValue || args[1] == types.NullValue {
			return new(uint64)
		}
		return nil
	}
	return celgo.CostTrackerOptions(interpreter.OverloadCostTracker(overloads.Equals, cost),
		interpreter.OverloadCostTracker(overloads.NotEquals, cost))
}

// IsTooCostly reports whether an evaluation has passed CEL's cost limit, or one of the Meter's.
func IsTooCostly(err error) bool {
	cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err)
	return ok && cancelled.Cause == interpreter.CostLimitExceeded
}
