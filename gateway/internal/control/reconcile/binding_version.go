package reconcile

import (
	"reflect"

	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// bindingRevision is one generation of a valid binding, under one version of its offer.
type bindingRevision struct {
	// own is the binding's own generation and spec.
	own   apis.AppliedBinding
	offer *version
	// revision is the Backend that the two amount to.
	revision
}

// bindingVersion is a bindingRevision with a description. Its fingerprint leaves out the
// offer, whose own status tells how far an edit of it has come.
type bindingVersion struct {
	*bindingRevision
	backend     *backend.Backend
	fingerprint string
	// wider names a write that its rules ask for and the offer does not cover, or is "".
	wider string
}

func newBindingRevision(of *source.Binding, own apis.AppliedBinding, offer *version) *bindingRevision {
	config := &apis.AdmissionBackend{
		ObjectMeta: metav1.ObjectMeta{Namespace: of.Namespace, Name: of.Name, UID: of.UID, Generation: own.Generation},
		Spec:       offer.config.Spec.Bind(of.Namespace, &own.Spec),
	}
	r := revision{config: config, id: kube.Digest([]any{of.UID, own.Generation}), link: LinkOf(&config.Spec)}
	return &bindingRevision{own: own, offer: offer, revision: r}
}

// isOf reports whether r has the spec that a binding has now. A binding from a file has no generation to go by.
func (r *bindingRevision) isOf(b *source.Binding) bool {
	return r.own.Generation == b.Generation && (b.UID != "" || reflect.DeepEqual(r.own.Spec, b.Spec))
}

// isUnder reports whether r was made from that version of its offer.
func (r *bindingRevision) isUnder(offer *version) bool {
	return r.offer.fingerprint == offer.fingerprint
}

func (r *bindingRevision) compile(description *backendv1.DescribeResponse) *bindingVersion {
	return &bindingVersion{
		bindingRevision: r, backend: r.offer.backend.Bind(r.config, description),
		fingerprint: fingerprintOf(r.id, description),
		wider:       rules.Beyond(description.GetRules(), r.offer.backend.Rules),
	}
}

// withDescription returns v itself if it has that description.
func (v *bindingVersion) withDescription(description *backendv1.DescribeResponse) *bindingVersion {
	if proto.Equal(v.backend.Description, description) {
		return v
	}
	return v.compile(description)
}
