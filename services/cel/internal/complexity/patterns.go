package complexity

import (
	"errors"
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"

	"github.com/admitgate/admitgate/services/cel/internal/pattern"
)

// checkPatterns compiles the literals that are given to matches. The type checker would compile them without a bound.
func (b *Budget) checkPatterns(parsed *ast.AST) *common.Error {
	isMatches := func(e ast.NavigableExpr) bool {
		return e.Kind() == ast.CallKind && strings.TrimPrefix(e.AsCall().FunctionName(), ".") == "matches"
	}
	for _, call := range ast.MatchDescendants(ast.NavigateAST(parsed), isMatches) {
		for _, arg := range call.AsCall().Args() {
			text, isLiteral := arg.AsLiteral().(types.String)
			if !isLiteral {
				continue
			}
			_, err := b.CompilePattern(string(text))
			if errors.Is(err, pattern.ErrTooLarge) || errors.Is(err, errTooHeavy) {
				return errorAt(parsed, arg, err.Error())
			}
		}
	}
	return nil
}

// CompilePattern compiles a constant regular expression, once for the policy, and counts its memory.
func (b *Budget) CompilePattern(text string) (*pattern.Pattern, error) {
	if p := b.patterns[text]; p != nil {
		return p, nil
	}
	// This counts for one that does not compile too, so that the parser's time has a bound.
	parsing := min(pattern.ParsingBytes(text), pattern.MaxBytes)
	if err := b.addExpanded(parsing); err != nil {
		return nil, err
	}
	p, err := pattern.Compile(text)
	if err != nil {
		return nil, err
	}
	b.patterns[text] = p
	return p, b.addExpanded(p.Bytes - parsing)
}
