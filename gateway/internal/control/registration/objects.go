package registration

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
)

// The annotations of a webhook configuration.
const (
	// BreakGlass, with any value, keeps a configuration empty.
	BreakGlass = apis.Group + "/break-glass"
	// sharedAnnotation tells every replica which backends the shared entries stand for.
	sharedAnnotation = apis.Group + "/shared-backends"
	// digestAnnotation tells a selector term of an earlier plan from another controller's.
	digestAnnotation = apis.Group + "/digest"
)

// configuration serves for both kinds, as entry does.
type configuration = registrationv1.MutatingWebhookConfiguration

// Registration is what a gateway has registered, as every replica sees it.
type Registration struct {
	Options
	log            *slog.Logger
	configurations map[phase]*kube.Objects
	service, owner *kube.Objects // nil if not used
	all            []*kube.Objects
	kept           map[phase][]string // the exclusions that Reconcile last logged
}

// New returns a registration, which Run follows. It calls changed when one of its objects does.
func New(options Options, client dynamic.Interface, log *slog.Logger, changed func()) *Registration {
	r := &Registration{Options: options, log: log, configurations: map[phase]*kube.Objects{}, kept: map[phase][]string{}}
	follow := func(version schema.GroupVersion, resource, namespace, name string) *kube.Objects {
		objects := kube.New(client.Resource(version.WithResource(resource)).Namespace(namespace),
			metav1.ListOptions{FieldSelector: "metadata.name=" + name}, log.With("resource", resource), changed)
		r.all = append(r.all, objects)
		return objects
	}
	for _, p := range phases {
		r.configurations[p] = follow(registrationv1.SchemeGroupVersion, strings.ToLower(p.kind)+"s", "", r.Name)
	}
	if r.URL == "" && r.Service.Managed {
		r.service = follow(corev1.SchemeGroupVersion, "services", r.Service.Namespace, r.Service.Name)
	}
	if r.Owner != "" {
		r.owner = follow(rbacv1.SchemeGroupVersion, "clusterroles", "", r.Owner)
	}
	return r
}

// Run follows the objects until ctx ends.
func (r *Registration) Run(ctx context.Context) {
	var watches sync.WaitGroup
	for _, objects := range r.all {
		watches.Go(func() { objects.Run(ctx) })
	}
	watches.Wait()
}

// read returns a copy of the one object in a cache, which is empty if there is none.
func read[T any](objects *kube.Objects) (*T, error) {
	out := new(T)
	if !objects.Synced() {
		return out, ErrNotRead
	}
	for _, object := range objects.Cached() {
		return out, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, out)
	}
	return out, nil
}

func toUnstructured(object any) (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	return &unstructured.Unstructured{Object: fields}, err
}

func (p phase) typeMeta() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: registrationv1.SchemeGroupVersion.String(), Kind: p.kind}
}

func digest(value any) string {
	data, _ := json.Marshal(value) // API types always encode
	return fmt.Sprintf("%.16x", sha256.Sum256(data))
}
