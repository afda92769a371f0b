// Package kyverno converts Kyverno's policies that are written in CEL, and their exceptions, for admitgate import.
// It also reads Kyverno's test files, for admitgate test. It follows Kyverno's source at commit 111e07b.
package kyverno

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
	"github.com/admitgate/admitgate/internal/params/celparams"
)

// Kyverno's API groups: that of the policies which are all CEL, and the older one of ClusterPolicies.
const (
	celGroup   = "policies.kyverno.io"
	olderGroup = "kyverno.io"
)

const (
	validatingPolicyKind = "ValidatingPolicy"
	mutatingPolicyKind   = "MutatingPolicy"
	clusterPolicyKind    = "ClusterPolicy"
	exceptionKind        = "PolicyException"
)

var (
	errNamespaced = errors.New("it belongs to one namespace, and a Backend to the whole cluster: " +
		"make it a cluster's policy with a namespaceSelector, or give the team an offer")
	errImages      = errors.New("cel does not verify images")
	errGenerates   = errors.New("a Backend cannot create other objects")
	errDeletes     = errors.New("a Backend cannot delete objects")
	errUnknownKind = errors.New("import does not know this kind of Kyverno's: check its spelling")
)

// unsupported says why each of Kyverno's other kinds of policy is left out.
var unsupported = map[schema.GroupKind]error{
	{Group: celGroup, Kind: "NamespacedValidatingPolicy"}:      errNamespaced,
	{Group: celGroup, Kind: "NamespacedMutatingPolicy"}:        errNamespaced,
	{Group: olderGroup, Kind: "Policy"}:                        errNamespaced,
	{Group: celGroup, Kind: "ImageValidatingPolicy"}:           errImages,
	{Group: celGroup, Kind: "NamespacedImageValidatingPolicy"}: errImages,
	{Group: celGroup, Kind: "GeneratingPolicy"}:                errGenerates,
	{Group: celGroup, Kind: "NamespacedGeneratingPolicy"}:      errGenerates,
	{Group: celGroup, Kind: "DeletingPolicy"}:                  errDeletes,
	{Group: celGroup, Kind: "NamespacedDeletingPolicy"}:        errDeletes,
	{Group: olderGroup, Kind: "ClusterCleanupPolicy"}:          errDeletes,
	{Group: olderGroup, Kind: "CleanupPolicy"}:                 errDeletes,
}

// conversion is one run of Import.
type conversion struct {
	all     importer.Objects
	options importer.Options
	results []*importer.Result
	// converted has the kinds that have had their turn.
	converted []schema.GroupKind
	// imported has the drafts that have become Backends, for the exceptions.
	imported []*draft
}

// draft is a policy, or a rule of a ClusterPolicy, on its way to one Backend. Autogen makes further drafts from it.
type draft struct {
	// kind and policy name the policy. rule is the name by which an exception knows a ClusterPolicy's rule.
	kind, policy, rule string
	result             importer.Result
	// params have the expressions in Kyverno's CEL until the draft is converted.
	params *importer.CELParams
	// conditions say what params.MatchConstraints cannot. Their names have a space, which Kyverno's may not have.
	conditions []registrationv1.MatchCondition
	// paramObject is set if the expressions have the variable params.
	paramObject *celparams.Lookup
	spec        apis.Spec
}

// Import is the importer.Format of Kyverno.
func Import(all importer.Objects, options importer.Options) ([]*importer.Result, error) {
	c := &conversion{all: all, options: options}
	err := cmp.Or(
		c.each(celGroup, mutatingPolicyKind, c.importMutatingPolicy),
		c.each(celGroup, validatingPolicyKind, c.importValidatingPolicy),
		c.each(olderGroup, clusterPolicyKind, c.importClusterPolicy),
		c.each(celGroup, exceptionKind, c.importCELException),
		c.each(olderGroup, exceptionKind, c.importOlderException),
	)
	for _, kind := range c.otherKinds() {
		why := cmp.Or(unsupported[kind], errUnknownKind)
		err = cmp.Or(err, c.each(kind.Group, kind.Kind, func(importer.Object) error { return why }))
	}
	if len(c.imported) > 0 {
		c.results = append(c.results, &importer.Result{Source: "Each imported policy of Kyverno", Notes: []string{
			"it does not see the exempt namespaces: kube-system, kube-node-lease and the gateway's own",
			"Kyverno's configuration is not imported, so it also judges what resourceFilters and excludeGroups " +
				"leave out, such as Kyverno's own namespace and the writes of nodes",
			"it judges writes only: for reports on what is stored, run admitgate scan",
		}})
	}
	return c.results, err
}

