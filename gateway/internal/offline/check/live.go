package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/conditions"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/internal/manifest"
)

// RunLive decides each document with the dispatcher, and so the cluster, of a running gateway.
// Like Run, it applies the exemptions and the matchConditions in the apiserver's place.
func RunLive(
	ctx context.Context, dispatcher *dispatch.Dispatcher, stored cluster.ObjectReader, backends []*backend.Backend,
	documents []manifest.Document, options Options,
) (*Report, error) {
	in := newInput(options)
	in.stored = &cluster.Memo{Reader: stored}
	namespaces := NamespacesOf(documents, options.Simulation.Namespace)
	// A cluster can have thousands of bindings, whose conditions must not be compiled for nothing.
	isLeftOut := func(b *backend.Backend) bool {
		return b.Kind == backend.Shadow || b.Kind == backend.Binding && !slices.Contains(namespaces, b.Namespace)
	}
	backends = slices.DeleteFunc(slices.Clone(backends), isLeftOut)
	in.setGateway(gateway{backends, dispatcher.Variant(func(b *backend.Backend) *backend.Backend {
		if isLeftOut(b) {
			return nil
		}
		attached, notes, err := conditions.Attach(b, true)
		if err != nil { // A newer apiserver may have accepted them.
			in.Gap(fmt.Sprintf("The matchConditions of %s were taken to hold: %v", b.Name(), err))
			return b
		}
		in.Note(notes...)
		return attached
	})})
	return in.Report, in.decideAll(ctx, documents)
}
