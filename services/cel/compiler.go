package cel

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/types"

	"github.com/admitgate/admitgate/services/cel/internal/complexity"
	"github.com/admitgate/admitgate/services/cel/internal/derive"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
)

// compiler compiles the expressions of one policy.
type compiler struct {
	language *language
	// env is for checking, and knows the variables and the look-ups.
	env           *celgo.Env
	variables     map[string]*expression
	variableTypes map[string]*types.Type
	lookups       map[string]*declaredLookup
	// scope has the same variables and look-ups, as the derivation of reads needs them.
	scope  derive.Scope
	budget *complexity.Budget
}

func newCompiler(dialect string) (*compiler, error) {
	l, err := languageOf(dialect)
	if err != nil {
		return nil, err
	}
	c := &compiler{
		language: l, variables: map[string]*expression{}, variableTypes: map[string]*types.Type{},
		lookups: map[string]*declaredLookup{},
		scope:   derive.Scope{Variables: map[string]derive.Result{}, Lookups: map[string]derive.Lookup{}},
	}
	c.budget = complexity.NewBudget(l.functions, c.variableTypes)
	provider := lookupsProvider{variablesProvider{l.env.CELTypeProvider(), c.variableTypes}, c.lookups}
	c.env, err = l.env.Extend(celgo.CustomTypeProvider(provider))
	return c, err
}

// compile takes an expression that must give one of the types, or one that is not known yet.
func (c *compiler) compile(text string, want ...*celgo.Type) (*expression, error) {
	e, err := c.compileVariable(text)
	if err != nil {
		return nil, err
	}
	return e, e.asResult(want)
}

// asResult checks the type of an expression whose value leaves CEL, and notes that all of the value is used.
func (e *expression) asResult(want []*celgo.Type) error {
	if !e.outputType.IsExactType(celgo.DynType) && !slices.ContainsFunc(want, e.outputType.IsExactType) {
		return fmt.Errorf("it must give a %s, not the type %s", want[0], e.outputType)
	}
	e.derived.ConsumeValue()
	return nil
}

// compileVariable leaves it to the users of the value how much of it they need.
func (c *compiler) compileVariable(text string) (*expression, error) {
	checked, err := c.check(text)
	if err != nil {
		return nil, err
	}
	return c.compileChecked(text, checked)
}

// compileChecked derives what a checked expression uses, and plans it.
func (c *compiler) compileChecked(text string, checked *celgo.Ast) (*expression, error) {
	derived, problem := derive.Expression(checked.NativeRep(), c.scope)
	if problem != nil {
		return nil, explain(problem)
	}
	if err := c.budget.AddPlaces(maps.Keys(derived.Usage)); err != nil {
		return nil, err
	}
	c.budget.AddProgram(checked.NativeRep())
	program, err := c.plan(checked)
	if err != nil {
		return nil, err
	}
	return &expression{text: text, program: program, outputType: checked.OutputType(), derived: derived}, nil
}

// check parses an expression and checks its types. Of several issues it returns the first, which tends to cause
// the others.
func (c *compiler) check(text string) (*celgo.Ast, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("it is required")
	}
	parsed, issues := c.env.Parse(text)
	if len(issues.Errors()) > 0 {
		return nil, explain(issues.Errors()[0])
	}
	if problem := c.budget.Check(parsed.NativeRep()); problem != nil {
		return nil, explain(problem)
	}
	checked, issues := c.env.Check(parsed)
	if len(issues.Errors()) > 0 {
		return nil, explain(issues.Errors()[0])
	}
	return checked, nil
}

// plan uses the shared environment, since a program keeps the one that it is made in.
func (c *compiler) plan(checked *celgo.Ast) (celgo.Program, error) {
	var options []celgo.ProgramOption
	if c.language.dialect == nativeDialect {
		options = append(options, lenientOrCalls(checked.NativeRep()))
	}
	options = append(options, meter.ProgramOptions(checked, c.language.implementations, c.budget)...)
	return c.language.env.Program(checked, options...)
}

// explain returns the error for a problem in an expression, with its position if it has one.
func explain(problem *common.Error) error {
	location := problem.Location
	if location.Line() < 1 {
		return errors.New(problem.Message)
	}
	return fmt.Errorf("line %d, column %d: %s", location.Line(), location.Column()+1, problem.Message)
}
