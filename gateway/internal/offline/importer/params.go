package importer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/offline/celtext"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/params/celparams"
)

// maxParams bounds the Backends of one binding.
const maxParams = 1000

// The apiserver's refusals for want of params.
var (
	notFound = celparams.Validation{
		Name: "params-not-found", Expression: "false",
		Message: "failed to configure binding: no params found for policy binding with `Deny` " +
			"parameterNotFoundAction",
	}
	noNamespace = celparams.Validation{
		Name: "params-need-a-namespace", Expression: "has(request.namespace)",
		Message: "failed to configure binding: cannot use namespaced paramRef in policy binding that matches " +
			"cluster-scoped resources",
	}
)

// use is what becomes one Backend: the policy with one param object or none, or else refusals for want of one.
type use struct {
	matching
	// suffix tells it from the binding's other uses.
	suffix   string
	params   json.RawMessage
	refusals []celparams.Validation
	notes    []string
}

func (b bound) uses(all Objects, m matching) ([]use, error) {
	kind := b.policy.Spec.ParamKind
	ref := b.binding.Spec.ParamRef
	if kind == nil || ref == nil {
		return []use{{matching: m}}, nil
	}
	found, namespaced, err := findParams(all, kind, ref)
	if err != nil {
		return nil, err
	}
	perNamespace := namespaced && ref.Namespace == ""
	var uses []use
	var namespaces []string
	for _, o := range found {
		u := use{matching: m, params: withoutManagedFields(o), notes: []string{
			fmt.Sprintf("its params are a copy of the %s %s: import again when that changes", kind.Kind,
				o.key(namespaced)),
		}}
		if o.Object.Get("metadata", "uid") == nil && kind.APIVersion != "v1" {
			u.notes = append(u.notes, "that copy is not from a cluster, so it lacks any defaults of its schema")
		}
		if ref.Selector != nil {
			u.notes = append(u.notes,
				"a param object that the selector matches later has no effect until the next import")
		}
		if perNamespace || ref.Selector != nil {
			u.suffix = "/" + o.key(namespaced)
		}
		if perNamespace {
			u.matching = m.with("namespace of the params",
				fmt.Sprintf("%s == %q", celtext.RequestNamespace, o.Namespace()))
			u.namespaces = intersectSelectors(m.namespaces, &metav1.LabelSelector{
				MatchLabels: map[string]string{corev1.LabelMetadataName: o.Namespace()},
			})
			namespaces = append(namespaces, o.Namespace())
		}
		uses = append(uses, u)
	}
	if len(found) > 0 && !perNamespace {
		return uses, nil
	}

	// To the apiserver, missing params are an error, which failurePolicy Ignore passes over.
	fails := b.failurePolicy() == registrationv1.Fail
	denies := fails &&
		*cmp.Or(ref.ParameterNotFoundAction, new(registrationv1.DenyAction)) != registrationv1.AllowAction
	if !denies {
		if len(found) == 0 {
			return nil, fmt.Errorf("the input has no %s that its paramRef matches, "+
				"and without one it allows everything. If there is one, add it to the input", kind.Kind)
		}
		uses[0].notes = append(uses[0].notes,
			"a namespace with no param object in the input is not judged, even once it has one, until the next import")
	}
	rest := use{matching: m}
	if perNamespace && fails && slices.ContainsFunc(m.rules.ResourceRules, mayBeClusterScoped) {
		rest.refusals = append(rest.refusals, noNamespace)
	}
	switch {
	case denies:
		rest.refusals = append(rest.refusals, notFound)
		rest.notes = []string{fmt.Sprintf("WARNING: it denies all that it covers, as parameterNotFoundAction says, "+
			"since the input has no %s for that. If there is one, add it to the input", kind.Kind)}
		if len(namespaces) > 0 {
			others := []metav1.LabelSelectorRequirement{{
				Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn,
				Values: slices.Compact(namespaces),
			}}
			rest.namespaces = intersectSelectors(m.namespaces, &metav1.LabelSelector{MatchExpressions: others})
		}
	case len(rest.refusals) > 0:
		rest.rules.ResourceRules = intersect(slices.DeleteFunc(slices.Clone(m.rules.ResourceRules),
			func(rule namedRule) bool { return !mayBeClusterScoped(rule) }), clusterScoped)
		rest.notes = []string{
			"it denies any cluster-scoped object that it covers, as the apiserver does, " +
				"since that has no namespace to take params from",
		}
	default:
		return uses, nil
	}
	return append(uses, rest), nil
}

