package cluster

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// None stands for the cluster of a gateway that has none.
type None struct{}

var errNoCluster = errors.New("the gateway has no cluster (--kubeconfig)")

// Namespace knows the one label that every namespace has.
func (None) Namespace(_ context.Context, name string) (labels.Set, []byte, error) {
	return labels.Set{corev1.LabelMetadataName: name}, nil, nil
}

// Objects finds none.
func (None) Objects(context.Context, apiobject.Query) ([]*jsondoc.Value, error) {
	return nil, nil
}

// WholeParent cannot be known.
func (None) WholeParent(context.Context, *backendv1.Request) (*jsondoc.Value, error) {
	return nil, errors.New("the gateway has no cluster: give it --kubeconfig, or set spec.subresources to Exact")
}

// Parent cannot be known.
func (None) Parent(context.Context, *backendv1.Request) (labels.Set, []byte, error) {
	return nil, nil, errNoCluster
}

// Stored cannot be known.
func (None) Stored(context.Context, Ref) (*jsondoc.Value, error) {
	return nil, errNoCluster
}

// KubernetesVersion is not known.
func (None) KubernetesVersion() string { return "" }
