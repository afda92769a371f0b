package reconcile

import "github.com/admitgate/admitgate/gateway/internal/apis"

// IssuedSecrets returns the Secrets in the issueTo of any version that is desired or serves, each with the most
// trusted tenancy among its users.
func (s *Snapshot) IssuedSecrets() map[apis.SecretName]apis.Tenancy {
	secrets := map[apis.SecretName]apis.Tenancy{}
	add := func(e *apis.Endpoint) {
		if name := e.IssueTo(); name != nil {
			if known, found := secrets[*name]; !found || e.Tenancy < known {
				secrets[*name] = e.Tenancy
			}
		}
	}
	for _, link := range s.links {
		add(&link.Spec.Endpoint)
	}
	// An offer has no link until it is bound, and the server that its teams will share must be able to start before.
	for i := range s.States {
		if desired := s.States[i].Desired; desired.Invalid == nil && desired.Spec.IsOffer() {
			if bound := desired.Spec.Bind("", &apis.BindingSpec{}); bound.Tenancy == apis.TeamParams {
				add(&bound.Endpoint)
			}
		}
	}
	return secrets
}
