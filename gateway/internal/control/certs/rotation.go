package certs

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"time"
)

// Rotation is the data of a Secret that holds a key pair and the CAs to trust. The pair is replaced in three steps:
// Trust, Switch and Drop. When a step is safe is for the caller to decide.
type Rotation map[string][]byte

// Issue puts a pair in use at once, and trusts its CA beside the others. It is for when no pair works.
func (r Rotation) Issue(pair *tls.Certificate, ca *x509.Certificate, others Bundle) (err error) {
	r.dropNext()
	r[CAKey] = slices.Concat(others, Bundle{ca}).PEM()
	r[CertKey], r[KeyKey], err = EncodePair(pair)
	return err
}

// Trust stores a pair as the next one, and trusts its CA beside the others.
func (r Rotation) Trust(pair *tls.Certificate, ca *x509.Certificate, others Bundle) (err error) {
	r[CAKey] = slices.Concat(others, Bundle{ca}).PEM()
	r[NextCertKey], r[NextKeyKey], err = EncodePair(pair)
	return err
}

// Switch puts the next pair in use.
func (r Rotation) Switch() {
	r[CertKey], r[KeyKey] = r[NextCertKey], r[NextKeyKey]
	r.dropNext()
}

// Drop stops trusting all CAs but one.
func (r Rotation) Drop(kept *x509.Certificate) {
	r[CAKey] = Bundle{kept}.PEM()
}

func (r Rotation) dropNext() {
	delete(r, NextCertKey)
	delete(r, NextKeyKey)
}

// IsDue reports whether a certificate from Sign is in the last third of its lifetime, in which it is rotated.
func IsDue(certificate *x509.Certificate) bool {
	return time.Until(certificate.NotAfter) < Lifetime(certificate)/3
}
