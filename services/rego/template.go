package rego

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/admitgate/admitgate/internal/params/regoparams"
)

const (
	// A compiled template keeps about compilerBytes, and bytesPerSourceByte for each byte of its text.
	compilerBytes, bytesPerSourceByte = 64 << 10, 64

	violationRule = "violation"
)

// The documents under data that a template can refer to. Its own package is renamed to templateRoot.
var (
	templateRoot  = ast.MustParseRef("data.template")
	libRoot       = ast.MustParseRef("data.lib")
	inventoryRoot = ast.MustParseRef("data.inventory")
)

// violationQuery gives each distinct violation. As in Gatekeeper, an item without a msg is none.
var violationQuery = ast.MustParseBody(
	`violations = {[v.msg, object.get(v, "details", {})] | data.template.violation[v]}`)

// compiledBytes estimates the memory of a template.
func compiledBytes(s regoparams.Source) int { return compilerBytes + bytesPerSourceByte*s.Bytes() }

// template is a compiled source. It is safe for concurrent use.
type template struct {
	compiler      *ast.Compiler
	queryCompiler ast.QueryCompiler
	query         ast.Body
	// inventoryRefs are its references to data.inventory.
	inventoryRefs []ast.Ref
}

// compile returns an error that starts with the field at fault.
func compile(s regoparams.Source) (*template, error) {
	modules, err := parse(s)
	if err != nil {
		return nil, err
	}
	t := &template{compiler: ast.NewCompiler().WithCapabilities(capabilities())}
	if t.compiler.Compile(modules); t.compiler.Failed() {
		return nil, explain("rego", t.compiler.Errors)
	}
	for _, module := range t.compiler.Modules {
		for _, rule := range module.Rules {
			if err := t.addDataRefs(rule); err != nil {
				return nil, err
			}
		}
	}
	t.queryCompiler = t.compiler.QueryCompiler()
	t.query, err = t.queryCompiler.Compile(violationQuery)
	if err != nil {
		return nil, errors.New(`rego: the rule violation must give a set of objects, such as {"msg": "..."}`)
	}
	return t, nil
}

// parse returns the modules, each under the name of its field.
func parse(s regoparams.Source) (map[string]*ast.Module, error) {
	version, known := map[string]ast.RegoVersion{"v0": ast.RegoV0, "v1": ast.RegoV1}[cmp.Or(s.Version, "v0")]
	switch {
	case !known:
		return nil, fmt.Errorf("version: %q is neither v0 nor v1", s.Version)
	case strings.TrimSpace(s.Rego) == "":
		return nil, errors.New("rego: is required")
	case s.Bytes() > regoparams.MaxSourceBytes:
		return nil, fmt.Errorf("rego: with its libs it has more than %d KiB", regoparams.MaxSourceBytes>>10)
	}
	options := ast.ParserOptions{RegoVersion: version}
	main, err := ast.ParseModuleWithOpts("rego", s.Rego, options)
	if err != nil {
		return nil, explain("rego", err)
	}
	if !slices.ContainsFunc(main.Rules, func(rule *ast.Rule) bool { return rule.Head.Name == violationRule }) {
		return nil, errors.New("rego: it has no rule named " + violationRule)
	}
	main.Package.Path = templateRoot.Copy()
	modules := map[string]*ast.Module{"rego": main}
	for i, text := range s.Libs {
		field := fmt.Sprintf("libs[%d]", i)
		lib, err := ast.ParseModuleWithOpts(field, text, options)
		if err != nil {
			return nil, explain(field, err)
		}
		if path := lib.Package.Path; !path.HasPrefix(libRoot) || path.Equal(libRoot) {
			return nil, fmt.Errorf("%s: its package must be below lib, such as lib.images", field)
		}
		modules[field] = lib
	}
	return modules, nil
}

// addDataRefs collects a compiled rule's references to the inventory. It refuses one to a document that does not
// exist, since that would be undefined and the rule would never fire.
func (t *template) addDataRefs(rule *ast.Rule) (err error) {
	ast.WalkRefs(rule, func(ref ast.Ref) bool {
		if ref.HasPrefix(inventoryRoot) {
			t.inventoryRefs = append(t.inventoryRefs, ref)
		} else if ref.HasPrefix(ast.DefaultRootRef) && !ref.HasPrefix(templateRoot) && !ref.HasPrefix(libRoot) {
			err = errorAt(rule.Location,
				fmt.Sprintf("the rule refers to %v, but data holds only lib and inventory", ref.ConstantPrefix()))
		}
		return false
	})
	return err
}

// explain returns the first fault of the parser or the compiler, from which the others tend to follow.
func explain(field string, err error) error {
	faults, _ := errors.AsType[ast.Errors](err)
	if len(faults) == 0 {
		return fmt.Errorf("%s: %w", field, err)
	}
	message := faults[0].Message
	function := strings.TrimPrefix(message, "undefined function ")
	if reason := regoparams.UnsupportedFunctions[function]; reason != "" {
		message += ": " + reason
	}
	if faults[0].Location == nil || faults[0].Location.Row == 0 {
		return fmt.Errorf("%s: %s", field, message)
	}
	return errorAt(faults[0].Location, message)
}

func errorAt(location *ast.Location, message string) error {
	return fmt.Errorf("%s: line %d: %s", location.File, location.Row, message)
}

// evaluate returns the message of each violation, in order. It ends early if cancel says so.
func (t *template) evaluate(
	ctx context.Context, input ast.Value, store storage.Store, cancel topdown.Cancel,
) (messages []string, err error) {
	results, err := topdown.NewQuery(t.query).WithCompiler(t.compiler).WithQueryCompiler(t.queryCompiler).
		WithInput(ast.NewTerm(input)).WithStore(store).WithBaseCache(noCache{}).WithCancel(cancel).Run(ctx)
	if err != nil {
		return nil, err
	}
	// A comprehension is never undefined, so the query has exactly one result.
	for _, violation := range results[0]["violations"].Value.(ast.Set).Slice() {
		message, isText := violation.Value.(*ast.Array).Elem(0).Value.(ast.String)
		if !isText {
			return nil, errors.New("the msg of a violation is not a string")
		}
		messages = append(messages, string(message))
	}
	return messages, nil
}
