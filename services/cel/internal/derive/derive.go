// Package derive finds out, from the syntax of expressions, which places of their input they use. From that follow the
// reads that a policy declares, those of its findings, and what the cache of a look-up keeps.
package derive

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"

	"github.com/admitgate/admitgate/services/cel/internal/patch"
	"github.com/admitgate/admitgate/services/cel/internal/pod"
	"github.com/admitgate/admitgate/services/cel/internal/vars"
)

const (
	// MaxSources keeps a derivation linear, where each conditional could double the sources.
	MaxSources = 64
	// maxPlaces and maxPathBytes bound its memory. They are far past what a list of reads can hold.
	maxPlaces, maxPathBytes = 8 * maxPointers, 2 * maxPointerBytes
)

// source is a place in the input that a value may be. An optional counts as its content.
type source struct {
	path string // as in Usage
	// wraps counts the lists and maps that the expression has built around it.
	wraps int
}

// Treatment is what a function does with its arguments.
type Treatment int

// The treatments. A function that is not in Treatments consumes its arguments.
const (
	Consumes        Treatment = iota // anything at all
	Forwards                         // returns one of them, and looks into none
	TellsKind                        // depends on their presence and type alone
	Counts                           // depends on their keys or their length
	Joins                            // adds two scalars, or returns the items of two lists
	Indexes                          // returns a member of the first
	Chooses                          // consumes the first, and forwards the others
	Compares                         // consumes them, unless one is null
	LooksUpKey                       // consumes them, unless it asks a known map for a constant
	ListsContainers                  // returns the items of a Pod's lists of containers
)

// Treatments names the functions that need less than the whole of each argument. Only a test changes it.
var Treatments = map[string]Treatment{
	overloads.TypeConvertDyn:  Forwards,
	"optional.of":             Forwards,
	"value":                   Forwards,
	"or":                      Forwards,
	"orValue":                 Forwards,
	"hasValue":                TellsKind,
	overloads.TypeConvertType: TellsKind,
	overloads.Size:            Counts,
	operators.Add:             Joins,
	operators.Index:           Indexes,
	operators.OptIndex:        Indexes,
	operators.OptSelect:       Indexes,
	operators.Conditional:     Chooses,
	operators.Equals:          Compares,
	operators.NotEquals:       Compares,
	operators.In:              LooksUpKey,
	pod.AllContainers:         ListsContainers,
}

// knownMaps are places in any object that are never lists, in which `in` would look at every item.
var knownMaps = []string{"/metadata/labels", "/metadata/annotations"}

var escapeSegment = strings.NewReplacer("~", "~0", "/", "~1").Replace

// Scope is what the params have declared before an expression.
type Scope struct {
	Variables map[string]Result
	Lookups   map[string]Lookup
}

// Result is what one expression uses.
type Result struct {
	// Usage includes that of the variables which the expression reads.
	Usage Usage
	// sources are the places in the input that its value may be.
	sources []source
}

// Expression derives what a checked expression uses. It leaves it to the users of the value how much of that they
// need. It refuses a use of `variables` or `lookups` that names none of them.
func Expression(checked *ast.AST, scope Scope) (Result, *common.Error) {
	d := &derivation{Scope: scope, usage: Usage{}, typeOf: checked.GetType}
	sources := d.visit(checked.Expr())
	if d.bare != nil {
		message := fmt.Sprintf("%s can only be used as %[1]s.NAME", strings.TrimPrefix(d.bare.AsIdent(), "."))
		return Result{}, common.NewError(d.bare.ID(), message, checked.SourceInfo().GetStartLocation(d.bare.ID()))
	}
	return Result{Usage: d.usage, sources: sources}, nil
}

// ConsumeValue adds to the Usage that all of the expression's value matters, as it does when the value leaves CEL.
func (r Result) ConsumeValue() {
	for _, s := range r.sources {
		r.Usage[s.path] |= Consumed
	}
}

// derivation follows values from the input through one syntax tree, and notes what is used of them.
type derivation struct {
	Scope
	usage  Usage
	typeOf func(id int64) *types.Type
	locals []*local
	// bare is a use of `variables` or `lookups` that names none of them, or nil.
	bare ast.Expr
}

// local is a name that a macro binds.
type local struct {
	name    string
	sources []source
	visited bool
}

