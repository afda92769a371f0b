package kyverno

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/debug"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"

	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
	"github.com/admitgate/admitgate/internal/params/celparams"
)

const serviceAccountPrefix = "system:serviceaccount:"

// loopVariable is the name of the variable in each loop that a translation adds.
const loopVariable = "it_"

var (
	errRegistry = errors.New("it asks an image's registry, which cel does not")
	errHTTP     = errors.New("it calls a server, which cel does not")
	errUnstable = errors.New("its result depends on the time or on chance, and that of cel never does")
)

// unavailable says why cel has no equivalent of a function in Kyverno's libraries. cel itself names the others.
var unavailable = map[string]error{
	"image.GetMetadata": errRegistry,
	"image.getMetadata": errRegistry,
	"http.Get":          errHTTP,
	"http.Post":         errHTTP,
	"http.Client":       errHTTP,
	"globalContext.Get": errors.New("it reads a GlobalContextEntry: write resource.List or resource.Get"),
	"resource.Post":     errors.New("it creates an object, which cel does not: for an access review, use authorizer"),
	"resource.ToGVR":    errors.New("a look-up needs the resource's plural: write that as a string"),
	"time.now":          errUnstable,
	"random":            errUnstable,
	"random.random":     errUnstable,
}

// translator rewrites the calls of Kyverno's libraries in one Backend's expressions.
type translator struct {
	params *importer.CELParams
	// hasParams is set if the variable params stands for the look-up of that name.
	hasParams bool
}

// translate rewrites the expressions of params for cel, and adds the look-ups that they then need.
// An expression that needs no change keeps its text.
func translate(params *importer.CELParams, paramObject *celparams.Lookup) error {
	t := &translator{params: params, hasParams: paramObject != nil}
	if t.hasParams {
		params.Lookups = append(params.Lookups, *paramObject)
	}
	for path, text := range params.Expressions() {
		translated, err := t.expression(*text)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		*text = translated
	}
	return nil
}

func (t *translator) expression(text string) (string, error) {
	parsed, err := parse(text)
	if err != nil {
		return "", err
	}
	var nodes []ast.Expr
	ast.PostOrderVisit(parsed.Expr(), ast.NewExprVisitor(func(e ast.Expr) { nodes = append(nodes, e) }))
	changed := false
	for _, e := range nodes {
		replacement, err := t.replacement(e)
		if err != nil {
			return "", err
		}
		if replacement != "" {
			// The printer writes an identifier as it is, so one can stand for any text that needs no parentheses.
			e.SetKindCase(ast.NewExprFactory().NewIdent(e.ID(), replacement))
			changed = true
		}
	}
	if !changed {
		return text, nil
	}
	if err := checkRewritable(text); err != nil {
		return "", err
	}
	return format(parsed.Expr()), nil
}

// checkRewritable makes sure that an expression keeps its meaning when it is printed with replacements in it.
func checkRewritable(text string) error {
	original, _ := parse(text) // The caller has parsed it.
	for _, e := range ast.MatchDescendants(ast.NavigateAST(original), ast.KindMatcher(ast.IdentKind)) {
		if name := e.AsIdent(); name == "lookups" || name == loopVariable {
			return fmt.Errorf("it has a variable %s, a name that its translation needs: rename that", name)
		}
	}
	printed, err := parse(format(original.Expr()))
	if err != nil || debug.ToDebugString(printed.Expr()) != debug.ToDebugString(original.Expr()) {
		return errors.New("it cannot be rewritten as it stands: move the calls of Kyverno's libraries into variables")
	}
	return nil
}

// replacement returns the text that takes the place of a node whose parts have been translated, or "".
func (t *translator) replacement(e ast.Expr) (string, error) {
	switch e.Kind() {
	case ast.IdentKind:
		if t.hasParams && e.AsIdent() == "params" {
			return "lookups.params", nil
		}
	case ast.SelectKind:
		operand, field := e.AsSelect().Operand().AsIdent(), e.AsSelect().FieldName()
		if operand == "exceptions" && slices.Contains([]string{"allowedImages", "allowedValues"}, field) {
			return "", errors.New("it reads the values of a PolicyException, and an AdmissionException has none")
		}
		if items, isList := strings.CutPrefix(operand, listOpening); isList && field == "items" {
			return strings.TrimSuffix(items, "}"), nil
		}
	case ast.CallKind:
		return t.call(e.AsCall())
	}
	return "", nil
}

func (t *translator) call(call ast.CallExpr) (string, error) {
	name, args := call.FunctionName(), call.Args()
	if call.IsMemberFunction() {
		if text := imageMethod(call); text != "" {
			return text, nil
		}
		name = call.Target().AsIdent() + "." + name
	}
	switch {
	case name == "resource.Get" || name == "resource.get":
		return t.get(args)
	case name == "resource.List" || name == "resource.list":
		return t.list(args)
	case name == "parseImageReference" && len(args) == 1:
		return "image(" + format(args[0]) + ")", nil
	case (name == "parseServiceAccount" || name == "user.parseServiceAccount") && len(args) == 1:
		return with(format(args[0]), fmt.Sprintf(`it_.matches("^%s[^:]*:") ? `+
			`{"Namespace": it_.split(":", 4)[2], "Name": it_.split(":", 4)[3]} : {"Namespace": "", "Name": ""}`,
			serviceAccountPrefix)), nil
	case unavailable[name] != nil:
		return "", fmt.Errorf("%s: %w", name, unavailable[name])
	}
	return "", nil
}

// imageMethod translates the two methods of an image whose results differ, and returns "" for any other call.
// Kyverno has another name for Docker Hub, and gives no tag beside a digest.
func imageMethod(call ast.CallExpr) string {
	switch {
	case len(call.Args()) > 0:
		return ""
	case call.FunctionName() == "registry":
		return with(format(call.Target()), `it_.registry() == "docker.io" ? "index.docker.io" : it_.registry()`)
	case call.FunctionName() == "tag":
		return with(format(call.Target()), `it_.containsDigest() ? "" : it_.tag()`)
	}
	return ""
}

// with returns an expression that computes a value once, and then the body with loopVariable for that value.
func with(value, body string) string {
	return fmt.Sprintf("[%s].map(%s, %s)[0]", value, loopVariable, body)
}

// parse leaves macros as the calls that they are written as, so that the tree can be printed again.
func parse(text string) (*ast.AST, error) {
	p, err := parser.NewParser(parser.EnableOptionalSyntax(true), parser.EnableIdentEscapeSyntax(true))
	if err != nil {
		return nil, err
	}
	parsed, errs := p.Parse(common.NewTextSource(text))
	if all := errs.GetErrors(); len(all) > 0 {
		return nil, importer.SyntaxError(all[0])
	}
	return parsed, nil
}

// format returns the text of an expression. If the printer fails the text is empty, which checkRewritable reports.
func format(e ast.Expr) string {
	text, _ := parser.Unparse(e, nil, parser.WrapOnOperators())
	return text
}

// stringLiteral returns the value of an expression that is a string in quotes.
func stringLiteral(e ast.Expr) (value string, ok bool) {
	text, ok := e.AsLiteral().(types.String)
	return string(text), ok
}
