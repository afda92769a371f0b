// Package apiobject does to an object what kube-apiserver does to it around the calls of webhooks. Its rules are
// those of Kubernetes 1.34 with the default feature gates, and test/fidelity compares them with a real apiserver.
//
// A write takes these steps, each of which is a method of Kind:
//
//	Normalize         checks types, drops what the typed object drops, spells quantities, and adds the defaults
//	Admit             adds what the default admission plug-ins add; mutators see the result
//	NormalizeChange   does the same as Normalize, for the part that one mutator has changed
//	NormalizeMutated  follows the last mutator if any changed the object, and Admit then runs again
//	Create, Update    add what the registry adds, such as a name and a uid; validators see the result
//
// A chain of mutators uses a Draft, which keeps what they wrote apart from the defaults that they are shown:
//
//	draft := apiobject.NewDraft(object)
//	for _, mutator := range chain {
//		patched := mutator(draft.Shown())
//		normal, err := kind.NormalizeChange(draft.Shown(), patched) // an error is the failure of that mutator
//		if err == nil {
//			draft = draft.Patched(patched, normal)
//		}
//	}
//	answer := jsondoc.Diff(object, draft.Result())
//
// The work for a change is in proportion to what changed: a new label is checked to be a string, and the spec is not
// opened. A field that this program does not know stays as it is, since the cluster may be newer.
package apiobject

import (
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// Kind is one version of a kind of object. Any number of goroutines may use it.
type Kind struct {
	name  schema.GroupKind
	shape *shape
}

// builtin has a function for each built-in kind, which reads its Go type when it is first needed.
var builtin = sync.OnceValue(func() map[schema.GroupVersionKind]func() *Kind {
	kinds := map[schema.GroupVersionKind]func() *Kind{}
	add := func(name schema.GroupVersionKind, goType reflect.Type) {
		kinds[name] = sync.OnceValue(func() *Kind { return &Kind{name: name.GroupKind(), shape: shapeOf(goType)} })
	}
	for name, goType := range scheme.Scheme.AllKnownTypes() {
		add(name, goType)
	}
	add(apiServiceKind, reflect.TypeFor[apiService]())
	add(definitionKind, reflect.TypeFor[apiextensionsv1.CustomResourceDefinition]())
	return kinds
})

var custom = sync.OnceValue(func() *Kind {
	return &Kind{shape: shapeOf(reflect.TypeFor[struct {
		metav1.TypeMeta
		Metadata *metav1.ObjectMeta `json:"metadata,omitempty"`
	}]())}
})

// Custom returns the Kind that stands for all that are not built in. Only the type of its metadata is known.
func Custom() *Kind {
	return custom()
}

// KindOf returns the Kind of an object, by its apiVersion and kind.
func KindOf(object *jsondoc.Value) *Kind {
	return KindNamed(schema.FromAPIVersionAndKind(object.Get("apiVersion").Text(), object.Get("kind").Text()))
}

// KindNamed returns the built-in Kind of that name, or else Custom.
func KindNamed(name schema.GroupVersionKind) *Kind {
	if kind := builtin()[name]; kind != nil {
		return kind()
	}
	return custom()
}

// Builtin reports whether the types of all the kind's fields are known, and not only those of its metadata.
func (k *Kind) Builtin() bool {
	return k != custom()
}

// Normalize returns an object as the apiserver would encode it after decoding it.
// Its error is a *TypeError or ErrTooManyDefaults.
func (k *Kind) Normalize(object *jsondoc.Value) (*jsondoc.Value, error) {
	return (&normalizer{converts: true}).normalize(k.shape, nil, object)
}

// NormalizeChange is what the apiserver does between two webhooks, for an edited version of a normal object. It is
// Normalize without the conversions, skips all that is unchanged, and returns after itself if it has nothing to do.
func (k *Kind) NormalizeChange(before, after *jsondoc.Value) (*jsondoc.Value, error) {
	return new(normalizer).normalize(k.shape, before, after)
}

// OnlySetsMetadata reports whether a difference only sets labels and annotations to strings, and none that has
// a default. That is the commonest patch, and it leaves a normal object normal.
func OnlySetsMetadata(changes jsondoc.Patch) bool {
	for _, o := range changes {
		inMap := len(o.Path) == 3 && o.Path[0] == "metadata" && (o.Path[1] == "labels" || o.Path[1] == "annotations")
		sets := o.Op == jsondoc.Add || o.Op == jsondoc.Replace
		if !inMap || !sets || o.Value.Kind() != jsondoc.String || o.Path[2] == corev1.LabelMetadataName {
			return false
		}
	}
	return true
}

// TryNormalizeChange is NormalizeChange for a change that nobody is to be blamed for. If that fails, it returns after.
func (k *Kind) TryNormalizeChange(before, after *jsondoc.Value) *jsondoc.Value {
	if normal, err := k.NormalizeChange(before, after); err == nil {
		return normal
	}
	return after
}

// NormalizeMutated returns an object that mutators have changed as the apiserver holds it after the last of them.
func (k *Kind) NormalizeMutated(object *jsondoc.Value) *jsondoc.Value {
	// The object is decoded afresh, so two of its fields no longer share one value.
	if normal, err := k.Normalize(object.Detach()); err == nil {
		return normal
	}
	return object
}

// UnknownField returns the path of the first field that a built-in kind does not have, or nil.
func (k *Kind) UnknownField(object *jsondoc.Value) Path {
	if !k.Builtin() {
		return nil
	}
	return k.shape.unknownField(object)
}
