package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
)

// Objects is a cluster's objects of one of the gateway's three kinds: a cache of them, and the way to their statuses.
type Objects[T metav1.Object] struct {
	*kube.Cache[T]
	resource string
	client   dynamic.NamespaceableResourceInterface
	decode   func(*unstructured.Unstructured) T
}

func newObjects[T metav1.Object](
	client *kube.Client, resource, selector string, decode func(*unstructured.Unstructured) T, log *slog.Logger,
	changed func(),
) *Objects[T] {
	served := schema.GroupVersionResource{Group: apis.Group, Version: "v1", Resource: resource}
	o := &Objects[T]{resource: resource, client: client.Dynamic.Resource(served), decode: decode}
	o.Cache = kube.NewCache(o.client, metav1.ListOptions{LabelSelector: selector}, decode,
		log.With("resource", resource), changed)
	return o
}

// readError returns why the cache cannot follow the objects, or nil.
func (o *Objects[T]) readError() error {
	if err := o.Err(); err != nil {
		return fmt.Errorf("cannot read %s: %w", o.resource, err)
	}
	return nil
}

// Live lists the objects of a namespace, or with "" all of them, from the apiserver. A cluster without their CRD has
// none, so that files can be tried on a cluster where no gateway is installed.
func (o *Objects[T]) Live(ctx context.Context, namespace string) ([]T, error) {
	objects, _, err := o.list(ctx, namespace, "")
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return objects, err
}

func (o *Objects[T]) list(
	ctx context.Context, namespace, selector string,
) (objects []T, resourceVersion string, err error) {
	list, err := o.client.Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, "", err
	}
	for i := range list.Items {
		objects = append(objects, o.decode(&list.Items[i]))
	}
	return objects, list.GetResourceVersion(), nil
}

// patchAttempts bounds the race with somebody who annotates an object again and again.
const patchAttempts = 3

// ErrContended means that a status was not written, because the object's metadata changed before each attempt.
var ErrContended = errors.New("its metadata changes too often")

// WriteStatus replaces an object's status, and reports whether the cache will see a change. It fails with a conflict
// if the stored object differs from the given one in anything that the cache compares.
func (o *Objects[T]) WriteStatus(ctx context.Context, object T, status any) (changed bool, err error) {
	return o.patch(ctx, object, "/status", status)
}

// WriteConditions is WriteStatus for the conditions alone.
func (o *Objects[T]) WriteConditions(ctx context.Context, object T, conditions []metav1.Condition) error {
	_, err := o.patch(ctx, object, "/status/conditions", conditions)
	return err
}

// patch sets one path of an object, with its resourceVersion as the precondition. The cache does not report a change
// of the resourceVersion alone, so after a conflict patch reads the object, and tries again if nothing else differs.
func (o *Objects[T]) patch(ctx context.Context, object T, path string, value any) (changed bool, err error) {
	client := o.client.Namespace(object.GetNamespace())
	resourceVersion := object.GetResourceVersion()
	for range patchAttempts {
		patch, err := json.Marshal([]map[string]any{
			{"op": "replace", "path": "/metadata/resourceVersion", "value": resourceVersion},
			{"op": "add", "path": path, "value": value},
		})
		if err != nil {
			return false, err
		}
		patched, patchErr := client.Patch(ctx, object.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{},
			"status")
		if patchErr == nil {
			return !kube.Equal(object, o.decode(patched)), nil
		}
		if !apierrors.IsConflict(patchErr) {
			return false, patchErr
		}
		// The gateway has the right to list these objects, and not to get one.
		live, err := client.List(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: object.GetName()}))
		if err != nil {
			return false, err
		}
		if len(live.Items) == 0 || !kube.Equal(object, o.decode(&live.Items[0])) {
			return false, patchErr
		}
		resourceVersion = live.Items[0].GetResourceVersion()
	}
	return false, ErrContended
}