// visit returns the sources of an expression's value. The caller must pass them on, or consume them.
func (d *derivation) visit(e ast.Expr) []source {
	switch e.Kind() {
	case ast.IdentKind:
		return d.ident(e)
	case ast.SelectKind:
		selection := e.AsSelect()
		sources := d.field(selection.Operand(), selection.FieldName())
		if !selection.IsTestOnly() {
			return sources
		}
	case ast.CallKind:
		return d.call(e.AsCall())
	case ast.ComprehensionKind:
		return d.comprehension(e.AsComprehension())
	case ast.ListKind:
		return wrap(d.visitAll(e.AsList().Elements()))
	case ast.MapKind:
		var values []ast.Expr
		for _, entry := range e.AsMap().Entries() {
			d.consume(d.visit(entry.AsMapEntry().Key()))
			values = append(values, entry.AsMapEntry().Value())
		}
		return wrap(d.visitAll(values))
	case ast.StructKind:
		for _, field := range e.AsStruct().Fields() {
			d.consume(d.visit(field.AsStructField().Value()))
		}
		d.usage.AddWrites(patch.OperationPlaces(e.AsStruct(), d.typeOf))
	}
	return nil
}

func (d *derivation) visitAll(all []ast.Expr) (sources []source) {
	for _, e := range all {
		sources = d.union(sources, d.visit(e))
	}
	return sources
}

// resolve returns what a name stands for: a local, or else a global. A leading dot passes over the locals.
func (d *derivation) resolve(name string) (*local, string) {
	for _, l := range slices.Backward(d.locals) {
		if l.name == name {
			return l, ""
		}
	}
	return nil, strings.TrimPrefix(name, ".")
}

func (d *derivation) ident(e ast.Expr) []source {
	l, global := d.resolve(e.AsIdent())
	switch global {
	case "":
		l.visited = true
		return l.sources
	case vars.Variables, vars.Lookups:
		d.bare = e
	case vars.Authorizer, vars.RequestResource:
		d.usage[vars.Authorizer] |= Reached
	case vars.Object, vars.OldObject, vars.Request, vars.Namespace, vars.Parent:
		d.usage[global] |= Reached
		return []source{{path: global}}
	}
	return nil
}

func (d *derivation) field(operand ast.Expr, name string) []source {
	if operand.Kind() == ast.IdentKind {
		_, global := d.resolve(operand.AsIdent())
		if variable, isDeclared := d.Variables[name]; isDeclared && global == vars.Variables {
			d.usage.Add(variable.Usage)
			return variable.sources
		}
		if l, isDeclared := d.Lookups[name]; isDeclared && global == vars.Lookups {
			d.usage[vars.Lookups] |= Reached
			d.usage[l.Path()] |= Reached
			return []source{{path: l.Path()}}
		}
	}
	return d.members(d.visit(operand), escapeSegment(name))
}

func (d *derivation) call(call ast.CallExpr) []source {
	args := call.Args()
	if call.IsMemberFunction() {
		args = slices.Concat([]ast.Expr{call.Target()}, args)
	}
	switch Treatments[call.FunctionName()] {
	case Forwards:
		return d.visitAll(args)
	case TellsKind:
		d.visitAll(args)
	case Counts:
		d.members(d.visitAll(args), anySegment)
	case Joins:
		return wrap(d.members(d.visitAll(args), anySegment))
	case Indexes:
		return d.index(args[0], args[1])
	case Chooses:
		d.consume(d.visit(args[0]))
		return d.visitAll(args[1:])
	case Compares:
		sources := d.visitAll(args)
		if args[0].AsLiteral() != types.NullValue && args[1].AsLiteral() != types.NullValue {
			d.consume(sources)
		}
	case LooksUpKey:
		d.lookUp(args[0], args[1])
	case ListsContainers:
		return d.containers(args[0])
	default:
		d.consume(d.visitAll(args))
	}
	return nil
}

func (d *derivation) index(operand, key ast.Expr) []source {
	switch key := key.AsLiteral().(type) {
	case types.String:
		return d.field(operand, string(key))
	case types.Int:
		return d.members(d.visit(operand), strconv.FormatInt(int64(key), 10))
	}
	d.consume(d.visit(key))
	return d.members(d.visit(operand), anySegment)
}

