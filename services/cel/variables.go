package cel

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/lookup"
)

var identifier = regexp.MustCompile(`^[_a-zA-Z][_a-zA-Z0-9]*$`)

// declare makes a variable known to the expressions that are compiled after it, so none can depend on itself.
func (c *compiler) declare(spec registrationv1.Variable) error {
	if err := checkName(spec.Name, c.variables[spec.Name] != nil); err != nil {
		return err
	}
	e, err := c.compileVariable(spec.Expression)
	if err != nil {
		return fmt.Errorf("expression: in %q, %w", spec.Name, err)
	}
	c.variables[spec.Name] = e
	c.scope.Variables[spec.Name] = e.derived
	c.variableTypes[spec.Name] = declaredType(e.outputType)
	return nil
}

// checkName returns what is wrong with the name of a variable or a look-up.
func checkName(name string, isTaken bool) error {
	switch {
	case name == "":
		return errors.New("name: is required")
	case !identifier.MatchString(name):
		return fmt.Errorf("name: %q is not a CEL identifier", name)
	case isTaken:
		return fmt.Errorf("name: %q is given twice", name)
	}
	return nil
}

// declaredType keeps as much of a variable's type as a ValidatingAdmissionPolicy does.
func declaredType(t *types.Type) *types.Type {
	switch t.Kind() {
	case types.ListKind:
		return types.NewListType(declaredType(t.Parameters()[0]))
	case types.MapKind:
		return types.NewMapType(declaredType(t.Parameters()[0]), declaredType(t.Parameters()[1]))
	}
	for _, scalar := range []*types.Type{
		types.BoolType, types.BytesType, types.DoubleType, types.DurationType, types.IntType,
		types.NullType, types.StringType, types.TimestampType, types.UintType,
	} {
		if scalar.IsExactType(t) {
			return scalar
		}
	}
	return types.DynType
}

// variablesProvider tells the checker the fields of `variables`.
type variablesProvider struct {
	types.Provider
	fields map[string]*types.Type
}

func (p variablesProvider) FindStructFieldType(structType, name string) (*types.FieldType, bool) {
	if structType == variablesTypeName && p.fields[name] != nil {
		return &types.FieldType{Type: p.fields[name]}, true
	}
	return p.Provider.FindStructFieldType(structType, name)
}

// variableValues is `variables`. An expression can only select from it, which calls Find.
type variableValues struct {
	traits.Mapper
	in *input
}

// computed is a variable's value, with what taints each expression that reads it.
type computed struct {
	// value is nil if it has been dropped. The meter goes on counting its bytes, so a drop changes no verdict.
	value        ref.Val
	bytes        int
	readWithheld bool
	fatal        error
}

func (v variableValues) Find(key ref.Val) (ref.Val, bool) {
	name, _ := key.Value().(string)
	in := v.in
	if in.variables[name] == nil {
		return nil, false
	}
	result := in.computed[name]
	if result.value == nil {
		in.meter.Forget(result.bytes)
		result = in.compute(name)
		in.computed[name] = result
	}
	// As errors alone they could get lost: of two errors, && and || keep one.
	in.withheld.Read = in.withheld.Read || result.readWithheld
	if result.fatal != nil {
		in.fatal = result.fatal
	}
	return result.value, true
}

// compute runs inside the expression that first reads the variable, on its time but with a cost limit of its own.
func (in *input) compute(name string) computed {
	defer func(readWithheld bool, fatal error) {
		in.withheld.Read = readWithheld
		in.fatal = fatal
	}(in.withheld.Read, in.fatal)
	if in.firstRead != nil {
		defer in.rewindFor(name)()
	}
	value, bytes, err := in.meter.KeepResult(func() (ref.Val, error) { return in.variables[name].run(in) })
	result := computed{value: value, bytes: bytes, readWithheld: in.withheld.Read}
	if err != nil {
		result.value = types.WrapErr(fmt.Errorf("composited variable %q fails to evaluate: %w", name, err))
	}
	if meter.IsTooCostly(err) || errors.Is(err, lookup.ErrUnavailable) {
		result.fatal = err
	}
	return result
}

// dropVariables frees the values of the variables. Each is computed again when it is next read.
func (in *input) dropVariables() {
	for name, result := range in.computed {
		in.computed[name] = computed{bytes: result.bytes}
	}
}
