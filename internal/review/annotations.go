package review

import (
	"slices"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// Annotations is where an object keeps its annotations.
var Annotations = jsondoc.Pointer{"metadata", "annotations"}

// harmlessAnnotations are those of a Secret whose values every backend sees. Each holds a name that a well-known
// tool writes. Any other may hold a copy of the Secret, as those of kubectl, kapp, Rancher and OpenShift do.
var harmlessAnnotations = []string{
	"kubernetes.io/service-account.name",
	"kubernetes.io/service-account.uid",
	"meta.helm.sh/release-name",
	"meta.helm.sh/release-namespace",
	"cert-manager.io/certificate-name",
	"cert-manager.io/issuer-group",
	"cert-manager.io/issuer-kind",
	"cert-manager.io/issuer-name",
	"argocd.argoproj.io/tracking-id",
}

// ShowingAnnotations returns the review for a backend that may see the values of these annotations of a Secret too.
func (r *Review) ShowingAnnotations(keys []string) *Review {
	if len(keys) == 0 {
		return r
	}
	next := *r
	next.shownAnnotations = keys
	return &next
}

// WithheldAnnotations returns the keys of an object's annotations whose values a backend with those includes
// does not see. The object is one of this review's.
func (r *Review) WithheldAnnotations(object *jsondoc.Value, include Includes) (keys []string) {
	if include.Has(SecretData) || !r.isSecret() {
		return nil
	}
	for key := range object.Get(Annotations...).Members() {
		if !slices.Contains(harmlessAnnotations, key) && !slices.Contains(r.shownAnnotations, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// BlankAnnotations returns an object with the empty string as the value of each of these annotations.
func BlankAnnotations(object *jsondoc.Value, keys []string) *jsondoc.Value {
	if len(keys) == 0 {
		return object
	}
	empty := jsondoc.NewString("")
	return SetAnnotations(object, keys, func(string) *jsondoc.Value { return empty })
}

// SetAnnotations returns an object with new values for annotations that it has.
func SetAnnotations(object *jsondoc.Value, keys []string, valueOf func(key string) *jsondoc.Value) *jsondoc.Value {
	if len(keys) == 0 {
		return object
	}
	annotations := jsondoc.NewEditor(object.Get(Annotations...))
	for _, key := range keys {
		// An object takes any member.
		_ = annotations.Apply(jsondoc.Operation{Op: jsondoc.Add, Path: jsondoc.Pointer{key}, Value: valueOf(key)})
	}
	return object.With(Annotations, annotations.Root())
}
