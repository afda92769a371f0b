package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// Ref names one object.
type Ref struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
}

// Stored reads a whole object live. Like Parent, it shares no read.
func (l *Live) Stored(ctx context.Context, ref Ref) (*jsondoc.Value, error) {
	object, err := l.objectCache.client.Resource(ref.Resource).Namespace(ref.Namespace).
		Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return toValue(object)
}
