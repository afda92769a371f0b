package gateway

import (
	"errors"
	"log/slog"

	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway/internal/backend"
	"github.com/admitgate/admitgate/gateway/internal/config"
)

// DialOptions say how the gateway identifies itself to backends.
type DialOptions struct {
	CertDir string
}

// dialFunc returns a Backend's client without waiting for the backend.
type dialFunc = func(*config.AdmissionBackend) (backend.Client, error)

// newDialer returns the way to backends. Without a cluster, kube is nil.
func newDialer(_ DialOptions, _ *rest.Config, _ string, _ *slog.Logger) (dialFunc, error) {
	return func(c *config.AdmissionBackend) (backend.Client, error) {
		if c.Spec.GRPC == nil {
			return nil, errors.ErrUnsupported
		}
		return backend.DialGRPC(&c.Spec, nil)
	}, nil
}