func (d *derivation) lookUp(key, container ast.Expr) {
	d.consume(d.visit(key))
	name, isConstant := key.AsLiteral().(types.String)
	for _, s := range d.visit(container) {
		l := d.lookupAt(s.path)
		switch {
		case s.wraps == 0 && l != nil && l.IndexBy != "" && s.path == l.Path():
			d.members([]source{s}, anySegment)
		case s.wraps == 0 && isConstant && slices.Contains(knownMaps, pointerInObject(s.path, l)):
			d.members([]source{s}, escapeSegment(string(name)))
		default:
			d.consume([]source{s})
		}
	}
}

// lookupAt returns the look-up that a path leads into, or nil.
func (d *derivation) lookupAt(path string) *Lookup {
	rest, isLookup := strings.CutPrefix(path, vars.Lookups+"/")
	if !isLookup {
		return nil
	}
	name, _, _ := strings.Cut(rest, "/")
	if l, isDeclared := d.Lookups[name]; isDeclared {
		return &l
	}
	return nil
}

// pointerInObject returns where a path leads in object, in oldObject or in an object of l, which may be nil.
// For any other path it returns "".
func pointerInObject(path string, l *Lookup) string {
	if l != nil {
		return l.pointerOf(path)
	}
	if variable, _, _ := strings.Cut(path, "/"); isObjectVariable(variable) {
		return path[len(variable):]
	}
	return ""
}

func (d *derivation) containers(of ast.Expr) (sources []source) {
	spec := d.members(d.visit(of), "spec")
	for _, list := range pod.ContainerLists {
		sources = d.union(sources, d.members(d.members(spec, list), anySegment))
	}
	return wrap(sources)
}

// comprehension covers every macro, since each expands to one: also those that only bind a name.
func (d *derivation) comprehension(loop ast.ComprehensionExpr) []source {
	items := d.members(d.visit(loop.IterRange()), anySegment)
	accumulator := &local{name: loop.AccuVar(), sources: d.visit(loop.AccuInit())}
	outer := d.locals
	defer func() { d.locals = outer }()

	// Of two variables, the first is an index or a key. One alone may be an item.
	turn := []*local{{name: loop.IterVar(), sources: items}}
	if loop.HasIterVar2() {
		turn = []*local{{name: loop.IterVar()}, {name: loop.IterVar2(), sources: items}}
	}
	d.locals = slices.Concat(outer, turn, []*local{accumulator})
	d.consume(d.visit(loop.LoopCondition()))
	accumulator.sources = d.union(accumulator.sources, d.step(loop.LoopStep(), loop.AccuVar()))
	if accumulator.visited {
		// One turn has stood for all, though a later one may look into what an earlier one added.
		d.consume(accumulator.sources)
	}
	d.locals = slices.Concat(outer, []*local{accumulator})
	return d.visit(loop.Result())
}

// step returns what a turn adds to the accumulator. To keep it or to append to it is no visit.
func (d *derivation) step(e ast.Expr, accumulator string) []source {
	call := e.AsCall()
	switch {
	case e.AsIdent() == accumulator:
		return nil
	case call.FunctionName() == operators.Conditional:
		d.consume(d.visit(call.Args()[0]))
		return d.union(d.step(call.Args()[1], accumulator), d.step(call.Args()[2], accumulator))
	case call.FunctionName() == operators.Add && call.Args()[0].AsIdent() == accumulator &&
		call.Args()[1].Kind() == ast.ListKind:
		return d.visit(call.Args()[1])
	}
	return d.visit(e)
}

// members returns the sources one segment further. Whether they exist now matters.
func (d *derivation) members(sources []source, segment string) []source {
	members := slices.Clone(sources)
	for i, s := range sources {
		if s.wraps > 0 {
			members[i].wraps--
			continue
		}
		if len(d.usage) > maxPlaces || len(s.path)+len(segment) > maxPathBytes {
			d.usage[s.path] |= Consumed // All of this place stands for what is inside it.
			continue
		}
		members[i].path += "/" + segment
		d.usage[s.path] |= Entered
		d.usage[members[i].path] |= Reached
	}
	return members
}

// consume notes that the values escape, so that all of them may matter.
func (d *derivation) consume(sources []source) {
	for _, s := range sources {
		d.usage[s.path] |= Consumed
	}
}

func (d *derivation) union(these, those []source) []source {
	all := slices.Clone(these)
	for _, s := range those {
		if !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	if len(all) > MaxSources {
		d.consume(all)
		return nil
	}
	return all
}

func wrap(sources []source) []source {
	wrapped := slices.Clone(sources)
	for i := range wrapped {
		wrapped[i].wraps++
	}
	return wrapped
}
