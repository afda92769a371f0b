package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/admitgate/admitgate/internal/tlsfiles"
)

// The layout of the Secret, whose type is kubernetes.io/tls and whose values are PEM. Every later release must read it,
// and must keep the meaning of the first three keys: the certificate to serve, its key, and the CAs to register.
//
// The next pair is there only between the steps Trust and Switch. The annotations hold the format, the time of the last
// step in RFC 3339, and a request for a rotation, with any value. The gateway serves from a Secret with another format
// or with none, but never writes it.
const (
	CertKey = "tls.crt"
	KeyKey  = "tls.key"
	CAKey   = "ca.crt"

	NextCertKey = "next.crt"
	NextKeyKey  = "next.key"

	format            = "1"
	FormatAnnotation  = "admitgate.io/format"
	changedAnnotation = "admitgate.io/changed"
	RotateAnnotation  = "admitgate.io/rotate"
)

// Issuer makes and replaces the self-managed certificate. It is for the leader to run.
type Issuer struct {
	Secrets corev1client.SecretInterface
	Name    string
	// Cached returns the Secret as last seen.
	Cached func() (*corev1.Secret, error)
	// Hosts are the DNS names and IP addresses to certify.
	Hosts []string
	// Registered is nil if the gateway does not register.
	Registered        Registered
	Validity, Overlap time.Duration
	Log               *slog.Logger
}

// Run keeps the Secret good until ctx ends.
func (i *Issuer) Run(ctx context.Context) {
	var problems ProblemLog
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		problems.Report(i.Log, "cannot keep the certificate Secret up to date", i.step(ctx))
	}, stepEvery)
}

// step makes one write at most. That fails if the cache is stale, so two writers cannot make two CAs.
func (i *Issuer) step(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	secret, err := i.Cached()
	missing := apierrors.IsNotFound(err)
	switch {
	case missing:
		secret = &corev1.Secret{Type: corev1.SecretTypeTLS, ObjectMeta: metav1.ObjectMeta{
			Name: i.Name, Labels: map[string]string{"app.kubernetes.io/managed-by": "admitgate"},
		}}
	case err != nil:
		return err
	case secret.Annotations[FormatAnnotation] != format:
		return fmt.Errorf("the Secret %s is left alone, since its annotation %s is not %q", i.Name, FormatAnnotation,
			format)
	}
	secret = secret.DeepCopy()
	step, err := i.advance(ctx, secret)
	if step == "" || err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, FormatAnnotation, format)
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, changedAnnotation, time.Now().UTC().Format(time.RFC3339Nano))
	if missing {
		_, err = i.Secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = i.Secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err == nil {
		i.Log.Info("certificate Secret written", "secret", i.Name, "step", step)
	}
	return err
}

// advance takes the next step of a rotation in secret, if one is due, and names it.
func (i *Issuer) advance(ctx context.Context, secret *corev1.Secret) (step string, err error) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	data := Rotation(secret.Data)
	cas, _ := tlsfiles.ParseCertificates(data[CAKey])
	current, root := i.usable(cas, data[CertKey], data[KeyKey])
	next, _ := i.usable(cas, data[NextCertKey], data[NextKeyKey])
	changed, _ := time.Parse(time.RFC3339, secret.Annotations[changedAnnotation])
	_, asked := secret.Annotations[RotateAnnotation]

	switch {
	case current == nil && next == nil:
		pair, ca, err := i.newPair()
		if err != nil {
			return "", err
		}
		return "issue", data.Issue(pair, ca, cas)
	case current != nil && time.Since(changed) < i.Overlap && (next != nil || len(cas) > 1):
		return "", nil
	case next != nil:
		if current != nil && i.Registered != nil {
			trusted, found, err := i.Registered(ctx)
			if err != nil {
				return "", err
			}
			if found && trusted.root(next, "") == nil {
				return "", errors.New("the rotation waits for the new CA to be registered")
			}
		}
		data.Switch()
		return "switch", nil
	case len(cas) > 1:
		data.Drop(root)
		return "drop", nil
	case asked, IsDue(current.Leaf):
		delete(secret.Annotations, RotateAnnotation)
		pair, ca, err := i.newPair()
		if err != nil {
			return "", err
		}
		return "trust", data.Trust(pair, ca, cas)
	}
	return "", nil
}

// usable returns a pair and its CA if it is good now, for every host.
func (i *Issuer) usable(cas Bundle, cert, key []byte) (*tls.Certificate, *x509.Certificate) {
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil || slices.ContainsFunc(i.Hosts, func(host string) bool {
		return pair.Leaf.VerifyHostname(host) != nil
	}) {
		return nil, nil
	}
	if root := cas.root(&pair, ""); root != nil {
		return &pair, root
	}
	return nil, nil
}

// newPair returns a serving certificate, and the new CA that has signed it. The CA's key is thrown away, so nobody can
// have it sign another.
func (i *Issuer) newPair() (*tls.Certificate, *x509.Certificate, error) {
	ca, err := NewCA("admitgate CA", i.Validity)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "admitgate"}, NotAfter: ca.Leaf.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range i.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	pair, err := Sign(template, ca)
	return pair, ca.Leaf, err
}
