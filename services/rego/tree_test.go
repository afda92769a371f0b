package rego

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/internal/harness"
	objectserver "github.com/admitgate/admitgate/internal/inventory"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/params/regoparams"
	"github.com/admitgate/admitgate/services/lookup"
)

// inventoryOfServices returns an inventory, and the server from which it gets its Services.
func inventoryOfServices(t testing.TB) (*inventory, *objectserver.Server) {
	t.Helper()
	objects, err := objectserver.Serve(nil)
	harness.Check(t, err)
	t.Cleanup(func() { _ = objects.Close() })
	in, err := newInventory(regoparams.Inventory{Kinds: []regoparams.Kind{{Version: "v1", Kind: "Service"}}},
		[]ast.Ref{inventoryRoot}, lookup.New(t.Context(), &lookup.Options{Inventory: objects.URL}, keepEncoded))
	harness.Check(t, err)
	return in, objects
}

func putService(objects *objectserver.Server, namespace, name string) {
	objects.Put(schema.GroupResource{Resource: "services"}, jsondoc.Format(
		`{"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": %s, "name": %s}}`, namespace, name))
}

func TestTheWholeTreeIsSharedWhileItIsCurrentAndInUse(t *testing.T) {
	in, objects := inventoryOfServices(t)
	read := func() *tree {
		whole, err := in.tree(t.Context(), "")
		harness.Check(t, err)
		return whole
	}
	services := func(whole *tree) int { return len(branch(whole.root, namespaceBranch, "shop", "v1", "Service")) }

	putService(objects, "shop", "a")
	first := read()
	if read() != first {
		t.Error("the tree was built again without a change")
	}
	putService(objects, "shop", "b")
	if second := read(); services(second) != 2 || services(first) != 1 {
		t.Errorf("after a change the new tree has %d Services, and the old one %d", services(second), services(first))
	}
	runtime.GC()
	if in.whole.Value() != nil {
		t.Error("a tree that nothing uses is kept")
	}
	held := read()
	harness.Check(t, objects.Close())
	if _, err := in.tree(t.Context(), ""); err == nil {
		t.Error("the kept tree hides that the objects cannot be read")
	}
	runtime.KeepAlive(held)
}

// BenchmarkWholeTree compares reading an unchanged inventory of 10,000 objects with building its tree.
func BenchmarkWholeTree(b *testing.B) {
	in, objects := inventoryOfServices(b)
	for i := range 10_000 {
		putService(objects, fmt.Sprint("team-", i/10), fmt.Sprint("service-", i))
	}
	caches, err := in.caches(b.Context())
	harness.Check(b, err)
	b.Run("read", func(b *testing.B) {
		for b.Loop() {
			_, err := in.tree(b.Context(), "")
			harness.Check(b, err)
		}
	})
	b.Run("build", func(b *testing.B) {
		for b.Loop() {
			in.build(caches, "")
		}
	})
}
