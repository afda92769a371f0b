package rego

import (
	"context"
	"slices"
	"time"
	"weak"

	"github.com/admitgate/admitgate/services/lookup"
)

// tree is data.inventory, or the part of it for one namespace. Evaluations share it, so it never changes.
type tree struct {
	root map[string]any
	// versions has the Version of each look-up's objects, as it was before the tree was built.
	versions []uint64
}

// tree returns data.inventory with the objects of one namespace, or with all if the namespace is "".
func (in *inventory) tree(ctx context.Context, namespace string) (*tree, error) {
	caches, err := in.caches(ctx)
	if err != nil {
		return nil, err
	}
	if namespace != "" {
		return &tree{root: in.build(caches, namespace)}, nil
	}
	versions := make([]uint64, len(caches))
	for i, objects := range caches {
		versions[i] = objects.Version()
	}
	in.mu.Lock()
	last := in.whole.Value()
	in.mu.Unlock()
	if last != nil && slices.Equal(last.versions, versions) {
		return last, nil
	}
	whole := &tree{root: in.build(caches, ""), versions: versions}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.whole = weak.Make(whole)
	return whole, nil
}

// caches returns the objects of each look-up, or why some are not current.
// It waits for a first list for half of the time that the call has left, so that a denial can still arrive.
func (in *inventory) caches(ctx context.Context) ([]*lookup.Objects[encodedObject], error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	caches := make([]*lookup.Objects[encodedObject], len(in.lookups))
	for i, l := range in.lookups {
		var err error
		if caches[i], err = l.Objects(ctx); err != nil {
			return nil, err
		}
	}
	return caches, nil
}

// build returns the root of a tree for one namespace, or for all if the namespace is "".
func (in *inventory) build(caches []*lookup.Objects[encodedObject], namespace string) map[string]any {
	root := map[string]any{}
	for i, objects := range caches {
		var selected []*lookup.Object[encodedObject]
		if namespace == "" {
			selected = objects.All()
		} else {
			selected = objects.InNamespace(namespace)
		}
		kind := in.lookups[i].kind
		apiVersion := kind.APIVersion()
		isNamespace := kind.Group == "" && kind.Kind == "Namespace"
		for _, o := range selected {
			switch {
			case o.Namespace != "" && !in.excluded.Match(o.Namespace):
				branch(root, namespaceBranch, o.Namespace, apiVersion, kind.Kind)[o.Name] = o.Value
			case o.Namespace == "" && (!isNamespace || !in.excluded.Match(o.Name)):
				branch(root, clusterBranch, apiVersion, kind.Kind)[o.Name] = o.Value
			}
		}
	}
	return root
}

// branch returns the map at a path, and makes it if it is missing.
func branch(node map[string]any, path ...string) map[string]any {
	for _, key := range path {
		child, found := node[key].(map[string]any)
		if !found {
			child = map[string]any{}
			node[key] = child
		}
		node = child
	}
	return node
}
