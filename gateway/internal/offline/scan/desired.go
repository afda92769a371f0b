package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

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
	desired := &source.Desired{Backends: backends, Exceptions: exceptions}
	if !slices.ContainsFunc(backends, func(b *source.Backend) bool { return b.Spec.IsOffer() }) {
		return desired, nil
	}
	for _, namespace := range namespaces {
		bindings, err := cluster.Bindings.Live(ctx, namespace)
		if err != nil {
			return nil, fmt.Errorf("cannot list the bindings in %s: %w", cmp.Or(namespace, "the cluster"), err)
		}
		desired.Bindings = append(desired.Bindings, inForce(bindings, backends)...)
	}
	return desired, nil
}

// inForce returns the bindings of some offers, each as its status says that it serves.
func inForce(bindings []*source.Binding, offers []*source.Backend) (served []*source.Binding) {
	for _, b := range bindings {
		applied := b.Status.Applied
		if applied == nil || b.Status.Mode == "" || !slices.ContainsFunc(offers, func(offer *source.Backend) bool {
			return offer.Name == b.Spec.BackendName
		}) {
			continue
		}
		b.Spec = applied.Spec
		b.Spec.Mode = b.Status.Mode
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
	const consequence = "A mutator among them may repair what is denied here. scan --overlay keeps them."
	stored, _, err := cluster.Live(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		return []string{"--backends left out the cluster's Backends, which could not be listed. " + consequence}
	}
	names := sets.List(namesOf(stored, backendName).Difference(namesOf(candidates.Backends, backendName)))
	if len(names) == 0 {
		return nil
	}
	return []string{"--backends left out the cluster's " + strings.Join(names, ", ") + ". " + consequence}
}
