package rego

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"weak"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/admitgate/admitgate/internal/params/regoparams"
	"github.com/admitgate/admitgate/services/lookup"
)

// The inventory has an object at cluster[apiVersion][kind][name], or at namespace[namespace][apiVersion][kind][name].
const clusterBranch, namespaceBranch = "cluster", "namespace"

// reaches reports whether a reference into data.inventory can lead to an object of the kind.
func reaches(ref ast.Ref, k regoparams.Kind) bool {
	fits := func(i int, key string) bool {
		i += len(inventoryRoot)
		if i >= len(ref) {
			return true
		}
		constant, isConstant := ref[i].Value.(ast.String)
		return !isConstant || string(constant) == key
	}
	return fits(0, clusterBranch) && fits(1, k.APIVersion()) && fits(2, k.Kind) ||
		fits(0, namespaceBranch) && fits(2, k.APIVersion()) && fits(3, k.Kind)
}

// inventory is the kinds that one template can read.
type inventory struct {
	lookups  []kindLookup
	excluded regoparams.Globs

	mu sync.Mutex
	// whole is the last tree with all namespaces. The budget of the look-ups does not count it, so the pointer is
	// weak: the tree lasts only until a collection finds no evaluation that uses it.
	whole weak.Pointer[tree]
}

type kindLookup struct {
	kind regoparams.Kind
	*lookup.Watch[encodedObject]
}

// newInventory looks up only those kinds of the spec that a template's references can reach, so that the server needs
// no right and no memory for the others. Its error starts with the field at fault.
func newInventory(
	spec regoparams.Inventory, refs []ast.Ref, cluster *lookup.Cluster[encodedObject],
) (*inventory, error) {
	if len(refs) > 0 && len(spec.Kinds) == 0 {
		return nil, errors.New("kinds: must not be empty, since the Rego reads data.inventory")
	}
	if err := spec.ExcludedNamespaces.Validate(); err != nil {
		return nil, fmt.Errorf("excludedNamespaces: %w", err)
	}
	in := &inventory{excluded: spec.ExcludedNamespaces}
	for i, kind := range spec.Kinds {
		if kind.Version == "" || kind.Kind == "" {
			return nil, fmt.Errorf("kinds[%d]: needs a version and a kind", i)
		}
		if !slices.ContainsFunc(refs, func(ref ast.Ref) bool { return reaches(ref, kind) }) {
			continue
		}
		l, err := cluster.Lookup(lookup.Query{
			Selection: lookup.Selection{Group: kind.Group, Version: kind.Version, Kind: kind.Kind},
		})
		if err != nil {
			return nil, fmt.Errorf("kinds[%d]: %w", i, err)
		}
		in.lookups = append(in.lookups, kindLookup{kind, l})
	}
	if len(refs) > 0 && len(in.lookups) == 0 {
		return nil, fmt.Errorf("kinds: none fits a reference of the Rego, such as %v, so it would never find an "+
			"object: check each group, version and kind, and their case", describeRef(refs[0]))
	}
	return in, nil
}

// describeRef returns a compiled reference with _ for each variable, since the compiler has renamed those.
func describeRef(ref ast.Ref) string {
	ref = ref.Copy()
	for i := len(inventoryRoot); i < len(ref); i++ {
		if !ref[i].IsGround() {
			ref[i] = ast.Wildcard
		}
	}
	return ref.String()
}

// check starts the caches, and returns what keeps one from being read, such as a missing right.
func (in *inventory) check(ctx context.Context) error {
	var problems []error
	for _, l := range in.lookups {
		problems = append(problems, l.Check(ctx))
	}
	return errors.Join(problems...)
}
