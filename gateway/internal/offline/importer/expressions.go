package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	celcommon "github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	corev1 "k8s.io/api/core/v1"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/admitgate/admitgate/internal/params/celparams"
)

// check returns the first thing in the expressions that cel cannot give them, and whether one asks the authorizer.
// Their types are for cel to check.
func (p *CELParams) check() (authorizes bool, err error) {
	if len(p.Validations)+len(p.AuditAnnotations)+len(p.Mutations) == 0 {
		return false, errors.New("the policy has no validations, auditAnnotations or mutations")
	}
	var texts []string
	for path, text := range p.Expressions() {
		texts = append(texts, *text)
		asks, err := checkExpression(*text)
		if err != nil {
			return false, fmt.Errorf("%s: %w", path, err)
		}
		authorizes = authorizes || asks
	}
	for i, annotation := range p.AuditAnnotations {
		if annotation.Key == celparams.DeniedKey {
			return false, fmt.Errorf("auditAnnotations[%d].key: cel keeps %q for itself", i, annotation.Key)
		}
	}
	all := strings.Join(texts, "\n")
	if strings.Contains(all, plugincel.NamespaceVarName) && strings.Contains(all, corev1.LastAppliedConfigAnnotation) {
		return false, errors.New("it may read a Namespace's last-applied annotation, which the gateway leaves out")
	}
	return authorizes, nil
}

func checkExpression(text string) (authorizes bool, err error) {
	env := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).StoredExpressionsEnv()
	parsed, issues := env.Parse(text)
	if issues.Err() != nil {
		return false, SyntaxError(issues.Errors()[0])
	}
	for _, ident := range ast.MatchDescendants(ast.NavigateAST(parsed.NativeRep()), ast.KindMatcher(ast.IdentKind)) {
		switch strings.TrimPrefix(ident.AsIdent(), ".") {
		case plugincel.AuthorizerVarName:
			authorizes = true
		case plugincel.NamespaceVarName:
			if fieldOf(ident) != "metadata" && !isComparedWithNull(ident) {
				return false, errors.New(
					"it uses more of namespaceObject than namespaceObject.metadata, which is all that a backend gets")
			}
		case plugincel.VariableVarName:
			if fieldOf(ident) == "" {
				return false, errors.New("it uses variables as a value, and cel takes only variables.NAME")
			}
		}
	}
	return authorizes, nil
}

// SyntaxError returns a parser's error on one line, with its place.
func SyntaxError(e *celcommon.Error) error {
	return fmt.Errorf("line %d, column %d: %s", e.Location.Line(), e.Location.Column()+1, e.Message)
}

// fieldOf returns the field that is selected from an expression, or "".
func fieldOf(e ast.NavigableExpr) string {
	parent, found := e.Parent()
	if !found {
		return ""
	}
	switch {
	case parent.Kind() == ast.SelectKind:
		return parent.AsSelect().FieldName()
	case parent.Kind() == ast.CallKind && parent.AsCall().FunctionName() == operators.OptSelect:
		name, _ := parent.AsCall().Args()[1].AsLiteral().(types.String)
		return string(name)
	}
	return ""
}

func isComparedWithNull(e ast.NavigableExpr) bool {
	parent, found := e.Parent()
	if !found || parent.Kind() != ast.CallKind {
		return false
	}
	call := parent.AsCall()
	return (call.FunctionName() == operators.Equals || call.FunctionName() == operators.NotEquals) &&
		slices.ContainsFunc(call.Args(), func(arg ast.Expr) bool { return arg.AsLiteral() == types.NullValue })
}
