package backendca

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/certs"
)

// The formats of the three kinds of Secret. Every later release must read them.
//
// Each has the keys of package certs, in PEM: its holder's certificate and ECDSA P-256 key, and the trusted CAs. In the
// CA's Secret that pair is the CA that signs. Between the steps trust and switch it also has the next CA, and it lacks
// the first pair then if that was lost. Its filledKey may be missing, and has one NAMESPACE/NAME a line.
const (
	caFormat      = "backend-ca/1"
	clientFormat  = "backend-client/1"
	backendFormat = "backend/1"

	// issuedByAnnotation is NAMESPACE/NAME of the CA's Secret. It keeps two installations from filling one Secret.
	issuedByAnnotation = apis.Group + "/issued-by"

	// filledKey, in the CA's Secret, lists the Secrets of Backends that hold a certificate. A new leader that may not
	// read a Secret could not otherwise tell whether a server depends on it.
	filledKey = "filled"
)

func newSecret(name apis.SecretName) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: name.Namespace, Name: name.Name,
		Labels: map[string]string{"app.kubernetes.io/managed-by": "admitgate"},
	}}
}

// claim returns a copy of a Secret that is marked as this CA's. It refuses one that holds anything else.
func claim(secret *corev1.Secret, format string, ca apis.SecretName) (*corev1.Secret, error) {
	if holdsData(secret) {
		stored, issuedBy := secret.Annotations[certs.FormatAnnotation], secret.Annotations[issuedByAnnotation]
		switch {
		case issuedBy == "":
			return nil, errors.New("it holds data that the gateway did not write")
		case issuedBy != ca.String():
			return nil, fmt.Errorf("it belongs to the CA of another installation, %.320q", issuedBy)
		case stored != format:
			return nil, fmt.Errorf("its annotation %s is not %q", certs.FormatAnnotation, format)
		}
	}
	secret = secret.DeepCopy()
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, certs.FormatAnnotation, format)
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, issuedByAnnotation, ca.String())
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	return secret, nil
}

func holdsData(secret *corev1.Secret) bool {
	for _, value := range secret.Data {
		if len(value) > 0 {
			return true
		}
	}
	return false
}

// write creates a Secret or updates it. It fails if the Secret has changed since it was read.
func write(ctx context.Context, core corev1client.SecretsGetter, secret *corev1.Secret) (err error) {
	if secret.ResourceVersion == "" {
		_, err = core.Secrets(secret.Namespace).Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = core.Secrets(secret.Namespace).Update(ctx, secret, metav1.UpdateOptions{})
	}
	return err
}
