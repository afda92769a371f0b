package gateway

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"github.com/admitgate/admitgate/gateway/internal/apis"
)

// BackendNames lists the names of a cluster's AdmissionBackends, for a shell to complete.
func BackendNames(ctx context.Context, kubeconfig Kubeconfig) ([]string, error) {
	backends := schema.GroupVersionResource{Group: apis.Group, Version: "v1", Resource: apis.Resource}
	return listNames(ctx, kubeconfig, backends)
}

// NamespaceNames lists the names of a cluster's Namespaces, for a shell to complete.
func NamespaceNames(ctx context.Context, kubeconfig Kubeconfig) ([]string, error) {
	return listNames(ctx, kubeconfig, corev1.SchemeGroupVersion.WithResource("namespaces"))
}

func listNames(
	ctx context.Context, kubeconfig Kubeconfig, resource schema.GroupVersionResource,
) (names []string, err error) {
	client, err := kubeconfig.Connect()
	if err != nil {
		return nil, err
	}
	list, err := metadata.NewForConfigOrDie(client.Config).Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names, nil
}
