// Package complexity bounds the time and the memory that it takes to compile a policy, and the memory that the
// compiled policy keeps.
package complexity

import (
	"fmt"
	"iter"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/decls"
	"github.com/google/cel-go/common/types"

	"github.com/admitgate/admitgate/services/cel/internal/pattern"
)

// A compiled expression keeps programBytes, most of which is cel-go's table of all functions, and nodeBytes for each
// node. Each place in a usage keeps placeBytes besides its path.
const programBytes, nodeBytes, placeBytes = 16 << 10, 256, 96

// maxExpandedBytes bounds what can be far larger than its text: regular expressions, and the places that are read.
const maxExpandedBytes = 4 << 20

var errTooHeavy = fmt.Errorf("compiled, the params would take more than %d MiB for their regular expressions and reads",
	maxExpandedBytes>>20)

// Budget counts what the expressions of one policy have taken.
type Budget struct {
	functions     map[string]*decls.FunctionDecl
	variableTypes map[string]*types.Type
	// patterns are the constant regular expressions, by their text.
	patterns map[string]*pattern.Pattern

	checkerWork          int
	bytes, expandedBytes int
}

// NewBudget takes the functions of the environment, and the map to which the caller adds the type of each variable.
func NewBudget(functions map[string]*decls.FunctionDecl, variableTypes map[string]*types.Type) *Budget {
	return &Budget{functions: functions, variableTypes: variableTypes, patterns: map[string]*pattern.Pattern{}}
}

// Check returns why the type checker must not be given a parsed expression, or nil. It may wrap parts of the
// expression in dyn().
func (b *Budget) Check(parsed *ast.AST) *common.Error {
	if err := b.countOperations(parsed.Expr()); err != nil {
		return common.NewError(parsed.Expr().ID(), err.Error(), common.NoLocation)
	}
	if problem := b.checkPatterns(parsed); problem != nil {
		return problem
	}
	return b.boundTypes(parsed)
}

// AddProgram counts the memory of the program for a checked expression.
func (b *Budget) AddProgram(checked *ast.AST) {
	b.bytes += programBytes + countNodes(checked.Expr(), anyNode)*nodeBytes
}

// AddPlaces counts the memory of the paths in a usage. It fails if the policy has too many.
func (b *Budget) AddPlaces(paths iter.Seq[string]) error {
	bytes := 0
	for path := range paths {
		bytes += placeBytes + len(path)
	}
	return b.addExpanded(bytes)
}

// Bytes estimates the memory of all that has been counted.
func (b *Budget) Bytes() int { return b.bytes }

func (b *Budget) addExpanded(bytes int) error {
	b.bytes += bytes
	b.expandedBytes += bytes
	if b.expandedBytes > maxExpandedBytes {
		return errTooHeavy
	}
	return nil
}

func errorAt(parsed *ast.AST, e ast.Expr, message string) *common.Error {
	return common.NewError(e.ID(), message, parsed.SourceInfo().GetStartLocation(e.ID()))
}
