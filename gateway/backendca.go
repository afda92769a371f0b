package gateway

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/backendca"
)

// newBackendCA returns the CA for backends, or nil without --backend-ca-secret.
func (s *server) newBackendCA(bundled []*apis.GRPC) (*backendca.CA, error) {
	options := backendca.Options{
		Namespace: s.Cluster.Namespace, CASecret: s.BackendCASecret, ClientSecret: s.Dial.ClientSecret,
		ServingSecret: s.Certificates.SecretName(s.Cluster.RegistrationName), ClientName: s.Cluster.ServiceHost(),
		Validity: s.Certificates.Validity, Overlap: s.Certificates.Overlap, Log: s.log,
	}
	for _, server := range bundled {
		if secret := (&apis.Endpoint{GRPC: server}).IssueTo(); secret != nil {
			options.Bundled = append(options.Bundled, *secret)
		}
	}
	switch {
	case s.BackendCASecret == "" && len(options.Bundled) > 0:
		return nil, errors.New("--bundled-backend with issueTo needs --backend-ca-secret")
	case s.BackendCASecret == "":
		return nil, nil
	case s.client == nil:
		return nil, errors.New("--backend-ca-secret needs a cluster (--kubeconfig)")
	}
	return backendca.New(options, s.client.Core)
}

// rotationBlocked returns the gauge of a blocked rotation. It stays 0 if the CA is nil.
func rotationBlocked(ca *backendca.CA) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "admitgate_backend_ca_rotation_blocked",
		Help: "Is 1 on the leader while a Secret that it cannot read or write keeps the backends' CA from rotating.",
	}, func() float64 {
		if ca != nil && ca.RotationBlocked() {
			return 1
		}
		return 0
	})
}
