package complexity

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/containers"
	"github.com/google/cel-go/common/decls"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"
)

// The checker writes a type out in full at each step, and {x: x} has twice the type of x.
const (
	maxTypeDepth = 12
	maxTypeForks = 2
	// maxTypeParts is for the types of all nodes together, since the checker keeps a copy for each.
	maxTypeParts = 20_000
	// maxOpenUses is too few for what the checker infers late to double a type more than twice.
	maxOpenUses = 4
)

// MapInsert is the function with which a macro adds entries to the map that it builds.
const MapInsert = "cel.@mapInsert"

// shape is an upper bound of an expression's type, known before the checker runs.
type shape struct {
	// depth counts the lists, maps and optionals inside each other.
	depth int
	// forks counts the maps inside each other whose keys have a depth too.
	forks int
	// open says that a part may be unknown yet, as the items of [] are. A later use can make it any type.
	open bool
}

func (s shape) join(other shape) shape {
	return shape{max(s.depth, other.depth), max(s.forks, other.forks), s.open || other.open}
}

func (s shape) wrapped() shape {
	s.depth++
	return s
}

func (s shape) item() shape {
	s.depth = max(s.depth-1, 0)
	return s
}

func mapShape(key, value shape) shape {
	s := key.join(value).wrapped()
	if key.depth > 0 {
		s.forks++
	}
	return s
}

func shapeOf(t *types.Type) shape {
	parameters := t.Parameters()
	switch len(parameters) {
	case 0:
		return shape{}
	case 1:
		return shapeOf(parameters[0]).wrapped()
	}
	return mapShape(shapeOf(parameters[0]), shapeOf(parameters[1]))
}

// shaper finds the shapes in one syntax tree.
type shaper struct {
	functions map[string]*decls.FunctionDecl
	variables map[string]*types.Type
	locals    []shapedLocal

	typeParts int
	// tooDeep is the first expression past the limits, or nil.
	tooDeep ast.Expr
	// openSources give a macro's name an open shape, and openUses counts the uses of those names.
	openSources []ast.Expr
	openUses    int
}

type shapedLocal struct {
	name string
	shape
}

// boundTypes refuses an expression whose types are too large. Where they could still grow
// through a macro's names, it makes those dyn, which is what an unknown type ends as anyway.
func (b *Budget) boundTypes(parsed *ast.AST) *common.Error {
	s := &shaper{functions: b.functions, variables: b.variableTypes}
	s.visit(parsed.Expr())
	if s.tooDeep != nil {
		return errorAt(parsed, s.tooDeep, "it nests lists and maps too deeply, or too often")
	}
	if s.openUses <= maxOpenUses {
		return nil
	}
	factory := ast.NewExprFactory()
	id := ast.MaxID(parsed)
	for _, source := range s.openSources {
		id++
		moved := factory.NewUnspecifiedExpr(id)
		moved.SetKindCase(source)
		if place, found := parsed.SourceInfo().GetOffsetRange(source.ID()); found {
			parsed.SourceInfo().SetOffsetRange(id, place)
		}
		source.SetKindCase(factory.NewCall(source.ID(), overloads.TypeConvertDyn, moved))
	}
	return nil
}

func (s *shaper) visit(e ast.Expr) shape {
	found := s.find(e)
	s.typeParts += found.depth << found.forks
	if s.tooDeep == nil && (found.depth > maxTypeDepth || found.forks > maxTypeForks || s.typeParts > maxTypeParts) {
		s.tooDeep = e
	}
	return found
}

func (s *shaper) visitAll(all []ast.Expr) (joined shape) {
	for _, e := range all {
		joined = joined.join(s.visit(e))
	}
	return joined
}

func (s *shaper) find(e ast.Expr) shape {
	if IsEmptyLiteral(e) {
		return shape{depth: 1, open: true}
	}
	switch e.Kind() {
	case ast.IdentKind:
		return s.ident(e.AsIdent())
	case ast.SelectKind:
		selection := e.AsSelect()
		field := s.field(selection.Operand(), selection.FieldName())
		if !selection.IsTestOnly() {
			return field
		}
	case ast.CallKind:
		return s.call(e.AsCall())
	case ast.ComprehensionKind:
		return s.comprehension(e.AsComprehension())
	case ast.ListKind:
		return s.visitAll(e.AsList().Elements()).wrapped()
	case ast.MapKind:
		var keys, values shape
		for _, entry := range e.AsMap().Entries() {
			keys = keys.join(s.visit(entry.AsMapEntry().Key()))
			values = values.join(s.visit(entry.AsMapEntry().Value()))
		}
		return mapShape(keys, values)
	case ast.StructKind:
		for _, field := range e.AsStruct().Fields() {
			s.visit(field.AsStructField().Value())
		}
	}
	return shape{}
}

