package scan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/control/source"
)

// Overlay is some files that are laid over a cluster's Backends, bindings and exceptions.
type Overlay struct {
	Cluster, Files *source.Desired
}

// Merged returns what the cluster would hold once the files are applied. They replace by kind and name.
func (o Overlay) Merged() *source.Desired {
	return &source.Desired{
		Backends:   replaced(o.Cluster.Backends, o.Files.Backends, backendName),
		Bindings:   replaced(o.Cluster.Bindings, o.Files.Bindings, bindingName),
		Exceptions: replaced(o.Cluster.Exceptions, o.Files.Exceptions, exceptionName),
	}
}

// Added returns the names of the Backends that only the files have.
func (o Overlay) Added() sets.Set[string] {
	return namesOf(o.Files.Backends, backendName).Difference(namesOf(o.Cluster.Backends, backendName))
}

// Touched returns the names of the Backends and bindings that the files replace or add, or whose exceptions or offer
// they do.
func (o Overlay) Touched() sets.Set[string] {
	touched := namesOf(o.Files.Backends, backendName).Union(namesOf(o.Files.Bindings, bindingName))
	exceptions := namesOf(o.Files.Exceptions, exceptionName)
	for _, e := range slices.Concat(o.Cluster.Exceptions, o.Files.Exceptions) {
		if exceptions.Has(e.Name) {
			touched.Insert(e.Spec.BackendName)
		}
	}
	for _, b := range o.Cluster.Bindings {
		if touched.Has(b.Spec.BackendName) {
			touched.Insert(b.Key())
		}
	}
	return touched
}

func backendName(b *source.Backend) string     { return b.Name }
func bindingName(b *source.Binding) string     { return b.Key() }
func exceptionName(e *source.Exception) string { return e.Name }

func namesOf[T any](objects []T, name func(T) string) sets.Set[string] {
	names := sets.New[string]()
	for _, object := range objects {
		names.Insert(name(object))
	}
	return names
}

// replaced returns the new objects, and those of the stored ones whose name none of them has.
func replaced[T any](stored, applied []T, name func(T) string) []T {
	taken := namesOf(applied, name)
	kept := slices.DeleteFunc(slices.Clone(stored), func(object T) bool { return taken.Has(name(object)) })
	return slices.Concat(applied, kept)
}
