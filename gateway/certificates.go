package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	registrationv1client "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/admitgate/admitgate/gateway/internal/control/certs"
	"github.com/admitgate/admitgate/internal/tlsfiles"
)

// CertificateOptions say where the serving certificate and its CA come from, and who may call.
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

func (o *CertificateOptions) validate(hasCluster bool) error {
	configMap, key, hasKey := strings.Cut(o.CABundleConfigMap, "/")
	switch {
	case o.Dir == "" && !hasCluster:
		return errors.New("--cert-dir is required without a cluster")
	case o.Dir != "" && o.Secret != "":
		return errors.New("give --cert-dir or --cert-secret, not both")
	case o.Secret != "" && len(validation.IsDNS1123Subdomain(o.Secret)) > 0:
		return fmt.Errorf("--cert-secret: %q is not the name of a Secret", o.Secret)
	case o.CABundleConfigMap != "" && (o.Dir == "" || !hasCluster):
		return errors.New("--ca-bundle-configmap needs --cert-dir and a cluster")
	case o.CABundleConfigMap != "" && (len(validation.IsDNS1123Subdomain(configMap)) > 0 || hasKey && len(validation.IsConfigMapKey(key)) > 0):
		return fmt.Errorf("--ca-bundle-configmap must be NAME or NAME/KEY, not %q", o.CABundleConfigMap)
	case o.Overlap < time.Second:
		return errors.New("--cert-overlap must be at least 1s")
	// A rotation has the last third of the lifetime, and takes two overlaps.
	case o.Dir == "" && o.Validity/10 < o.Overlap:
		return errors.New("--cert-validity must be at least ten times --cert-overlap")
	case len(o.ClientNames) > 0 && o.ClientCAFile == "":
		return errors.New("--client-name needs --client-ca-file")
	case slices.Contains(o.ClientNames, ""):
		return errors.New("--client-name must not be empty")
	}
	return nil
}

// setUpCertificates returns the TLS configuration of the webhook server.
func (s *server) setUpCertificates() (*tls.Config, error) {
	if err := s.Certificates.validate(s.kube != nil); err != nil {
		return nil, err
	}
	keeper := &certs.Keeper{Overlap: s.Certificates.Overlap, Log: s.log}
	if s.Cluster.Register && s.kube != nil {
		client, err := registrationv1client.NewForConfig(s.kube)
		if err != nil {
			return nil, err
		}
		keeper.Registered, keeper.Host = certs.RegisteredAs(client, s.Cluster.RegistrationName), s.certifiedHosts()[0]
	}
	source := s.useCertificateFiles
	if s.Certificates.Dir == "" {
		source = s.manageCertificates
	}
	if err := source(keeper); err != nil {
		return nil, err
	}
	keeper.Step(context.Background())
	s.background(keeper.Run)
	s.caBundle, s.certificateReady = keeper.Bundle, keeper.Ready
	if err := s.reportExpiry(keeper); err != nil {
		return nil, err
	}
	return s.webhookTLS(keeper)
}

// certifiedHosts returns the gateway's names, the registered one first.
func (s *server) certifiedHosts() []string {
	service := cmp.Or(s.Cluster.ServiceName, s.Cluster.RegistrationName) + "." + s.Cluster.Namespace + ".svc"
	hosts := []string{service, service + ".cluster.local"}
	if target, err := url.Parse(s.Cluster.RegisterURL); err == nil && target.Hostname() != "" {
		return append([]string{target.Hostname()}, hosts...)
	}
	return hosts
}

