package cel

import (
	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
)

// This file gives the native dialect the results of cel-go 0.26, which kube-apiserver 1.34 to 1.36 use, for the
// calls that later versions of cel-go answer with an error. Policies in those clusters rely on the results.

// lenientOverload marks a call of or or orValue. cel-go plans those calls itself, unless their overload is unknown.
const lenientOverload = "lenient_optional_or"

// lenientOrCalls marks the calls of or and orValue in an expression, and returns the option that runs each as a
// lenientOr. The option must come before the meter's options.
func lenientOrCalls(checked *ast.AST) celgo.ProgramOption {
	ast.PreOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if name := e.AsCall().FunctionName(); name == "or" || name == "orValue" {
			checked.SetReference(e.ID(), ast.NewFunctionReference(lenientOverload))
		}
	}))
	return celgo.CustomDecoratorV2(func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		if call, isCall := step.(interpreter.InterpretableCall); isCall && call.OverloadID() == lenientOverload {
			return newLenientOr(call), nil // It builds nothing, so it needs no meter.
		}
		return step, nil
	})
}

// lenientOr evaluates target.or(fallback) or target.orValue(fallback). It returns a target that is not an optional.
type lenientOr struct {
	id               int64
	target, fallback interpreter.InterpretableV2
	// unwraps is set for orValue.
	unwraps bool
}

func newLenientOr(call interpreter.InterpretableCall) *lenientOr {
	args := call.Args()
	return &lenientOr{id: call.ID(), target: args[0], fallback: args[1], unwraps: call.Function() == "orValue"}
}

func (o *lenientOr) ID() int64 { return o.id }

func (o *lenientOr) Eval(vars interpreter.Activation) ref.Val {
	return o.Exec(interpreter.AsFrame(vars))
}

func (o *lenientOr) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	target := o.target.Exec(frame)
	optional, isOptional := target.(*types.Optional)
	switch {
	case !isOptional:
		return target
	case !optional.HasValue():
		return o.fallback.Exec(frame)
	case o.unwraps:
		return optional.GetValue()
	}
	return optional
}

// rangeOverload is the only overload of lists.range.
const rangeOverload = "lists_range"

// lenientRange returns a lists.range that gives an empty list for a negative size, as in lists.range(size(l) - 1).
func lenientRange(strict *functions.Overload) *functions.Overload {
	lenient := *strict
	lenient.Unary = func(size ref.Val) ref.Val {
		if n, isInt := size.(types.Int); isInt && n < 0 {
			size = types.IntZero
		}
		return strict.Unary(size)
	}
	return &lenient
}
