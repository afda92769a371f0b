// Package check decides manifests, captured reviews and cases as dry runs with
// the real dispatcher, for the commands check and test and for the API's Explain.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/conditions"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/internal/inventory"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Who creates a manifest, and where, unless the caller says.
const (
	DefaultNamespace = "default"
	DefaultUser      = "admitgate-check"
	DefaultGroup     = "system:authenticated"
)

// Options say who writes the documents, and what is there before.
type Options struct {
	Simulation review.Simulation
	// Old holds stored objects. A manifest for one of them is an UPDATE.
	Old []manifest.Document
	// Cluster, if set, tells what the documents do not.
	Cluster *Cluster
	// Inventory, if set, is given the documents, for the look-ups of backends.
	Inventory *inventory.Server
	// Exempt holds the namespaces in which a cluster calls only Backends with includeExempt.
	Exempt []string
	// OmitSkipped leaves the skipped backends out of the items, for an output that does not show them.
	OmitSkipped bool
}

// Run decides each document. Without a cluster, the documents stand in for it.
func Run(
	ctx context.Context, backends []*backend.Backend, documents []manifest.Document, options Options,
) (*Report, error) {
	in := newInput(options)
	if err := in.prepare(backends); err != nil {
		return nil, err
	}
	if err := in.decideAll(ctx, documents); err != nil {
		return nil, err
	}
	if in.Inventory != nil && in.Cluster == nil {
		in.Note("Look-ups and the authorizer saw only the input. With --kubeconfig they see the cluster too.")
	}
	return in.Report, nil
}

// prepare makes the dispatchers that stand in for an apiserver and its gateway.
func (in *input) prepare(backends []*backend.Backend) error {
	if !slices.ContainsFunc(backends, func(b *backend.Backend) bool { return b.Include.Has(review.Cluster) }) {
		in.Inventory = nil // Nobody could ask for its copies of the documents.
	}
	var standalone, bindings []*backend.Backend
	for _, b := range backends {
		if errors.Is(b.Problem, backend.ErrRefused) {
			return fmt.Errorf("backend %s: %w", b.Name(), b.Problem)
		}
		attached, notes, err := conditions.Attach(b, true)
		if err != nil {
			return fmt.Errorf("backend %s: %w", b.Name(), err)
		}
		in.Note(notes...)
		attached = attached.WithExemptions()
		switch b.Kind {
		case backend.Plain:
			standalone = append(standalone, attached)
		case backend.Binding:
			bindings = append(bindings, routing.Share(attached))
		}
	}
	standalone, _ = routing.Place(standalone, nil)
	in.setGateway(newGateway(in, slices.Concat(standalone, bindings)))
	return nil
}

func (in *input) setGateway(g gateway) {
	in.gateway = g
	in.inExempt = g.only(func(b *backend.Backend) bool { return b.IncludeExempt })
	in.inNone = g.only(func(*backend.Backend) bool { return false })
	for _, b := range g.backends {
		in.judgedBy[b.Name()] = 0
		in.reuse[b.Name()] = b.Reuse().String()
		if !b.Known() && !b.FailsClosed {
			in.Gap(fmt.Sprintf("%s fails open and was not called, as its rules are not known: %v", b.Name(), b.Problem))
		}
	}
}

func (in *input) decideAll(ctx context.Context, documents []manifest.Document) error {
	documents = in.judgeable(documents)
	reviews, err := in.read(ctx, documents)
	if err != nil {
		return err
	}
	for i, r := range reviews {
		undo := in.rewind(r)
		item, err := in.decide(ctx, documents[i], r)
		undo()
		if err != nil {
			return err
		}
		in.add(item)
	}
	in.noteUnreadable()
	return nil
}

func (in *input) decide(ctx context.Context, document manifest.Document, r *review.Review) (Item, error) {
	g := in.gatewayFor(r.Request)
	in.namespaceAssumed.Store(false)
	if !isReview(&document) {
		r = in.beforeMutators(ctx, r)
	}
	var results []*dispatch.Result
	var err error
	roles := []backendv1.Role{routing.Mutate, routing.Validate}
	if in.replay != nil && in.replay.mutated {
		// Run again, the mutators could undo what a later webhook did, or do what they failed to do then.
		roles = []backendv1.Role{routing.Validate}
		results, err = g.dispatcher.SimulateValidation(ctx, r, apis.MaxTimeout)
	} else {
		results, err = g.dispatcher.Simulate(ctx, r, apis.MaxTimeout, dispatch.Plugins{
			Readmit: func(mutated *review.Review) *review.Review { return in.readmit(ctx, &document, mutated) },
			BeforeValidators: func(mutated *review.Review) *review.Review {
				return in.beforeValidators(ctx, &document, r, mutated.Object)
			},
		})
	}
	if err := errors.Join(err, ctx.Err()); err != nil {
		return Item{}, err
	}
	item := newItem(document, r, results)
	backends := g.reaching(r.Request)
	skips := skipsOf(&item, results, backends, roles)
	if !in.OmitSkipped {
		item.Skipped = in.skips.share(skips)
	}
	in.noteLimits(ctx, &item, skips, backends)
	return item, nil
}
