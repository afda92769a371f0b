package kyverno

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/offline/celtext"
	"github.com/admitgate/admitgate/internal/params/celparams"
)

// listOpening starts the translation of resource.List, whose result has its objects under items.
const listOpening = `{"items": `

// requestNamespaces are the usual ways to write the request's namespace.
var requestNamespaces = []string{"request.namespace", "object.metadata.namespace", "namespaceObject.metadata.name"}

var notInIdentifier = regexp.MustCompile(`[^a-z0-9]`)

// list translates resource.List(apiVersion, resource, namespace) and its form with labels.
func (t *translator) list(args []ast.Expr) (string, error) {
	if len(args) != 3 && len(args) != 4 {
		return "", errors.New("resource.List: expected an apiVersion, a resource, a namespace and perhaps labels")
	}
	lookup, namespace, err := newLookup(args)
	if err != nil {
		return "", fmt.Errorf("resource.List: %w", err)
	}
	objects := t.add(lookup)
	if namespace != "" {
		// A loop over all objects would pass the cost limit in a large cluster. The empty namespace stands for all,
		// and needs the plain list, since the index lacks the objects that have no namespace.
		lookup.IndexBy = "/metadata/namespace"
		objects = fmt.Sprintf(`((%s) == "" ? %s : %s[?%[1]s].orValue([]))`, namespace, objects, t.add(lookup))
	}
	hasLabels := celtext.True
	if len(args) == 4 {
		hasLabels = fmt.Sprintf("(%s).all(key_, value_, it_.?metadata.?labels[?key_] == optional.of(value_))",
			format(args[3]))
	}
	// Kyverno's items have no type, and policies rely on that, as in items.orValue([]).
	return listOpening + "dyn(" + filtered(objects, hasLabels) + ")}", nil
}

// get translates resource.Get(apiVersion, resource, namespace, name), which gives null for a missing object.
func (t *translator) get(args []ast.Expr) (string, error) {
	if len(args) != 4 {
		return "", errors.New("resource.Get: expected an apiVersion, a resource, a namespace and a name")
	}
	lookup, namespace, err := newLookup(args)
	if err != nil {
		return "", fmt.Errorf("resource.Get: %w", err)
	}
	if name, ok := stringLiteral(args[3]); ok && name != "" && namespace == "" {
		lookup.ObjectName = name
		return t.add(lookup), nil
	}
	inNamespace := celtext.True
	if namespace != "" {
		// Unlike a list, a get with no namespace does not look in all of them.
		inNamespace = fmt.Sprintf(`it_.metadata.?namespace.orValue("") == (%s)`, namespace)
	}
	lookup.IndexBy = "/metadata/name"
	named := fmt.Sprintf("%s[?%s].orValue([])", t.add(lookup), format(args[3]))
	return filtered(named, inNamespace) + "[?0].orValue(null)", nil
}

// newLookup returns the look-up for a call's first three arguments. If the namespace is computed, the look-up covers
// all of them, and computedNamespace is its expression.
func newLookup(args []ast.Expr) (lookup celparams.Lookup, computedNamespace string, err error) {
	apiVersion, hasVersion := stringLiteral(args[0])
	resource, hasResource := stringLiteral(args[1])
	version, err := schema.ParseGroupVersion(apiVersion)
	switch {
	case !hasVersion || !hasResource || err != nil:
		return lookup, "", errors.New("a look-up needs the apiVersion and the resource as strings in quotes")
	case strings.Contains(resource, "/"):
		return lookup, "", errors.New("a look-up cannot read a subresource")
	}
	lookup = celparams.Lookup{
		Name:     notInIdentifier.ReplaceAllString(resource, "_"),
		Resource: version.WithResource(resource).GroupResource().String(), Version: version.Version,
	}
	if namespace, ok := stringLiteral(args[2]); ok {
		lookup.Namespace = namespace
		return lookup, "", nil
	}
	namespace := format(args[2])
	if slices.Contains(requestNamespaces, namespace) {
		lookup.Namespace = celparams.SameNamespace
		return lookup, "", nil
	}
	return lookup, namespace, nil
}

// add returns the expression for a look-up, and adds that to the params unless they have an equal one.
func (t *translator) add(lookup celparams.Lookup) string {
	stem := lookup.Name
	for _, other := range t.params.Lookups {
		if lookup.Name = other.Name; lookup == other {
			return "lookups." + other.Name
		}
	}
	lookup.Name = stem
	if slices.ContainsFunc(t.params.Lookups, func(other celparams.Lookup) bool { return other.Name == stem }) {
		lookup.Name = fmt.Sprintf("%s_%d", stem, len(t.params.Lookups))
	}
	t.params.Lookups = append(t.params.Lookups, lookup)
	return "lookups." + lookup.Name
}

// filtered returns the items of a list for which a term about loopVariable holds.
func filtered(list, term string) string {
	if term == celtext.True {
		return list
	}
	return fmt.Sprintf("%s.filter(%s, %s)", list, loopVariable, term)
}
