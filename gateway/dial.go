package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"path/filepath"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/certs"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/tlsfiles"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// DialOptions say how the gateway identifies itself to backends.
type DialOptions struct {
	CertDir string
}

// dialFunc returns a Backend's client without waiting for the backend.
type dialFunc = func(*apis.AdmissionBackend) (backend.Client, error)

type dialer struct {
	pair      *tlsfiles.KeyPair            // nil without --backend-cert-dir
	roots     *tlsfiles.Authorities        // nil without its ca.crt
	core      corev1client.CoreV1Interface // nil without a cluster
	namespace string
	log       *slog.Logger
}

// newDialer returns the way to backends. Without a cluster, kube is nil.
func newDialer(options DialOptions, kube *rest.Config, namespace string, log *slog.Logger) (_ dialFunc, err error) {
	d := &dialer{namespace: namespace, log: log}
	if dir := options.CertDir; dir != "" {
		if d.pair, err = loadPair("--backend-cert-dir", dir, log); err != nil {
			return nil, err
		}
		if d.roots, err = tlsfiles.LoadAuthorities(filepath.Join(dir, certs.CAKey), log); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("--backend-cert-dir: %w", err)
		}
	}
	if kube != nil {
		if d.core, err = corev1client.NewForConfig(kube); err != nil {
			return nil, err
		}
	}
	return d.dial, nil
}

func (d *dialer) dial(c *apis.AdmissionBackend) (backend.Client, error) {
	spec := &c.Spec
	if w := spec.Webhook; w != nil {
		peer := &apis.TLS{Trust: w.Trust, ServerName: w.Target().Hostname()}
		return d.secure(c.Name, peer, nil, func(t *tls.Config) (backend.Client, error) { return backend.DialWebhook(spec, t), nil })
	}
	dialGRPC := func(t *tls.Config) (backend.Client, error) {
		client, err := backend.DialGRPC(spec, t)
		if err != nil {
			return nil, err
		}
		return backend.Diagnosed(client, spec.GRPC.Address, t), nil
	}
	if spec.GRPC.Plaintext {
		return dialGRPC(nil)
	}
	peer := *cmp.Or(spec.GRPC.TLS, &apis.TLS{})
	if peer.ServerName == "" {
		peer.ServerName, _, _ = net.SplitHostPort(spec.GRPC.Address)
	}
	return d.secure(c.Name, &peer, d.roots, dialGRPC)
}

// secure calls dial with a configuration that accepts only peer. If that names
// no CAs they are defaults, or with none the system's.
func (d *dialer) secure(name string, peer *apis.TLS, defaults *tlsfiles.Authorities, dial func(*tls.Config) (backend.Client, error)) (backend.Client, error) {
	check := func(state tls.ConnectionState, roots *x509.CertPool) error {
		return tlsfiles.VerifyPeer(state, roots, x509.ExtKeyUsageServerAuth, []string{cmp.Or(peer.SPIFFEID, peer.ServerName)})
	}
	from := peer.CABundleFrom
	if from == nil {
		roots := func() *x509.CertPool { return nil }
		if len(peer.CABundle) > 0 {
			cas, _ := tlsfiles.ParseCertificates(peer.CABundle) // The Backend is valid, and no CAs would trust nobody.
			roots = certs.Bundle(cas).Pool
		} else if defaults != nil {
			roots = defaults.Current
		}
		return dial(tlsfiles.ClientConfig(d.pair, peer.ServerName, func(state tls.ConnectionState) error { return check(state, roots()) }))
	}

	if d.core == nil {
		return nil, errors.New("caBundleFrom needs a cluster: without one, use caBundle")
	}
	remote := &certs.Remote{Log: d.log.With("backend", name), Read: func(ctx context.Context) ([]byte, error) {
		return certs.ReadKey(ctx, d.core, from.Kind, cmp.Or(from.Namespace, d.namespace), from.Name, cmp.Or(from.Key, certs.CAKey))
	}}
	client, err := dial(tlsfiles.ClientConfig(d.pair, peer.ServerName, func(state tls.ConnectionState) error {
		return remote.Verify(func(roots *x509.CertPool) error { return check(state, roots) })
	}))
	if err != nil {
		return nil, err
	}
	return &following{Client: client, remote: remote}, nil
}

// following keeps a client's CA bundle fresh, at the pace at which the fleet asks for its description.
type following struct {
	backend.Client
	remote *certs.Remote
}

func (f *following) Describe(ctx context.Context) (*backendv1.DescribeResponse, error) {
	// A slow apiserver must not make the backend look slow.
	quick, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := f.remote.Refresh(quick); err != nil {
		return nil, err
	}
	return f.Client.Describe(ctx)
}
