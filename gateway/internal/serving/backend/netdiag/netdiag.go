// Package netdiag tries a connection to a backend's server, and says in plain words why one has failed.
package netdiag

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/admitgate/admitgate/gateway/internal/apis"
)

// ErrUnresolved marks the explanation for a server whose name has no address.
var ErrUnresolved = errors.New("does not resolve")

// Connect opens a connection to a TCP address or a Unix socket, with TLS unless tlsConfig is nil.
func Connect(ctx context.Context, address string, tlsConfig *tls.Config) (net.Conn, error) {
	network := "tcp"
	if path := apis.SocketPath(address); path != "" {
		network = "unix"
		address = path
	}
	if tlsConfig == nil {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return (&tls.Dialer{Config: tlsConfig}).DialContext(ctx, network, address)
}

// Explain puts a failed connection into one sentence. It is the same each time
// for the same fault, and holds nothing that the peer said after the handshake.
func Explain(address string, err error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted: %w", address, untrusted.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return fmt.Errorf("%s does not speak TLS", address)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("the name %s %w", lookup.Name, ErrUnresolved)
	}
	operation, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ENOENT):
		return fmt.Errorf("nothing listens at %s", address)
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%s does not answer", address)
	case operation != nil && operation.Op == "remote error":
		return fmt.Errorf("%s refuses the gateway's handshake or its client certificate (--backend-cert-dir): %w",
			address, operation.Err)
	case operation != nil && operation.Op == "dial":
		return fmt.Errorf("%s cannot be reached: %w", address, operation.Err)
	case operation != nil, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s closes the connection without an answer", address)
	}
	return fmt.Errorf("%s does not answer in the protocol that the Backend names", address)
}
