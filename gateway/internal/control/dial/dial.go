// Package dial connects to a backend's endpoint, with the trust that it names.
package dial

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

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/certs"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/tlsfiles"
)

// Options say how the gateway identifies itself to backends.
type Options struct {
	CertDir string
}

// Dialer is the way to backends.
type Dialer struct {
	pair      *tlsfiles.KeyPair     // nil without --backend-cert-dir
	roots     *tlsfiles.Authorities // nil without its ca.crt
	client    *kube.Client          // nil without a cluster
	namespace string
	log       *slog.Logger
}

// New returns a dialer. Without a cluster, client is nil.
func New(options Options, client *kube.Client, namespace string, log *slog.Logger) (*Dialer, error) {
	d := &Dialer{client: client, namespace: namespace, log: log}
	if options.CertDir == "" {
		return d, nil
	}
	var err error
	if d.pair, err = certs.LoadPair(options.CertDir, log); err != nil {
		return nil, fmt.Errorf("--backend-cert-dir: %w", err)
	}
	if d.roots, err = tlsfiles.LoadAuthorities(filepath.Join(options.CertDir, certs.CAKey), log); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("--backend-cert-dir: %w", err)
	}
	return d, nil
}

// Leaf returns the certificate that backends are shown, or nil.
func (d *Dialer) Leaf() *x509.Certificate {
	if d.pair == nil {
		return nil
	}
	return d.pair.Current().Leaf
}

// Dial returns a connection without waiting for the backend.
func (d *Dialer) Dial(endpoint *apis.Endpoint) (backend.Connection, error) {
	if w := endpoint.Webhook; w != nil {
		peer := &apis.TLS{Trust: w.Trust, ServerName: w.Target().Hostname()}
		return d.secure(peer, nil, func(t *tls.Config) (backend.Connection, error) { return backend.DialWebhook(w, t), nil })
	}
	g := endpoint.GRPC
	if g.Plaintext {
		return backend.DialGRPC(g.Address, nil)
	}
	peer := *cmp.Or(g.TLS, &apis.TLS{})
	if peer.ServerName == "" {
		peer.ServerName, _, _ = net.SplitHostPort(g.Address)
	}
	return d.secure(&peer, d.roots, func(t *tls.Config) (backend.Connection, error) { return backend.DialGRPC(g.Address, t) })
}

// secure calls dial with a configuration that accepts only peer. If that names
// no CAs they are defaults, or with none the system's.
func (d *Dialer) secure(peer *apis.TLS, defaults *tlsfiles.Authorities, dial func(*tls.Config) (backend.Connection, error)) (backend.Connection, error) {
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

	if d.client == nil {
		return nil, errors.New("caBundleFrom needs a cluster: without one, use caBundle")
	}
	remote := &certs.Remote{Log: d.log.With("server", peer.ServerName), Read: func(ctx context.Context) ([]byte, error) {
		return certs.ReadKey(ctx, d.client.Core, from.Kind, cmp.Or(from.Namespace, d.namespace), from.Name, cmp.Or(from.Key, certs.CAKey))
	}}
	connection, err := dial(tlsfiles.ClientConfig(d.pair, peer.ServerName, func(state tls.ConnectionState) error {
		return remote.Verify(func(roots *x509.CertPool) error { return check(state, roots) })
	}))
	if err != nil {
		return nil, err
	}
	return &following{Connection: connection, remote: remote}, nil
}

// following keeps a connection's CA bundle fresh, at the pace at which it is checked.
type following struct {
	backend.Connection
	remote *certs.Remote
}

func (f *following) Check(ctx context.Context) error {
	// A slow apiserver must not make the backend look slow.
	quick, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := f.remote.Refresh(quick); err != nil {
		return err
	}
	return f.Connection.Check(ctx)
}
