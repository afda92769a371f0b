package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
)

// FromCluster returns a cluster's exceptions, and its Backends as they were last written, whatever is in force.
// It adds the bindings that are in force in some namespaces, where "" stands for all.
func FromCluster(ctx context.Context, cluster *source.Cluster, namespaces ...string) (*source.Desired, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	backends, _, err := cluster.Live(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot list the cluster's Backends (for others, use --backends): %w", err)
	}
	for _, b := range backends {
		b.Status.Applied = nil
	}
	exceptions, err := cluster.Exceptions.Live(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("cannot list the cluster's exceptions: %w", err)
	}
	bindings, err := listBindings(ctx, cluster, backends, namespaces...)
	if err != nil {
		return nil, err
	}
	return &source.Desired{Backends: backends, Bindings: inForce(bindings), Exceptions: exceptions}, nil
}

// listBindings returns the bindings in some namespaces that name one of the backends.
// It needs no right to list them unless one of the backends is an offer.
func listBindings(
	ctx context.Context, cluster *source.Cluster, backends []*source.Backend, namespaces ...string,
) (all []*source.Binding, err error) {
	if !slices.ContainsFunc(backends, func(b *source.Backend) bool { return b.Spec.IsOffer() }) {
		return nil, nil
	}
	for _, namespace := range namespaces {
		bindings, err := cluster.Bindings.Live(ctx, namespace)
		if err != nil {
			return nil, fmt.Errorf("cannot list the bindings in %s: %w", cmp.Or(namespace, "the cluster"), err)
		}
		all = append(all, bindings...)
	}
	names := namesOf(backends, backendName)
	return slices.DeleteFunc(all, func(b *source.Binding) bool { return !names.Has(b.Spec.BackendName) }), nil
}

// inForce returns the bindings that serve, each with the spec that its status has recorded.
// It does not take status.mode, which the offer has capped: an overlay may lift that cap.
func inForce(bindings []*source.Binding) (served []*source.Binding) {
	for _, b := range bindings {
		applied := b.Status.Applied
		if applied == nil || b.Status.Mode == "" {
			continue
		}
		mode := applied.Spec.Mode.CappedBy(b.Spec.Mode) // A milder mode counts even if the rest of an edit is held.
		b.Spec = applied.Spec
		b.Spec.Mode = mode
		b.Invalid = nil
		served = append(served, b)
	}
	return served
}

// FromFiles returns candidates, with the exceptions that they would meet once they and the rest of
// the files are applied.
func FromFiles(
	ctx context.Context, files *source.Files, cluster *source.Cluster,
) (desired *source.Desired, notes []string, err error) {
	if err := files.Load(); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	own := files.Desired()
	notes = leftOut(ctx, cluster, own)
	stored, err := cluster.Exceptions.Live(ctx, "")
	// Whoever runs one namespace may try a policy on it. Without exceptions a scan can only deny more.
	if apierrors.IsForbidden(err) {
		return own, append(notes, "The cluster's exceptions waived nothing, as this user may not list them."), nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot list the cluster's exceptions: %w", err)
	}
	return &source.Desired{
		Backends: own.Backends, Bindings: own.Bindings, Exceptions: replaced(stored, own.Exceptions, exceptionName),
	}, notes, nil
}

// leftOut returns a note on those of a cluster's Backends that some candidates neither hold nor replace.
func leftOut(ctx context.Context, cluster *source.Cluster, candidates *source.Desired) (notes []string) {
	stored, _, err := cluster.Live(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		return []string{"--backends left out the cluster's Backends, which could not be listed. " + mayRepair + kept}
	}
	replacing := namesOf(candidates.Backends, backendName)
	return noteLeftOut(slices.DeleteFunc(stored, func(b *source.Backend) bool { return replacing.Has(b.Name) }))
}

// The sentences that follow the names of the backends that were left out.
const (
	mayRepair = "A mutator among them may repair what is denied here. "
	kept      = "scan --overlay keeps them."
)

// noteLeftOut names some backends, and warns of their patches unless none is a mutator.
func noteLeftOut(backends []*source.Backend) (notes []string) {
	if len(backends) == 0 {
		return nil
	}
	note := "--backends left out the cluster's " + strings.Join(sets.List(namesOf(backends, backendName)), ", ") + ". "
	if slices.ContainsFunc(backends, mayMutate) {
		note += mayRepair
	}
	return []string{note + kept}
}

// mayMutate reports whether a stored backend is a mutator, or neither its spec nor a current status tells.
func mayMutate(b *source.Backend) bool {
	if len(b.Spec.Roles) > 0 {
		return slices.Contains(b.Spec.Roles, apis.Mutator)
	}
	return b.Status.Roles == "" || b.Status.ObservedGeneration != b.Generation ||
		strings.Contains(b.Status.Roles, string(apis.Mutator))
}
