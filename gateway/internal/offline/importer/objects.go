package importer

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
)

var definitionKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

// Objects is the input, by kind.
type Objects map[schema.GroupKind][]Object

// Object is one object of the input.
type Object struct{ manifest.Document }

// NewObjects groups documents by their kind.
func NewObjects(documents []manifest.Document) Objects {
	all := Objects{}
	for _, document := range documents {
		o := Object{document}
		kind := schema.FromAPIVersionAndKind(o.APIVersion(), o.Object.Get("kind").Text()).GroupKind()
		all[kind] = append(all[kind], o)
	}
	return all
}

// APIVersion returns the object's apiVersion.
func (o Object) APIVersion() string { return o.Object.Get("apiVersion").Text() }

// Name returns the object's name.
func (o Object) Name() string { return o.Object.Get("metadata", "name").Text() }

// Namespace returns the object's namespace, or "".
func (o Object) Namespace() string { return o.Object.Get("metadata", "namespace").Text() }

// Labels returns the object's labels.
func (o Object) Labels() labels.Set { return review.Labels(o.Object) }

// Resource is where the apiserver serves a kind.
type Resource struct {
	Group, Plural string
	Namespaced    bool
}

// Resources returns where a kind is served, by Kubernetes itself or by a CustomResourceDefinition of the input.
// The group may be *. A kind that is neither has no resources, since a guess at its plural could match nothing.
func (all Objects) Resources(group, kind string) (found []Resource) {
	var simulation review.Simulation
	groups := builtinGroups(kind)
	for _, definition := range all[definitionKind] {
		if spec := definition.Object.Get("spec"); spec.Get("names", "kind").Text() == kind {
			simulation.Learn(definition.Object)
			groups = append(groups, spec.Get("group").Text())
		}
	}
	slices.Sort(groups)
	simulation.Namespace = metav1.NamespaceDefault
	for _, candidate := range slices.Compact(groups) {
		version := schema.GroupVersion{Group: candidate, Version: "v1"}
		r, err := simulation.Review(jsondoc.NewObject().
			Set(jsondoc.NewString(version.String()), "apiVersion").Set(jsondoc.NewString(kind), "kind"))
		if err == nil && (group == rules.Any || group == candidate) {
			plural := r.Request.GetResource().GetResource()
			found = append(found, Resource{candidate, plural, rules.Namespaced(r.Request)})
		}
	}
	return found
}

// builtinGroups returns the groups in which Kubernetes has a resource of this kind.
func builtinGroups(kind string) (groups []string) {
	switch kind {
	case definitionKind.Kind:
		return []string{definitionKind.Group}
	case "APIService":
		return []string{"apiregistration.k8s.io"}
	case "Scale", "Eviction", "TokenRequest": // Only subresources have these kinds.
		return nil
	}
	for known := range scheme.Scheme.AllKnownTypes() {
		// No supported version of Kubernetes serves the group extensions.
		if known.Kind != kind || known.Group == "extensions" {
			continue
		}
		object, _ := scheme.Scheme.New(known)
		if _, hasMetadata := object.(metav1.Object); hasMetadata {
			groups = append(groups, known.Group)
		}
	}
	return groups
}
