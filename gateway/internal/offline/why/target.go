package why

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/restmapper"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/observe/events"
)

// target is the object, or the kind, that a query is about. The zero value selects everything.
type target struct {
	resource      schema.GroupResource
	kind          schema.GroupKind
	name          string
	clusterScoped bool
	// children are the workloads through which it makes its Pods.
	children map[child]bool
}

type child struct {
	kind            schema.GroupKind
	namespace, name string
}

// childKinds has the workloads that make their Pods through another one.
var childKinds = map[schema.GroupKind]schema.GroupVersionKind{
	{Group: "apps", Kind: "Deployment"}: {Group: "apps", Version: "v1", Kind: "ReplicaSet"},
	{Group: "batch", Kind: "CronJob"}:   {Group: "batch", Version: "v1", Kind: "Job"},
}

// findTarget resolves KIND or KIND/NAME. The object need not exist, since its creation may have been refused.
func findTarget(ctx context.Context, client *kube.Client, object, namespace string) (*target, error) {
	if object == "" {
		return &target{}, nil
	}
	word, name, hasName := strings.Cut(object, "/")
	if word == "" || hasName && (name == "" || strings.Contains(name, "/")) {
		return nil, fmt.Errorf("%q must be KIND or KIND/NAME, such as deployment/web", object)
	}
	discovery := memory.NewMemCacheClient(client.Discovery)
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(discovery), discovery, nil)
	kind, err := mapper.KindFor(schema.ParseGroupResource(strings.ToLower(word)).WithVersion(""))
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("the server doesn't have a resource type %q", word)
	}
	if err != nil {
		return nil, err
	}
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	t := &target{
		resource: mapping.Resource.GroupResource(), kind: kind.GroupKind(), name: name,
		clusterScoped: mapping.Scope.Name() == meta.RESTScopeNameRoot,
	}
	return t, t.findChildren(ctx, client, namespace)
}

func (t *target) findChildren(ctx context.Context, client *kube.Client, namespace string) error {
	kind, ok := childKinds[t.kind]
	if !ok {
		return nil
	}
	objects, err := metadata.NewForConfig(client.Config)
	if err != nil {
		return err
	}
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	list, err := objects.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("cannot tell which Pods a %s makes (ask without it to see all): %w", t.kind.Kind, err)
	}
	t.children = map[child]bool{}
	for _, item := range list.Items {
		if owner := metav1.GetControllerOf(&item); owner != nil && t.is(owner.APIVersion, owner.Kind, owner.Name) {
			t.children[child{kind.GroupKind(), item.Namespace, item.Name}] = true
		}
	}
	return nil
}

func (t *target) is(apiVersion, kind, name string) bool {
	return schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind() == t.kind && (t.name == "" || t.name == name)
}

// selects reports whether a record is about the target, or about an object that the target's controller makes.
func (t *target) selects(r *events.Record) bool {
	if t.resource.Empty() {
		return true
	}
	hasName := t.name == "" || t.name == r.Name || canBecome(r.Name, t.name)
	ownerKind := schema.FromAPIVersionAndKind(r.Owner.APIVersion, r.Owner.Kind).GroupKind()
	return r.GroupResource() == t.resource && hasName || t.is(r.Owner.APIVersion, r.Owner.Kind, r.Owner.Name) ||
		t.children[child{ownerKind, r.Namespace, r.Owner.Name}]
}

// canBecome reports whether a generated name, such as web-*, can end as name. What is added never has a dash.
// A lone * is a name that was withheld, and so can be any.
func canBecome(generated, name string) bool {
	prefix, isGenerated := strings.CutSuffix(generated, "*")
	added, hasPrefix := strings.CutPrefix(name, prefix)
	return generated == "*" || isGenerated && hasPrefix && !strings.Contains(added, "-")
}
