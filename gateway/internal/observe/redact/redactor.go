package redact

import (
	"slices"
	"sync/atomic"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Redactor knows what one webhook call cannot tell: whether an earlier call, perhaps
// to another replica, may have copied secret values to other parts of the object.
type Redactor struct {
	copying atomic.Bool
}

// SetBackends must be told of the backends before they are called.
func (r *Redactor) SetBackends(backends []*backend.Backend) {
	r.copying.Store(slices.ContainsFunc(backends, canCopySecrets))
}

// Tainted reports whether any part of the review's objects may repeat a secret value.
func (r *Redactor) Tainted(in *review.Review) bool {
	return r.copying.Load() && in.HoldsSecrets()
}

func canCopySecrets(b *backend.Backend) bool {
	return b.MayPlay(backendv1.Role_ROLE_MUTATOR) && b.Mode == apis.Enforce && b.Include.Has(review.SecretData)
}
