// Package rego is the bundled backend that runs the Rego of Gatekeeper's ConstraintTemplates.
// It links OPA, so only the command admitgate-rego imports it.
package rego

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/admitgate/admitgate/internal/params/regoparams"
	"github.com/admitgate/admitgate/services/lookup"
	"github.com/admitgate/admitgate/services/sdk"
)

// New returns the backend. Its look-ups end with ctx, and read the options only when they start.
func New(ctx context.Context, options *lookup.Options) *sdk.Backend {
	restrictBuiltins()
	guard := newHeapGuard()
	cluster := lookup.New(ctx, options, keepEncoded)
	b := sdk.NewWithParams(func(spec regoparams.Params) ([]sdk.Handler, error) {
		handlers, err := setup(spec, guard, cluster)
		if err != nil {
			return nil, fmt.Errorf("params.%w", err)
		}
		return handlers, nil
	})
	b.DenyOversize = true
	b.Streaming = true
	return b
}

// setup returns an error that starts with the field at fault.
func setup(spec regoparams.Params, guard *heapGuard, cluster *lookup.Cluster[encodedObject]) ([]sdk.Handler, error) {
	if spec.Name == "" {
		return nil, errors.New("name: is required")
	}
	if len(spec.MatchRules) == 0 {
		return nil, errors.New("matchRules: must not be empty")
	}
	requests, err := sdk.Rules(spec.MatchRules...)
	if err != nil {
		return nil, fmt.Errorf("matchRules: %w", err)
	}
	c := &constraint{name: spec.Name, guard: guard, readsUser: strings.Contains(spec.Text(), "userInfo")}
	c.match, err = newMatcher(spec.Match)
	if err != nil {
		return nil, fmt.Errorf("match.%w", err)
	}
	c.parameters, err = parseParameters(spec.Parameters)
	if err != nil {
		return nil, fmt.Errorf("parameters: %w", err)
	}
	c.template, err = compile(spec.Source)
	if err != nil {
		return nil, err
	}
	c.inventory, err = newInventory(spec.Inventory, c.template.inventoryRefs, cluster)
	if err != nil {
		return nil, fmt.Errorf("inventory.%w", err)
	}
	if spec.Match.NamespaceSelector != nil || strings.Contains(spec.Text(), namespaceObjectField) {
		requests = requests.Include(sdk.IncludeNamespace)
	}
	if len(c.inventory.lookups) > 0 {
		requests = requests.Include(sdk.IncludeCluster)
	}
	handler := sdk.RawValidator(requests, c.validate).WithMemory(compiledBytes(spec.Source))
	handler = handler.NotReusable("Rego can read the user and all of the object")
	return []sdk.Handler{handler.WithCheck(c.inventory.check)}, nil
}
