package meter

import (
	"fmt"
	"slices"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"github.com/google/cel-go/parser"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/admitgate/admitgate/services/cel/internal/complexity"
	"github.com/admitgate/admitgate/services/cel/internal/patch"
)

// Implementations has the functions of an environment, by the name of an overload or of a function.
type Implementations map[string]*functions.Overload

// ProgramOptions returns the options that put an expression under the Meter of its activation. The expression's
// constant regular expressions count against the budget.
func ProgramOptions(checked *celgo.Ast, all Implementations, budget *complexity.Budget) []celgo.ProgramOption {
	options := append([]celgo.ProgramOption{meterSteps(checked, all, budget)}, linearLoops(checked)...)
	return append(options, freeNullTests(), celgo.InterruptCheckFrequency(celconfig.CheckFrequency))
}

// meterSteps returns the option that replaces each call and each literal with a metered one.
func meterSteps(checked *celgo.Ast, all Implementations, budget *complexity.Budget) celgo.ProgramOption {
	operands := operandChecks(checked.NativeRep().Expr())
	return celgo.CustomDecoratorV2(func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		var err error
		switch s := step.(type) {
		case interpreter.InterpretableCall:
			step, err = meterCall(s, all, budget)
		case interpreter.InterpretableConstructor:
			step = meterLiteral(s)
		}
		if err != nil {
			return nil, err
		}
		if check := operands[step.ID()]; check != nil {
			return checkedOperand{step, check}, nil
		}
		return step, nil
	})
}

// meteredCall takes the place of a call, since cel-go has no hook between the arguments and the function.
type meteredCall struct {
	interpreter.InterpretableCall
	args []interpreter.InterpretableV2
	// before sees arguments of any type, also errors. It stops the evaluation if the call would take too much.
	before func(m *Meter, args []ref.Val)
	invoke func(m *Meter, args []ref.Val) ref.Val
	// builds says that the result is new, and that before has not counted it.
	builds bool
	// dropsList says that the second argument is a new list, of which only the item is kept.
	dropsList bool
}

func meterCall(
	call interpreter.InterpretableCall, all Implementations, budget *complexity.Budget,
) (interpreter.InterpretableV2, error) {
	name := call.Function()
	metered := &meteredCall{
		InterpretableCall: call, args: call.Args(), before: demandOf(name), builds: !buildsNothing[name],
	}
	implementation := all[call.OverloadID()]
	if implementation == nil {
		implementation = all[name]
	}
	switch {
	case name == operators.Equals:
		metered.invoke = func(_ *Meter, args []ref.Val) ref.Val { return types.Equal(args[0], args[1]) }
	case name == operators.NotEquals:
		metered.invoke = func(_ *Meter, args []ref.Val) ref.Val {
			return types.Bool(types.Equal(args[0], args[1]) != types.True)
		}
	case implementation == nil || implementation.NonStrict || len(metered.args) == 0:
		return call, nil
	case searches[name] != nil:
		return metered, meterSearch(metered, budget)
	case accumulates(call):
		metered.before = beforeAppend
		_, metered.dropsList = metered.args[1].(interpreter.InterpretableConstructor)
		metered.invoke = func(_ *Meter, args []ref.Val) ref.Val { return dispatch(call, implementation, args) }
	case name == operators.Add:
		metered.invoke = func(_ *Meter, args []ref.Val) ref.Val { return add(call, implementation, args) }
	default:
		metered.invoke = func(_ *Meter, args []ref.Val) ref.Val { return dispatch(call, implementation, args) }
	}
	return metered, nil
}

func (c *meteredCall) Args() []interpreter.InterpretableV2 { return c.args }

func (c *meteredCall) Eval(vars interpreter.Activation) ref.Val {
	return c.Exec(interpreter.AsFrame(vars))
}

func (c *meteredCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	m := meterOf(frame)
	built := m.built
	args := make([]ref.Val, len(c.args))
	for i, arg := range c.args {
		args[i] = arg.Exec(frame)
		// As in cel-go, both of two arguments are evaluated.
		if len(args) > 2 && types.IsUnknownOrError(args[i]) {
			return args[i]
		}
	}
	m.stopIfDone()
	// Also if one is an error, since Kubernetes then walks the other to find the cost.
	c.before(m, args)
	for _, arg := range args {
		if types.IsUnknownOrError(arg) {
			return arg
		}
	}
	result := types.LabelErrNode(c.ID(), c.invoke(m, args))
	switch result := result.(type) {
	case types.Bool, types.Int, types.Uint, types.Double:
		m.built = built // Nothing is left of what the arguments took.
	case *types.Err:
		// It may quote an argument.
		if size := len(result.Error()); size > MaxErrorBytes {
			m.Build(size)
		}
	default:
		if c.dropsList {
			m.built -= listBytes + itemBytes
		}
		if c.builds {
			m.Build(m.resultBytes(result, args))
		}
	}
	return result
}

