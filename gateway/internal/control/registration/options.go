// Package registration plans the webhook configurations for some backends, and
// keeps them and the Service in a cluster.
package registration

import (
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Options say what to register.
type Options struct {
	// Name is that of both webhook configurations.
	Name string
	// Namespace is the gateway's own.
	Namespace string
	// URL, if set, is registered in place of the Service.
	URL     string
	Service Service
	// ExemptNamespaces reach only the backends that ask for them.
	ExemptNamespaces []string
	// Owner, if set, is the ClusterRole whose deletion takes all that is registered with it.
	Owner string
}

// Service is the way from the apiserver to the gateway.
type Service struct {
	Name string
	Port int32
	// Managed is set unless something else owns the Service. Only then does the rest count.
	Managed    bool
	TargetPort int32
	Selector   map[string]string
}

// phase is one of the two webhook configurations.
type phase struct {
	role       backendv1.Role
	kind, path string
}

var (
	mutating   = phase{backendv1.Role_ROLE_MUTATOR, "MutatingWebhookConfiguration", "/mutate"}
	validating = phase{backendv1.Role_ROLE_VALIDATOR, "ValidatingWebhookConfiguration", "/validate"}
	phases     = []phase{mutating, validating}
)

func (p phase) typeMeta() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: registrationv1.SchemeGroupVersion.String(), Kind: p.kind}
}

func (o *Options) clientConfig(path string) registrationv1.WebhookClientConfig {
	if o.URL != "" {
		return registrationv1.WebhookClientConfig{URL: new(strings.TrimSuffix(o.URL, "/") + path)}
	}
	return registrationv1.WebhookClientConfig{Service: &registrationv1.ServiceReference{
		Namespace: o.Namespace, Name: o.Service.Name, Port: new(o.Service.Port), Path: &path,
	}}
}
