package cel

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"

	"github.com/admitgate/admitgate/internal/params/celparams"
	"github.com/admitgate/admitgate/services/cel/internal/derive"
	"github.com/admitgate/admitgate/services/cel/internal/withheld"
	"github.com/admitgate/admitgate/services/lookup"
)

// declaredLookup is a valid celparams.Lookup. Its value is one object or null, a map of lists of objects, or a list.
type declaredLookup struct {
	celparams.Lookup
	selection lookup.Selection
	// watch is nil if no expression uses the look-up.
	watch *lookup.Watch[ref.Val]
}

// declareLookup makes a look-up known to the expressions. Its error starts with the field at fault.
func (c *compiler) declareLookup(spec celparams.Lookup) error {
	if err := checkName(spec.Name, c.lookups[spec.Name] != nil); err != nil {
		return err
	}
	selection, err := selectionOf(spec)
	if err == nil {
		c.lookups[spec.Name] = &declaredLookup{Lookup: spec, selection: selection}
		c.scope.Lookups[spec.Name] = c.lookups[spec.Name].form()
	}
	return err
}

func selectionOf(spec celparams.Lookup) (s lookup.Selection, err error) {
	invalid := func(field, value, want string) error {
		return fmt.Errorf("%s: in %q, %q is not %s", field, spec.Name, value, want)
	}
	isLabel := func(text string) bool { return len(utilvalidation.IsDNS1123Label(text)) == 0 }
	switch {
	case len(utilvalidation.IsDNS1123Subdomain(spec.Resource)) > 0:
		return s, invalid("resource", spec.Resource,
			"RESOURCE[.GROUP] in lower case, such as ingresses.networking.k8s.io")
	case spec.Version != "" && !isLabel(spec.Version):
		return s, invalid("version", spec.Version, "an API version without its group, such as v1")
	case spec.Namespace != "" && spec.Namespace != celparams.SameNamespace && !isLabel(spec.Namespace):
		return s, invalid("namespace", spec.Namespace, celparams.SameNamespace+" or the name of a namespace")
	case len(content.IsPathSegmentName(spec.ObjectName)) > 0:
		return s, invalid("objectName", spec.ObjectName, "the name of an object")
	case spec.IndexBy != "" && !strings.HasPrefix(spec.IndexBy, "/"):
		return s, invalid("indexBy", spec.IndexBy, "a JSON Pointer, such as /spec/rules/*/host")
	case spec.IndexBy != "" && spec.ObjectName != "":
		return s, fmt.Errorf("indexBy: in %q, it cannot go with objectName", spec.Name)
	}
	resource := schema.ParseGroupResource(spec.Resource)
	s = lookup.Selection{
		Group: resource.Group, Version: spec.Version, Resource: resource.Resource, Name: spec.ObjectName,
		Namespaced: spec.Namespace == celparams.SameNamespace,
	}
	if !s.Namespaced {
		s.Namespace = spec.Namespace
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.LabelSelector)
	if err != nil {
		return s, fmt.Errorf("labelSelector: in %q, %w", spec.Name, err)
	}
	s.LabelSelector = selector.String() // Without a selector that is empty, and selects all.
	return s, nil
}

// celType returns the type of the look-up's value.
func (l *declaredLookup) celType() *types.Type {
	switch {
	case l.ObjectName != "":
		return types.DynType
	case l.IndexBy != "":
		return types.NewMapType(types.StringType, types.NewListType(types.DynType))
	}
	return types.NewListType(types.DynType)
}

// form returns what the derivation of reads must know of the look-up.
func (l *declaredLookup) form() derive.Lookup {
	return derive.Lookup{Name: l.Name, IsSingle: l.ObjectName != "", IndexBy: l.IndexBy}
}

// bind gives the look-up a cache that keeps what the policy's expressions use of its objects.
func (l *declaredLookup) bind(cluster *lookup.Cluster[ref.Val], used derive.Usage) (err error) {
	places := l.form().Places(used)
	if len(places) == 0 {
		return nil
	}
	if l.Resource == "secrets" && slices.ContainsFunc(withheld.SecretMaps, places.UsesValuesOf) {
		return errSecretLookup
	}
	l.watch, err = cluster.Lookup(lookup.Query{Selection: l.selection, Reads: places.Reads(), IndexBy: l.IndexBy})
	return err
}

var errSecretLookup = errors.New("an expression uses the values of a looked-up Secret or of its annotations, which a " +
	"message could show to the requester: use its name, labels and type, or ask for a key " +
	"as in data[?'key'].hasValue()")

// lookupsProvider tells the checker the fields of `lookups`.
type lookupsProvider struct {
	types.Provider
	lookups map[string]*declaredLookup
}

func (p lookupsProvider) FindStructFieldType(structType, name string) (*types.FieldType, bool) {
	if structType == lookupsTypeName && p.lookups[name] != nil {
		return &types.FieldType{Type: p.lookups[name].celType()}, true
	}
	return p.Provider.FindStructFieldType(structType, name)
}