var clusterScoped = []namedRule{{RuleWithOperations: registrationv1.RuleWithOperations{
	Operations: []registrationv1.OperationType{registrationv1.OperationAll},
	Rule: registrationv1.Rule{
		APIGroups: []string{"*"}, Resources: []string{"*/*"}, Scope: new(registrationv1.ClusterScope),
	},
}}}

// mayBeClusterScoped knows only the groups that most policies are about.
func mayBeClusterScoped(rule namedRule) bool {
	if scopeOf(rule) == registrationv1.NamespacedScope {
		return false
	}
	return slices.ContainsFunc(rule.APIGroups, func(group string) bool {
		if group == "" {
			return len(commonResources(rule.Resources, []string{"namespaces/*", "nodes/*", "persistentvolumes/*"})) > 0
		}
		return !slices.Contains([]string{"apps", "autoscaling", "batch"}, group)
	})
}

// findParams returns the objects that a paramRef matches, in order, and whether their kind is namespaced.
func findParams(
	all Objects, kind *registrationv1.ParamKind, ref *registrationv1.ParamRef,
) (found []Object, namespaced bool, err error) {
	groupKind := schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind).GroupKind()
	selector, err := metav1.LabelSelectorAsSelector(ref.Selector)
	switch {
	case err != nil:
		return nil, false, fmt.Errorf("paramRef.selector: %w", err)
	case (ref.Name == "") == (ref.Selector == nil):
		return nil, false, errors.New("paramRef must have either a name or a selector")
	case groupKind == schema.GroupKind{Kind: "Secret"}:
		return nil, false, errors.New("its params are a Secret, whose values all who can read a Backend would see")
	}
	namespaced = isNamespaced(all, groupKind, ref)
	if !namespaced && ref.Namespace != "" {
		return nil, false, fmt.Errorf("paramRef has a namespace, but a %s is cluster-scoped", kind.Kind)
	}
	for _, o := range all[groupKind] {
		if matches := ref.Name != "" && o.Name() == ref.Name || selector.Matches(o.Labels()); !matches {
			continue
		}
		if namespaced && o.Namespace() == "" {
			return nil, false, fmt.Errorf("%s: the %s %s needs its namespace", o.Source, kind.Kind, o.Name())
		}
		if ref.Namespace != "" && o.Namespace() != ref.Namespace {
			continue
		}
		if o.APIVersion() != kind.APIVersion {
			return nil, false, fmt.Errorf("%s: the policy takes its params as %s, and only a cluster can convert them",
				o.Source, kind.APIVersion)
		}
		found = append(found, o)
	}
	if len(found) > maxParams {
		return nil, false, fmt.Errorf("its paramRef matches %d objects, and the limit is %d", len(found), maxParams)
	}
	slices.SortFunc(found, func(a, b Object) int { return strings.Compare(a.key(namespaced), b.key(namespaced)) })
	for i := 1; i < len(found); i++ {
		if found[i].key(namespaced) == found[i-1].key(namespaced) {
			return nil, false, fmt.Errorf("the %s %s is in the input twice", kind.Kind, found[i].key(namespaced))
		}
	}
	return found, namespaced, nil
}

// isNamespaced goes by a kind's CRD, or else by what the input does with the kind.
func isNamespaced(all Objects, kind schema.GroupKind, ref *registrationv1.ParamRef) bool {
	for _, crd := range all[definitionKind] {
		spec := crd.Object.Get("spec")
		if spec.Get("group").Text() == kind.Group && spec.Get("names", "kind").Text() == kind.Kind {
			return spec.Get("scope").Text() == "Namespaced"
		}
	}
	return kind == schema.GroupKind{Kind: "ConfigMap"} || ref.Namespace != "" ||
		slices.ContainsFunc(all[kind], func(o Object) bool { return o.Namespace() != "" })
}

func (o Object) key(namespaced bool) string {
	if namespaced {
		return o.Namespace() + "/" + o.Name()
	}
	return o.Name()
}

func withoutManagedFields(o Object) json.RawMessage {
	return o.Object.With(jsondoc.Pointer{"metadata", "managedFields"}, nil).Bytes()
}
