package cel

import (
	"context"
	"errors"
	"fmt"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/admitgate/admitgate/services/cel/internal/derive"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/cel/internal/withheld"
)

// expression is a compiled expression.
type expression struct {
	text       string
	program    celgo.Program
	outputType *celgo.Type
	// derived is what it uses of the input.
	derived derive.Result
}

// evaluate runs the expression within the request's limits of time and memory.
func (e *expression) evaluate(ctx context.Context, in *input) (ref.Val, error) {
	return in.meter.Evaluate(ctx, meter.Evaluation{
		Run: func() (ref.Val, error) { return e.run(in) }, DropKept: in.dropVariables,
	})
}

func (e *expression) run(in *input) (ref.Val, error) {
	in.withheld.Read = false
	in.fatal = nil
	value, _, err := e.program.ContextEval(in.meter.Context(), in)
	switch {
	case in.fatal != nil:
		return nil, in.fatal
	case in.withheld.Read && !meter.IsTooCostly(err):
		return nil, withheld.Err
	case err != nil:
		return nil, normalizeError(err)
	}
	return value, nil
}

// normalizeError reports any lack of time as an InterruptError, and cuts an error that quotes a long value.
func normalizeError(err error) error {
	cancelled, isCancelled := errors.AsType[interpreter.EvalCancelledError](err)
	switch {
	case isCancelled && cancelled.Cause == interpreter.ContextCancelled:
		return interpreter.InterruptError{}
	case isCancelled || errors.Is(err, interpreter.InterruptError{}):
		return err
	}
	text := err.Error()
	if len(text) <= meter.MaxErrorBytes {
		return err
	}
	return errors.New(strings.ToValidUTF8(text[:meter.MaxErrorBytes], "") + "...")
}

func evaluateAs[T bool | string](ctx context.Context, e *expression, in *input) (result T, err error) {
	value, err := e.evaluate(ctx, in)
	if err != nil {
		return result, err
	}
	return as[T](value)
}

func as[T bool | string](value ref.Val) (T, error) {
	result, ok := value.Value().(T)
	if !ok {
		return result, fmt.Errorf("gave the type %s, not %T", value.Type().TypeName(), result)
	}
	return result, nil
}
