package scan

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway/internal/control/source"
)

// Overlay is some files that are laid over a cluster's Backends, bindings and exceptions.
type Overlay struct {
	Cluster, Files *source.Desired
	// rebound are the cluster's bindings that the offers in Files are for, as they were last written.
	// A new version of an offer can put a binding into force, or an edit of it that was held.
	rebound []*source.Binding
}

// ReadOverlay reads what some files would be applied to. A namespace of "" stands for all.
func ReadOverlay(
	ctx context.Context, config *rest.Config, cluster *source.Cluster, files *source.Desired, namespace string,
) (overlay Overlay, err error) {
	overlay.Files = files
	if overlay.Cluster, err = FromCluster(ctx, cluster, namespace); err != nil {
		return overlay, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	bindings, err := listBindings(ctx, cluster, files.Backends, namespace)
	if err != nil || len(bindings) == 0 {
		return overlay, err
	}
	stored, err := newReader(config)
	if err != nil {
		return overlay, err
	}
	for _, b := range bindings {
		namespaceLabels, _, err := stored.Namespace(ctx, b.Namespace)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return overlay, fmt.Errorf("cannot tell whether the binding %s would be in force: %w", b.Key(), err)
		}
		if slices.ContainsFunc(files.Backends, func(offer *source.Backend) bool {
			return offer.Name == b.Spec.BackendName && isOfferedTo(offer, namespaceLabels)
		}) {
			overlay.rebound = append(overlay.rebound, b)
		}
	}
	return overlay, nil
}

// isOfferedTo reports whether a Backend is an offer that a namespace with these labels may bind.
func isOfferedTo(offer *source.Backend, namespace labels.Set) bool {
	selects := func(selector *metav1.LabelSelector) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		return selector == nil || err == nil && parsed.Matches(namespace)
	}
	return offer.Spec.IsOffer() && selects(offer.Spec.NamespaceSelector) &&
		selects(offer.Spec.OfferedTo.NamespaceSelector)
}

// Merged returns what the cluster would hold once the files are applied. They replace by kind and name.
func (o Overlay) Merged() *source.Desired {
	return &source.Desired{
		Backends:   replaced(o.Cluster.Backends, o.Files.Backends, backendName),
		Bindings:   replaced(replaced(o.Cluster.Bindings, o.rebound, bindingName), o.Files.Bindings, bindingName),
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
	for _, b := range slices.Concat(o.Cluster.Bindings, o.rebound) {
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
