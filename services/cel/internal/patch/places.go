package patch

import (
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
)

// A place is a JSON Pointer with * for any one segment. An expression's places hold all that its patch depends on or
// changes in the object, so the patch does to a view of them what it does to the whole.

var (
	escape   = strings.NewReplacer("~", "~0", "/", "~1").Replace
	unescape = strings.NewReplacer("~1", "/", "~0", "~").Replace
)

// ConfigurationPlaces returns the places of an expression that gives an ApplyConfiguration. A list is one place,
// since a merge can add, move and drop its items.
func ConfigurationPlaces(e ast.Expr) []string {
	return configurationPlaces(e, "")
}

func configurationPlaces(e ast.Expr, place string) (places []string) {
	if call := e.AsCall(); call.FunctionName() == operators.Conditional {
		return slices.Concat(configurationPlaces(call.Args()[1], place), configurationPlaces(call.Args()[2], place))
	}
	if IsType(e.AsStruct().TypeName()) {
		for _, entry := range e.AsStruct().Fields() {
			field := entry.AsStructField()
			places = append(places, configurationPlaces(field.Value(), place+"/"+escape(field.Name()))...)
		}
	}
	for _, entry := range e.AsMap().Entries() {
		key, isConstant := entry.AsMapEntry().Key().AsLiteral().(types.String)
		if !isConstant {
			return []string{place}
		}
		places = append(places, configurationPlaces(entry.AsMapEntry().Value(), place+"/"+escape(string(key)))...)
	}
	if len(places) == 0 && (place != "" || e.Kind() != ast.StructKind) { // Object{} alone touches nothing.
		return []string{place}
	}
	return places
}

// OperationPlaces returns the places of a JSONPatch literal, and none for a literal of another type.
// typeOf gives the checked type of an expression by its id.
func OperationPlaces(literal ast.StructExpr, typeOf func(id int64) *types.Type) (places []string) {
	if literal.TypeName() != operationTypeName {
		return nil
	}
	for _, entry := range literal.Fields() {
		if field := entry.AsStructField(); field.Name() == "path" || field.Name() == "from" {
			places = append(places, pathPlaces(field.Value(), typeOf)...)
		}
	}
	return places
}

func pathPlaces(e ast.Expr, typeOf func(int64) *types.Type) []string {
	if call := e.AsCall(); call.FunctionName() == operators.Conditional {
		return slices.Concat(pathPlaces(call.Args()[1], typeOf), pathPlaces(call.Args()[2], typeOf))
	}
	return []string{pointerOf(knownText(e, typeOf))}
}

// anyText stands, in what knownText returns, for any text without a slash.
const anyText = "\x00"

// knownText returns how the string that an expression gives begins, and whether that is all of it.
func knownText(e ast.Expr, typeOf func(int64) *types.Type) (text string, isComplete bool) {
	if literal, ok := e.AsLiteral().(types.String); ok {
		return string(literal), true
	}
	switch call := e.AsCall(); call.FunctionName() {
	case operators.Add:
		text, isComplete = knownText(call.Args()[0], typeOf)
		if !isComplete {
			return text, false
		}
		rest, isComplete := knownText(call.Args()[1], typeOf)
		return text + rest, isComplete
	case "jsonpatch.escapeKey":
		if key, ok := call.Args()[0].AsLiteral().(types.String); ok {
			return escape(string(key)), true
		}
		return anyText, true
	case overloads.TypeConvertString:
		if typeOf(call.Args()[0].ID()).Kind() == types.IntKind {
			return anyText, true
		}
	case "format":
		text, _ = knownText(call.Target(), typeOf)
		text, _, _ = strings.Cut(text, "%")
	}
	return text, false
}

// pointerOf returns the place of the paths that begin with a text. It reads them as the apiserver's library does,
// which passes over all before the first slash and counts a negative index from the end.
func pointerOf(text string, isComplete bool) string {
	segments := strings.Split(text, "/")[1:]
	if !isComplete && len(segments) > 0 {
		segments = segments[:len(segments)-1]
	}
	var pointer strings.Builder
	for _, segment := range segments {
		// An index at the end makes the place the whole list, whose other items can shift.
		if _, err := strconv.Atoi(segment); err == nil || segment == "-" || strings.Contains(segment, anyText) {
			segment = "*"
		}
		pointer.WriteString("/" + escape(unescape(segment)))
	}
	return pointer.String()
}
