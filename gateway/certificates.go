package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/admitgate/admitgate/internal/tlsfiles"
)

// CertificateOptions say where the serving certificate and its CA come from.
type CertificateOptions struct {
	Dir               string
	Secret            string
	Validity          time.Duration
	Overlap           time.Duration
	CABundleConfigMap string
	ClientCAFile      string
	ClientNames       []string
}

// certificates is the part of the server that the apiserver trusts.
type certificates struct {
	// caBundle returns the PEM that the webhook configurations must hold now.
	caBundle func() ([]byte, error)
	// certificateReady returns nil once there is a certificate to serve.
	certificateReady func() error
}

// setUpCertificates returns the TLS configuration of the webhook server.
func (s *server) setUpCertificates() (*tls.Config, error) {
	dir := s.Certificates.Dir
	if dir == "" {
		return nil, errors.New("--cert-dir is required")
	}
	pair, err := tlsfiles.LoadKeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"), s.log)
	if err != nil {
		return nil, fmt.Errorf("--cert-dir: %w", err)
	}
	s.caBundle = func() ([]byte, error) { return os.ReadFile(filepath.Join(dir, "ca.crt")) }
	s.certificateReady = func() error { return nil }
	return tlsfiles.ServerConfig(pair.Current, nil, nil), nil
}
