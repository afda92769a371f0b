package policyreport

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// API is one of the two APIs for reports. Their objects have the same fields.
type API struct {
	schema.GroupVersion
	// kind is the namespaced one. That of the cluster-scoped one starts with Cluster.
	kind string
}

// APIs returns the one of a group. For "" it returns both, the default one first.
func APIs(group string) (found []API) {
	for _, api := range []API{
		{schema.GroupVersion{Group: "wgpolicyk8s.io", Version: "v1alpha2"}, "PolicyReport"},
		{schema.GroupVersion{Group: "openreports.io", Version: "v1alpha1"}, "Report"},
	} {
		if group == "" || group == api.Group {
			found = append(found, api)
		}
	}
	return found
}

// kindIn returns the kind of the reports in a namespace, or for "" that of the cluster-scoped ones.
func (a API) kindIn(namespace string) string {
	if namespace == "" {
		return "Cluster" + a.kind
	}
	return a.kind
}

func (a API) resourceOf(kind string) schema.GroupVersionResource {
	return a.WithResource(strings.ToLower(kind) + "s")
}