// dispatch calls a function as cel-go's interpreter does.
func dispatch(call interpreter.InterpretableCall, f *functions.Overload, args []ref.Val) ref.Val {
	switch {
	case f.OperandTrait != 0 && !args[0].Type().HasTrait(f.OperandTrait):
		if args[0].Type().HasTrait(traits.ReceiverType) {
			return args[0].(traits.Receiver).Receive(call.Function(), call.OverloadID(), args[1:])
		}
		return types.NewErr("no such overload: %s", call.Function())
	case len(args) == 1 && f.Unary != nil:
		return f.Unary(args[0])
	case len(args) == 2 && f.Binary != nil:
		return f.Binary(args[0], args[1])
	}
	return f.Function(args...)
}

// add copies two lists into one. cel-go would link them, and each link slows every later read.
// It would also append in place to an empty list that optMap has bound, which could then hold itself.
func add(call interpreter.InterpretableCall, f *functions.Overload, args []ref.Val) ref.Val {
	first, firstIsList := args[0].(traits.Lister)
	second, secondIsList := args[1].(traits.Lister)
	if !firstIsList || !secondIsList {
		return dispatch(call, f, args)
	}
	items := make([]ref.Val, 0, length(first)+length(second))
	for _, list := range []traits.Lister{first, second} {
		for i := range length(list) {
			items = append(items, list.Get(types.Int(i)))
		}
	}
	return types.NewRefValList(types.DefaultTypeAdapter, items)
}

// accumulates reports whether a call is a loop's own +, which appends in place.
func accumulates(call interpreter.InterpretableCall) bool {
	operand, isAttribute := call.Args()[0].(interpreter.InterpretableAttribute)
	if call.Function() != operators.Add || !isAttribute {
		return false
	}
	variable, isVariable := operand.Attr().(interpreter.NamespacedAttribute)
	return isVariable && slices.Contains(variable.CandidateVariableNames(), parser.HiddenAccumulatorName)
}

// meteredLiteral is a list or a map, whose cost is the same for any length.
type meteredLiteral struct {
	interpreter.InterpretableConstructor
	bytes int
}

// meterLiteral leaves a constant as it is, for cel-go to build once.
func meterLiteral(literal interpreter.InterpretableConstructor) interpreter.InterpretableV2 {
	parts := literal.InitVals()
	for _, part := range parts {
		if _, isConstant := part.(interpreter.InterpretableConst); !isConstant {
			// A map has two parts for each entry.
			return meteredLiteral{literal, containerBytes(literal.Type()) + len(parts)*itemBytes}
		}
	}
	return literal
}

func containerBytes(t ref.Type) int {
	if t == types.ListType {
		return listBytes
	}
	return mapBytes
}

func (l meteredLiteral) Eval(vars interpreter.Activation) ref.Val {
	return l.Exec(interpreter.AsFrame(vars))
}

func (l meteredLiteral) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	meterOf(frame).Build(l.bytes)
	return l.InterpretableConstructor.Exec(frame)
}

// checkedOperand is a part of a literal or a loop, which is looked at before cel-go uses it.
type checkedOperand struct {
	interpreter.InterpretableV2
	check operandCheck
}

type operandCheck func(*Meter, ref.Val) ref.Val

func (o checkedOperand) Eval(vars interpreter.Activation) ref.Val {
	return o.Exec(interpreter.AsFrame(vars))
}

func (o checkedOperand) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	return o.check(meterOf(frame), o.InterpretableV2.Exec(frame))
}

func operandChecks(root ast.Expr) map[int64]operandCheck {
	checks := map[int64]operandCheck{}
	ast.PreOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		for _, i := range e.AsList().OptionalIndices() {
			checks[e.AsList().Elements()[i].ID()] = checkOptional
		}
		for _, entry := range e.AsMap().Entries() {
			if entry.AsMapEntry().IsOptional() {
				checks[entry.AsMapEntry().Value().ID()] = checkOptional
			}
		}
		for _, field := range e.AsStruct().Fields() {
			if !patch.IsType(e.AsStruct().TypeName()) {
				checks[field.AsStructField().Value().ID()] = checkMessageField
			} else if field.AsStructField().IsOptional() {
				checks[field.AsStructField().Value().ID()] = checkOptional
			}
		}
		if e.Kind() == ast.ComprehensionKind && complexity.IsEmptyLiteral(e.AsComprehension().AccuInit()) {
			checks[e.AsComprehension().AccuInit().ID()] = checkAccumulator
		}
	}))
	return checks
}

// checkOptional forestalls cel-go's error, which prints the value.
func checkOptional(_ *Meter, value ref.Val) ref.Val {
	if _, isOptional := value.(*types.Optional); isOptional || types.IsUnknownOrError(value) {
		return value
	}
	return types.WrapErr(fmt.Errorf("what follows ? in a list or a map must be an optional, not the type %s",
		value.Type().TypeName()))
}

// checkAccumulator counts the list or the map that a loop is about to fill.
func checkAccumulator(m *Meter, value ref.Val) ref.Val {
	m.Build(containerBytes(value.Type()))
	return value
}

// checkMessageField counts the copy that a protobuf message makes.
func checkMessageField(m *Meter, value ref.Val) ref.Val {
	e := m.measure(value)
	m.Build(e.Values*mapBytes + e.TextBytes)
	return value
}