// ident takes a global for flat. The few levels that the fields of request have cannot multiply.
func (s *shaper) ident(name string) shape {
	for _, l := range slices.Backward(s.locals) {
		if l.name == name {
			if l.open {
				s.openUses++
			}
			return l.shape
		}
	}
	return shape{}
}

// field goes by the name alone, since an expression can reach `variables` under another one.
func (s *shaper) field(operand ast.Expr, name string) shape {
	field := s.visit(operand).item()
	if t := s.variables[name]; t != nil {
		return field.join(shapeOf(t))
	}
	return field
}

func (s *shaper) call(call ast.CallExpr) shape {
	name, args := s.resolve(call)
	switch {
	case name == operators.OptSelect:
		field, _ := args[1].AsLiteral().(types.String)
		return s.field(args[0], string(field)).wrapped()
	case name == operators.Index:
		s.visit(args[1])
		return s.visit(args[0]).item()
	case name == operators.OptIndex:
		s.visit(args[1])
		return s.visit(args[0]).item().wrapped()
	case name == operators.Add || name == operators.Conditional:
		return s.visitAll(args)
	case name == MapInsert && len(args) == 3:
		return mapShape(s.visit(args[1]), s.visit(args[2]))
	case name == MapInsert:
		// The accumulator stays open if it is given a dyn.
		return s.visitAll(args).join(shape{depth: 1, open: true})
	}
	return resultShape(s.functions[name], s.visitAll(args))
}

// resolve tells a function in a namespace, such as optional.of, from one that is called on a value.
func (s *shaper) resolve(call ast.CallExpr) (name string, args []ast.Expr) {
	if !call.IsMemberFunction() {
		return strings.TrimPrefix(call.FunctionName(), "."), call.Args()
	}
	namespace, isName := containers.ToQualifiedName(call.Target())
	qualified := strings.TrimPrefix(namespace, ".") + "." + call.FunctionName()
	if isName && s.functions[qualified] != nil {
		return qualified, call.Args()
	}
	return call.FunctionName(), slices.Concat([]ast.Expr{call.Target()}, call.Args())
}

// resultShape reads a function's declaration. A dyn argument leaves a generic result open.
func resultShape(function *decls.FunctionDecl, args shape) (result shape) {
	for _, overload := range function.OverloadDecls() {
		declared := shapeOf(overload.ResultType())
		if isGeneric(overload.ResultType()) {
			// The type parameter is so many levels down in each argument that has it.
			levels := args.depth
			for _, arg := range overload.ArgTypes() {
				if isGeneric(arg) {
					levels = min(levels, shapeOf(arg).depth)
				}
			}
			declared = shape{depth: declared.depth + args.depth - levels, forks: args.forks, open: true}
		}
		result = result.join(declared)
	}
	return result
}

func isGeneric(t *types.Type) bool {
	return t.Kind() == types.TypeParamKind || slices.ContainsFunc(t.Parameters(), isGeneric)
}

func (s *shaper) comprehension(loop ast.ComprehensionExpr) shape {
	outer := s.locals
	defer func() { s.locals = outer }()

	if loop.AccuVar() != parser.HiddenAccumulatorName {
		// The macro only binds a name, and has no turns.
		s.locals = append(slices.Clip(outer), shapedLocal{loop.AccuVar(), s.source(loop.AccuInit())})
		return s.visit(loop.Result())
	}
	item := s.source(loop.IterRange()).item()
	first := item
	if loop.HasIterVar2() && item.forks == 0 {
		first.depth = 0 // It is an index, or a key without depth.
	}
	s.locals = append(slices.Clip(outer), shapedLocal{loop.IterVar(), first}, shapedLocal{loop.IterVar2(), item})
	// A loop gives a bool, or what its step makes of an empty accumulator.
	return s.visit(loop.LoopStep())
}

func (s *shaper) source(e ast.Expr) shape {
	found := s.visit(e)
	if found.open {
		s.openSources = append(s.openSources, e)
	}
	return found
}