// otherKinds returns the input's kinds in Kyverno's groups that may be policies, and that Import has not converted.
func (c *conversion) otherKinds() []schema.GroupKind {
	kinds := slices.DeleteFunc(slices.Collect(maps.Keys(c.all)), func(kind schema.GroupKind) bool {
		return kind.Group != celGroup && kind.Group != olderGroup || slices.Contains(c.converted, kind) ||
			kind.Kind == "UpdateRequest" || kind.Kind == "GlobalContextEntry"
	})
	slices.SortFunc(kinds, func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
	return kinds
}

// each converts the objects of one kind, in the order of their names. An object whose conversion fails is left out.
func (c *conversion) each(group, kind string, convert func(importer.Object) error) error {
	c.converted = append(c.converted, schema.GroupKind{Group: group, Kind: kind})
	bySource := map[string]importer.Object{}
	for _, o := range c.all[schema.GroupKind{Group: group, Kind: kind}] {
		if o.Name() == "" {
			return fmt.Errorf("%s: the %s has no name", o.Source, kind)
		}
		if _, taken := bySource[sourceOf(o)]; taken {
			return fmt.Errorf("%s: %q is in the input twice", o.Source, sourceOf(o))
		}
		bySource[sourceOf(o)] = o
	}
	for _, source := range slices.Sorted(maps.Keys(bySource)) {
		if err := convert(bySource[source]); err != nil {
			c.leaveOut(source, err)
		}
	}
	return nil
}

// sourceOf returns KIND/NAME, and for a namespaced kind KIND/NAMESPACE/NAME.
func sourceOf(o importer.Object) string {
	kind := o.Object.Get("kind").Text()
	isClusterScoped := slices.Contains([]string{validatingPolicyKind, mutatingPolicyKind, clusterPolicyKind}, kind)
	if isClusterScoped || o.Namespace() == "" {
		return kind + "/" + o.Name()
	}
	return kind + "/" + o.Namespace() + "/" + o.Name()
}

func (c *conversion) leaveOut(source string, why error) {
	c.results = append(c.results, &importer.Result{Source: source, Lost: why})
}

// decodeSpec reads an object's spec. It refuses a field that it does not know, since that may change what is judged.
func decodeSpec[T any](o importer.Object) (*T, error) {
	var whole struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        json.RawMessage `json:"metadata"`
		Spec            T               `json:"spec"`
		Status          json.RawMessage `json:"status"`
	}
	return &whole.Spec, importer.Decode(o.Document, &whole)
}

// add converts drafts that belong together: either all become Backends, or none does.
func (c *conversion) add(drafts ...*draft) error {
	for i, d := range drafts {
		err := c.convert(d)
		if err != nil && i > 0 {
			return fmt.Errorf("in %s: %w", d.result.Source, err)
		}
		if err != nil {
			return err
		}
	}
	for _, d := range drafts {
		c.results = append(c.results, &d.result)
	}
	c.imported = append(c.imported, drafts...)
	return nil
}

func (c *conversion) convert(d *draft) error {
	params := d.params.Clone()
	params.Dialect = celparams.KyvernoDialect
	if err := translate(params, d.paramObject); err != nil {
		return err
	}
	params.MatchConditions = append(params.MatchConditions, d.conditions...)
	covered := importer.Unnamed(params.MatchConstraints.ResourceRules)
	importer.NoteWildcards(covered, &d.result)
	_, name, _ := strings.Cut(d.result.Source, "/")
	policy := importer.Policy{Name: name, Rules: covered, Spec: d.spec, SkipsKubeSystem: true}
	return importer.NewCELBackend(policy, params, c.options, &d.result)
}

// variant returns a copy of the draft, whose source has one more part.
func (d *draft) variant(suffix string) *draft {
	other := *d
	other.result = importer.Result{Source: d.result.Source + "/" + suffix}
	other.params = d.params.Clone()
	other.conditions = slices.Clone(d.conditions)
	return &other
}

// require adds a condition.
func (d *draft) require(name, expression string) {
	d.conditions = append(d.conditions, registrationv1.MatchCondition{Name: name, Expression: expression})
}

// validationName names one of some validations for their policy or rule, and for its index if there are several.
func validationName(name string, index, count int) string {
	if count == 1 {
		return name
	}
	return fmt.Sprintf("%s-%d", name, index)
}

// timeout returns a Backend's timeout, or "" for the default.
func timeout(seconds int32) string {
	if seconds == 0 {
		return ""
	}
	return fmt.Sprintf("%ds", seconds)
}
