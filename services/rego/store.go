package rego

import (
	"bytes"
	"context"
	"encoding/json"
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"

	"github.com/admitgate/admitgate/services/sdk"
)

// encodedObject is a looked-up object. It is kept as JSON, which takes a tenth of the memory of OPA's values, and is
// decoded each time that an evaluation reads it.
type encodedObject = json.RawMessage

func keepEncoded(text []byte) (encodedObject, int, error) {
	return bytes.Clone(text), len(text), nil
}

var errUndefined = &storage.Error{Code: storage.NotFoundErr}

// store is the data of one evaluation, which is only the inventory.
type store struct {
	// Store is nil. It supplies the methods that an evaluation never calls: all but Read.
	storage.Store

	inventory *inventory
	// trees has the parts of the inventory that were read, by namespace. The whole one is under "".
	trees map[string]*tree
	// err is why the inventory could not be read.
	err error
}

func newStore(in *inventory) *store {
	return &store{inventory: in, trees: map[string]*tree{}}
}

// Read returns the document at a path under data.
func (s *store) Read(ctx context.Context, _ storage.Transaction, path storage.Path) (any, error) {
	if len(path) == 0 || path[0] != "inventory" {
		return nil, errUndefined
	}
	path = path[1:]
	namespace := ""
	if len(path) > 1 && path[0] == namespaceBranch && s.trees[""] == nil {
		namespace = path[1]
	}
	if s.trees[namespace] == nil {
		tree, err := s.inventory.tree(ctx, namespace)
		if err != nil {
			s.err = err
			return nil, err
		}
		s.trees[namespace] = tree
	}
	return descend(s.trees[namespace].root, path)
}

func descend(node any, path storage.Path) (any, error) {
	if text, isEncoded := node.(encodedObject); isEncoded {
		decoded, err := sdk.Decode[any](text)
		if err != nil {
			return nil, err
		}
		node = *decoded
	}
	if len(path) == 0 {
		return node, nil
	}
	switch node := node.(type) {
	case map[string]any:
		if child, found := node[path[0]]; found {
			return descend(child, path[1:])
		}
	case []any:
		if i, err := strconv.Atoi(path[0]); err == nil && i >= 0 && i < len(node) {
			return descend(node[i], path[1:])
		}
	}
	return nil, errUndefined
}

// noCache is a topdown.BaseCache that keeps nothing. OPA's own would keep each object that an evaluation has read
// in decoded form, and so a search of a large inventory would fill the heap.
type noCache struct{}

func (noCache) Get(ast.Ref) ast.Value { return nil }

func (noCache) Put(ast.Ref, ast.Value) {}
