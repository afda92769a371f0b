package backendca

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/certs"
	"github.com/admitgate/admitgate/internal/tlsfiles"
)

// ServerIdentity returns the only name in the certificate of a backend's Secret.
func ServerIdentity(secret apis.SecretName) string {
	return serverURI(secret).String()
}

func serverURI(secret apis.SecretName) *url.URL {
	return &url.URL{
		Scheme: "spiffe", Host: "admitgate", Path: fmt.Sprintf("/ns/%s/secret/%s", secret.Namespace, secret.Name),
	}
}

// identity is what a certificate says of its holder.
type identity struct {
	usage    x509.ExtKeyUsage
	dnsNames []string
	uris     []*url.URL
}

func clientIdentity(name string) identity {
	return identity{usage: x509.ExtKeyUsageClientAuth, dnsNames: []string{name}}
}

func serverIdentity(secret apis.SecretName) identity {
	return identity{usage: x509.ExtKeyUsageServerAuth, uris: []*url.URL{serverURI(secret)}}
}

func (id identity) isIn(leaf *x509.Certificate) bool {
	return slices.Equal(leaf.ExtKeyUsage, []x509.ExtKeyUsage{id.usage}) && slices.Equal(leaf.DNSNames, id.dnsNames) &&
		slices.EqualFunc(leaf.URIs, id.uris, func(a, b *url.URL) bool { return a.String() == b.String() })
}

// authority is the content of the CA's Secret. It never changes.
type authority struct {
	// trusted are the CAs that both sides must accept.
	trusted certs.Bundle
	// signer issues the certificates, and next will after the switch. Each is nil if it is missing, damaged or expired.
	signer, next *tls.Certificate
	// filled has NAMESPACE/NAME of the Secrets in an issueTo that a rotation waits for, in order.
	filled []string
}

func openAuthority(data map[string][]byte) *authority {
	a := &authority{filled: strings.Fields(string(data[filledKey]))}
	a.trusted, _ = tlsfiles.ParseCertificates(data[certs.CAKey])
	open := func(certKey, keyKey string) *tls.Certificate {
		pair, err := tls.X509KeyPair(data[certKey], data[keyKey])
		if err != nil || !slices.ContainsFunc(a.trusted, pair.Leaf.Equal) || hasExpired(pair.Leaf) {
			return nil
		}
		return &pair
	}
	a.signer = open(certs.CertKey, certs.KeyKey)
	a.next = open(certs.NextCertKey, certs.NextKeyKey)
	return a
}

// authorityCache keeps the last authority that was opened, since the issuer's loops need it several times a second.
type authorityCache struct {
	mu   sync.Mutex
	data map[string][]byte
	last *authority
}

// open returns what openAuthority does. It parses the keys again only if the data has changed or a CA has expired.
func (c *authorityCache) open(data map[string][]byte) *authority {
	c.mu.Lock()
	defer c.mu.Unlock()
	expired := func(ca *tls.Certificate) bool { return ca != nil && hasExpired(ca.Leaf) }
	if c.last == nil || !maps.EqualFunc(c.data, data, bytes.Equal) || expired(c.last.signer) || expired(c.last.next) {
		c.data, c.last = maps.Clone(data), openAuthority(data)
	}
	return c.last
}

func hasExpired(certificate *x509.Certificate) bool {
	return time.Now().After(certificate.NotAfter)
}

// issuing returns the CA that signs a new certificate, or nil. That is the next one if the signer is lost.
func (a *authority) issuing() *tls.Certificate {
	return cmp.Or(a.signer, a.next)
}

// inUse returns the CAs whose certificates may stay in the Secrets: the signer, or if that is lost, all trusted CAs
// that have not expired.
func (a *authority) inUse() certs.Bundle {
	if a.signer != nil {
		return certs.Bundle{a.signer.Leaf}
	}
	return slices.DeleteFunc(slices.Clone(a.trusted), hasExpired)
}

// version differs between two authorities if their Secrets must.
func (a *authority) version() string {
	return string(a.inUse().PEM()) + "/" + string(a.trusted.PEM())
}

// fill gives a Secret's data the trusted CAs, and a new certificate unless it has one from a CA in use.
func (a *authority) fill(data map[string][]byte, id identity) (changed bool, err error) {
	trusted := a.trusted.PEM()
	changed = !bytes.Equal(data[certs.CAKey], trusted)
	data[certs.CAKey] = trusted
	stored, err := tls.X509KeyPair(data[certs.CertKey], data[certs.KeyKey])
	hasSigned := func(ca *x509.Certificate) bool { return stored.Leaf.CheckSignatureFrom(ca) == nil }
	if err == nil && id.isIn(stored.Leaf) && slices.ContainsFunc(a.inUse(), hasSigned) {
		return changed, nil
	}
	// It expires with the CA, so the rotation is the only renewal.
	pair, err := certs.Sign(&x509.Certificate{
		Subject: pkix.Name{Organization: []string{"admitgate"}}, NotAfter: a.issuing().Leaf.NotAfter,
		DNSNames: id.dnsNames, URIs: id.uris, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{id.usage},
	}, a.issuing())
	if err != nil {
		return false, err
	}
	data[certs.CertKey], data[certs.KeyKey], err = certs.EncodePair(pair)
	return true, err
}