func (s *server) useCertificateFiles(keeper *certs.Keeper) error {
	dir := s.Certificates.Dir
	pair, err := loadPair("--cert-dir", dir, s.log)
	if err != nil {
		return err
	}
	keeper.Pair = func() (*tls.Certificate, error) { return pair.Current(), nil }
	if s.Certificates.CABundleConfigMap == "" {
		keeper.CAs = func() ([]byte, error) { return os.ReadFile(filepath.Join(dir, certs.CAKey)) }
		return nil
	}

	core, err := corev1client.NewForConfig(s.kube)
	if err != nil {
		return err
	}
	name, key, _ := strings.Cut(s.Certificates.CABundleConfigMap, "/")
	keys := []string{"service-ca.crt", certs.CAKey}
	if key != "" {
		keys = []string{key}
	}
	cached, watch := certs.Watch(core, &corev1.ConfigMap{}, "configmaps", s.Cluster.Namespace, name)
	s.background(watch)
	keeper.CAs = func() ([]byte, error) {
		configMap, err := cached()
		if err != nil {
			return nil, err
		}
		return certs.FromConfigMap(configMap, keys...)
	}
	return nil
}

func (s *server) manageCertificates(keeper *certs.Keeper) error {
	core, err := corev1client.NewForConfig(s.kube)
	if err != nil {
		return err
	}
	name := cmp.Or(s.Certificates.Secret, s.Cluster.RegistrationName+"-tls")
	cached, watch := certs.Watch(core, &corev1.Secret{}, "secrets", s.Cluster.Namespace, name)
	s.background(watch)
	keeper.Pair = func() (*tls.Certificate, error) {
		secret, err := cached()
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(secret.Data[certs.CertKey], secret.Data[certs.KeyKey])
		if err != nil {
			return nil, fmt.Errorf("the Secret %s: %w", name, err)
		}
		return &pair, nil
	}
	keeper.CAs = func() ([]byte, error) {
		secret, err := cached()
		if err != nil {
			return nil, err
		}
		return secret.Data[certs.CAKey], nil
	}
	issuer := &certs.Issuer{
		Secrets: core.Secrets(s.Cluster.Namespace), Name: name, Cached: cached, Hosts: s.certifiedHosts(),
		Registered: keeper.Registered, Validity: s.Certificates.Validity, Overlap: s.Certificates.Overlap, Log: s.log,
	}
	s.leaderTasks = append(s.leaderTasks, issuer.Run)
	return nil
}

func (s *server) webhookTLS(keeper *certs.Keeper) (*tls.Config, error) {
	if s.Certificates.ClientCAFile == "" {
		return tlsfiles.ServerConfig(keeper.Certificate, nil, nil), nil
	}
	cas, err := tlsfiles.LoadAuthorities(s.Certificates.ClientCAFile, s.log)
	if err != nil {
		return nil, fmt.Errorf("--client-ca-file: %w", err)
	}
	config := tlsfiles.ServerConfig(keeper.Certificate, cas, s.Certificates.ClientNames)
	byOtherName := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		// Kubernetes names its clients by the common name alone.
		if peers := state.PeerCertificates; len(peers) > 0 && slices.Contains(s.Certificates.ClientNames, peers[0].Subject.CommonName) {
			return tlsfiles.VerifyPeer(state, cas.Current(), x509.ExtKeyUsageClientAuth, nil)
		}
		return byOtherName(state)
	}
	return config, nil
}

func (s *server) reportExpiry(keeper *certs.Keeper) error {
	expiry := certs.Expiry{"ca": keeper.Root, "serving": func() *x509.Certificate { return cmp.Or(keeper.Certificate(), &tls.Certificate{}).Leaf }}
	if s.Dial.CertDir != "" {
		// The dialer reports the faults of these files.
		pair, err := loadPair("--backend-cert-dir", s.Dial.CertDir, slog.New(slog.DiscardHandler))
		if err != nil {
			return err
		}
		expiry["backend-client"] = func() *x509.Certificate { return pair.Current().Leaf }
	}
	return s.registry.Register(expiry)
}

func loadPair(flag, dir string, log *slog.Logger) (*tlsfiles.KeyPair, error) {
	pair, err := tlsfiles.LoadKeyPair(filepath.Join(dir, certs.CertKey), filepath.Join(dir, certs.KeyKey), log)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return pair, nil
}
