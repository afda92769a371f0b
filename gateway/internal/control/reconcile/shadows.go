package reconcile

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
)

// shadowsLast returns the Backends with each shadow after its original, whose params it may inherit.
func shadowsLast(backends []*source.Backend) []*source.Backend {
	var others, shadows []*source.Backend
	for _, b := range backends {
		if b.Spec.IsShadow() {
			shadows = append(shadows, b)
		} else {
			others = append(others, b)
		}
	}
	return slices.Concat(others, shadows)
}

// paramsOfOriginal returns the params that a shadow can inherit, or nil. They are those of the original's serving
// version, since the shadow is compared with that. Until a version serves they are the desired ones.
func (a *activation) paramsOfOriginal(shadow *source.Backend) *runtime.RawExtension {
	var spec *apis.Spec
	switch original := a.next.backends[shadow.Spec.ShadowOf]; {
	case original.serving != nil:
		spec = &original.serving.config.Spec
	case original.object != nil:
		spec = &original.object.Spec
	}
	if spec == nil || spec.IsOffer() || spec.IsShadow() {
		return nil
	}
	return spec.Params
}

// inheriting returns the revision with the params of its original, if it is a shadow that takes them. It inherits no
// grant. The id covers those params, so that an edit of the original gives the shadow a new version.
func (r revision) inheriting(params *runtime.RawExtension) revision {
	if params == nil || !r.config.Spec.InheritsParams() {
		return r
	}
	config := *r.config
	config.Spec.Params = params
	return revision{config: &config, id: kube.Digest([]any{r.id, params}), link: LinkOf(&config.Spec), inherits: true}
}
