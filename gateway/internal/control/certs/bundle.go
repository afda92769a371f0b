// Package certs keeps the gateway's serving certificate and the CAs that vouch
// for it, and for its backends, in step, so that replacing either costs no call.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"slices"
)

// Bundle is a list of CA certificates.
type Bundle []*x509.Certificate

// PEM returns the bundle as a webhook configuration holds it.
func (b Bundle) PEM() []byte {
	var out []byte
	for _, ca := range b {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Raw})...)
	}
	return out
}

// Pool returns the bundle as roots. An empty bundle trusts nobody.
func (b Bundle) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, ca := range b {
		pool.AddCert(ca)
	}
	return pool
}

func (b Bundle) holds(ca *x509.Certificate) bool {
	return slices.ContainsFunc(b, ca.Equal)
}

// root returns the CA by which a client would now accept pair, for host unless that is empty, or nil.
func (b Bundle) root(pair *tls.Certificate, host string) *x509.Certificate {
	if pair == nil {
		return nil
	}
	options := x509.VerifyOptions{Roots: b.Pool(), Intermediates: x509.NewCertPool(), DNSName: host}
	for _, der := range pair.Certificate[1:] {
		if intermediate, err := x509.ParseCertificate(der); err == nil {
			options.Intermediates.AddCert(intermediate)
		}
	}
	chains, err := pair.Leaf.Verify(options)
	if err != nil {
		return nil
	}
	return chains[0][len(chains[0])-1]
}
