// Package registration derives the webhook configurations from the backends, keeps
// them and the Service in a cluster, and routes to agree with them.
package registration

import (
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Options say what to register.
type Options struct {
	// Name is that of both webhook configurations.
	Name string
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
	Namespace, Name string
	Port            int32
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

var phases = []phase{
	{backendv1.Role_ROLE_MUTATOR, "MutatingWebhookConfiguration", "/mutate"},
	{backendv1.Role_ROLE_VALIDATOR, "ValidatingWebhookConfiguration", "/validate"},
}

func (p phase) mutates() bool {
	return p.role == backendv1.Role_ROLE_MUTATOR
}

func (o *Options) clientConfig(path string) registrationv1.WebhookClientConfig {
	if o.URL != "" {
		return registrationv1.WebhookClientConfig{URL: new(strings.TrimSuffix(o.URL, "/") + path)}
	}
	return registrationv1.WebhookClientConfig{Service: &registrationv1.ServiceReference{
		Namespace: o.Service.Namespace, Name: o.Service.Name, Port: new(o.Service.Port), Path: &path,
	}}
}
