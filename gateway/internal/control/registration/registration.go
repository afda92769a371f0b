package registration

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
)

// configuration serves for both kinds, as entry does.
type configuration = registrationv1.MutatingWebhookConfiguration

// errNotRead passes once the watches have started. They log what holds them up.
var errNotRead = errors.New("it has not been read yet")

// Registration follows what a gateway has registered, on every replica.
type Registration struct {
	Options
	client         *kube.Client
	log            *slog.Logger
	configurations map[phase]*kube.Cache[*configuration]
	service        *kube.Cache[*corev1.Service]     // nil if not managed
	owner          *kube.Cache[*rbacv1.ClusterRole] // nil without one
	watches        []func(context.Context)
}

// New returns a registration, which Run follows. It calls changed when one of its objects does.
func New(options Options, client *kube.Client, log *slog.Logger, changed func()) *Registration {
	r := &Registration{
		Options: options, client: client, log: log, configurations: map[phase]*kube.Cache[*configuration]{},
	}
	for _, p := range phases {
		r.configurations[p] = follow[configuration](r,
			registrationv1.SchemeGroupVersion.WithResource(strings.ToLower(p.kind)+"s"), "", r.Name, changed)
	}
	if r.URL == "" && r.Service.Managed {
		r.service = follow[corev1.Service](r, corev1.SchemeGroupVersion.WithResource("services"), r.Namespace,
			r.Service.Name, changed)
	}
	if r.Owner != "" {
		r.owner = follow[rbacv1.ClusterRole](r, clusterRoles, "", r.Owner, changed)
	}
	return r
}

func follow[T any](
	r *Registration, resource schema.GroupVersionResource, namespace, name string, changed func(),
) *kube.Cache[*T] {
	only := metav1.ListOptions{FieldSelector: "metadata.name=" + name}
	cache := kube.NewCache(r.client.Dynamic.Resource(resource).Namespace(namespace), only, kube.Typed[T],
		r.log.With("resource", resource.Resource), changed)
	r.watches = append(r.watches, cache.Run)
	return cache
}

// Run follows the objects until ctx ends.
func (r *Registration) Run(ctx context.Context) {
	kube.RunAll(ctx, r.watches...)
}

// Registered returns what the webhook configurations say, or nil until they have been read.
func (r *Registration) Registered() *Registered {
	live, err := r.readConfigurations()
	if err != nil {
		return nil
	}
	return r.readRegistered(live)
}

func (r *Registration) readConfigurations() (map[phase]*configuration, error) {
	live := map[phase]*configuration{}
	for _, p := range phases {
		c, err := read(r.configurations[p])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.kind, err)
		}
		live[p] = c
	}
	return live, nil
}

// read returns the one object in a cache, which is empty if there is none. It must not be changed.
func read[T any](cache *kube.Cache[*T]) (*T, error) {
	if !cache.Synced() {
		return nil, errNotRead
	}
	if objects := cache.List(); len(objects) > 0 {
		return objects[0], nil
	}
	return new(T), nil
}

func toUnstructured(object any) *unstructured.Unstructured {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // API types always convert
	return &unstructured.Unstructured{Object: fields}
}
