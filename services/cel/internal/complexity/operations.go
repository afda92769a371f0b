package complexity

import (
	"errors"
	"fmt"
	"slices"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/parser"
)

// Nothing can cancel cel-go's parser or type checker, so what would keep them busy is refused beforehand.
const (
	// maxOperations bounds the checker's type variables, all of which it copies at each step.
	maxOperations = 1000
	// maxCheckerWork bounds that copying for a policy: it is the sum of the squares of its expressions' operations.
	maxCheckerWork = 2 * maxOperations * maxOperations
	// maxCopiedNodes bounds a macro's target that the parser copies. A chain of such macros doubles with each.
	maxCopiedNodes = 256
)

var copyingMacros = []string{"optMap", "optFlatMap"}

// BoundCopyingMacros returns the option that makes the parser refuse a long target of optMap and optFlatMap.
func BoundCopyingMacros(env *celgo.Env) celgo.EnvOption {
	var bounded []celgo.Macro
	for _, macro := range env.Macros() {
		if !slices.Contains(copyingMacros, macro.Function()) {
			continue
		}
		expand := func(helper parser.ExprHelper, target ast.Expr, args []ast.Expr) (ast.Expr, *celgo.Error) {
			if countNodes(target, anyNode) > maxCopiedNodes {
				const tooLong = "what comes before %s is too long: move it into one of the variables"
				return nil, helper.NewError(target.ID(), fmt.Sprintf(tooLong, macro.Function()))
			}
			return macro.Expander()(helper, target, args)
		}
		bounded = append(bounded, celgo.ReceiverMacro(macro.Function(), macro.ArgCount(), expand))
	}
	return celgo.Macros(bounded...)
}

func (b *Budget) countOperations(root ast.Expr) error {
	operations := countNodes(root, isOperation)
	if operations > maxOperations {
		return fmt.Errorf("it has more than %d operations: move some into variables", maxOperations)
	}
	b.checkerWork += operations * operations
	if b.checkerWork > maxCheckerWork {
		return errors.New("the params have too many long expressions: split them into shorter variables")
	}
	return nil
}

func countNodes(root ast.Expr, counts func(ast.Expr) bool) int {
	count := 0
	ast.PreOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		if counts(e) {
			count++
		}
	}))
	return count
}

func anyNode(ast.Expr) bool { return true }

func isOperation(e ast.Expr) bool {
	return e.Kind() == ast.CallKind || IsEmptyLiteral(e)
}

// IsEmptyLiteral reports whether an expression is [] or {}.
func IsEmptyLiteral(e ast.Expr) bool {
	return e.Kind() == ast.ListKind && e.AsList().Size() == 0 || e.Kind() == ast.MapKind && e.AsMap().Size() == 0
}
