// Package cluster reads from Kubernetes what a review does not hold.
package cluster

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Live reads from a cluster. It caches its version, the metadata of Namespaces, and what decides the defaults of a Pod.
type Live struct {
	*objectCache
	versionCache
	client     metadata.Interface
	namespaces cache.SharedInformer
}

var namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")

// NewLive returns a reader whose cache is filled by Run.
func NewLive(config *rest.Config) (*Live, error) {
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	versions, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	informer := cache.NewSharedInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.Resource(namespaces).List(ctx, options)
		},
		WatchFuncWithContext: client.Resource(namespaces).Watch,
	}, &metav1.PartialObjectMetadata{}, 0)
	err = informer.SetTransform(func(object any) (any, error) {
		if namespace, ok := object.(*metav1.PartialObjectMetadata); ok {
			return NewMetadata("v1", "Namespace", namespace.ObjectMeta)
		}
		return object, nil
	})
	return &Live{
		objectCache: newObjectCache(objects), versionCache: versionCache{client: versions},
		client: client, namespaces: informer,
	}, err
}

// Run keeps the cache current until ctx ends.
func (l *Live) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { l.watchObjects(ctx) })
	l.namespaces.RunWithContext(ctx)
	running.Wait()
}

// OnChange calls changed whenever a namespace comes, goes or changes. It must precede Run.
func (l *Live) OnChange(changed func()) {
	_, _ = l.namespaces.AddEventHandler(cache.ResourceEventHandlerFuncs{ // It fails only once the informer has stopped.
		AddFunc:    func(any) { changed() },
		UpdateFunc: func(any, any) { changed() },
		DeleteFunc: func(any) { changed() },
	})
}

// Cached returns a namespace's metadata, which must not be changed, or nil.
func (l *Live) Cached(name string) *metav1.ObjectMeta {
	if cached, ok, _ := l.namespaces.GetStore().GetByKey(name); ok {
		return &cached.(*Metadata).ObjectMeta
	}
	return nil
}

// Namespace reads from the cache, or live for a namespace that is newer than the cache.
func (l *Live) Namespace(ctx context.Context, name string) (labels.Set, []byte, error) {
	if cached, ok, _ := l.namespaces.GetStore().GetByKey(name); ok {
		namespace := cached.(*Metadata)
		return namespace.Labels, namespace.JSON, nil
	}
	live, err := l.client.Resource(namespaces).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	namespace, err := NewMetadata("v1", "Namespace", live.ObjectMeta)
	return namespace.Labels, namespace.JSON, err
}

// Parent reads live, and shares no read: one that began before the review
// arrived could miss a change that the apiserver has already seen.
func (l *Live) Parent(ctx context.Context, request *backendv1.Request) (labels.Set, []byte, error) {
	r := request.GetResource()
	namespace := ""
	if rules.Namespaced(request) {
		namespace = request.GetNamespace()
	}
	resource := schema.GroupVersionResource{Group: r.GetGroup(), Version: r.GetVersion(), Resource: r.GetResource()}
	live, err := l.client.Resource(resource).Namespace(namespace).Get(ctx, ParentName(request), metav1.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	parent, err := NewParent(live.ObjectMeta)
	return parent.Labels, parent.JSON, err
}

// WholeParent reads live too. The parent must be in a namespace.
func (l *Live) WholeParent(ctx context.Context, request *backendv1.Request) (*jsondoc.Value, error) {
	r := request.GetResource()
	resource := schema.GroupVersionResource{Group: r.GetGroup(), Version: r.GetVersion(), Resource: r.GetResource()}
	return l.Stored(ctx, Ref{Resource: resource, Namespace: request.GetNamespace(), Name: request.GetName()})
}

// ParentName returns the name of the object that a request is about. That of a
// proxy request can hold a scheme and a port, as in "https:web:443".
func ParentName(request *backendv1.Request) string {
	if _, name, _, valid := utilnet.SplitSchemeNamePort(request.GetName()); valid &&
		request.GetSubResource() == "proxy" {
		return name
	}
	return request.GetName()
}
