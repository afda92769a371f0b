package backendca

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/control/certs"
	"github.com/admitgate/admitgate/internal/tlsfiles"
)

// errArriving says that a Secret was written less than an overlap ago, so its holder may not have it yet.
var errArriving = errors.New("a Secret is on its way to its holder")

// progress is how far the last step of a rotation has come.
type progress struct {
	// justTaken is set for the first overlap in which this leader knows of the step.
	justTaken bool
	// arriving is set while a Secret that can be written has been current for less than an overlap.
	arriving bool
	// unwritable says which filled Secrets cannot be written. Their holders may still have the step before.
	unwritable error
}

// wait returns why the next step would cut off a holder, or nil. An urgent step waits for one overlap alone.
func (p progress) wait(urgent bool) error {
	switch {
	case p.unwritable != nil && !urgent:
		return p.unwritable
	case p.justTaken, p.arriving && !urgent:
		return errArriving
	}
	return nil
}

// rotate takes the next step in the CA's Secret, if one is due, and names it. The steps are:
//
//   - trust: a new CA is trusted beside the signer.
//   - switch: it becomes the signer, and so every certificate is replaced.
//   - drop: it alone is trusted.
//
// Each holder works with all that are one step ahead or behind, so a step waits until the last has reached them all.
func (i *issuer) rotate(ctx context.Context, secret *corev1.Secret, p progress) (step string, err error) {
	data := certs.Rotation(secret.Data)
	a := i.authorities.open(data)
	_, asked := secret.Annotations[certs.RotateAnnotation]
	switch {
	case a.issuing() == nil:
		return i.replaceLostCA(ctx, data)
	case a.next != nil:
		// Shortly before the old CA expires, it is better to cut off some backends than all.
		if inUse := a.inUse(); len(inUse) > 0 && !inUse[0].Equal(a.next.Leaf) {
			old := inUse[0]
			if err := p.wait(time.Until(old.NotAfter) < max(certs.Lifetime(old)/100, 3*i.Overlap)); err != nil {
				return "", err
			}
		}
		data.Switch()
		return "switch", nil
	case len(a.trusted) > 1:
		// A Secret that stays unwritable must not keep the following rotation from starting.
		if err := p.wait(certs.IsDue(a.signer.Leaf)); err != nil {
			return "", err
		}
		data.Drop(a.signer.Leaf)
		return "drop", nil
	case asked, certs.IsDue(a.signer.Leaf):
		delete(secret.Annotations, certs.RotateAnnotation)
		ca, err := i.newCA()
		if err != nil {
			return "", err
		}
		return "trust", data.Trust(ca, ca.Leaf, a.trusted)
	}
	return "", nil
}

// replaceLostCA makes a CA when no key can sign. If the client's Secret still has CAs that have not expired, the new
// one starts a rotation from those, so that the certificates in use work until it has reached every holder.
func (i *issuer) replaceLostCA(ctx context.Context, data certs.Rotation) (step string, err error) {
	client, err := i.core.Secrets(i.Namespace).Get(ctx, i.ClientSecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		client, err = &corev1.Secret{}, nil
	}
	if err != nil {
		return "", err
	}
	var old certs.Bundle
	if own, err := claim(client, clientFormat, i.own(i.CASecret)); err == nil {
		old, _ = tlsfiles.ParseCertificates(own.Data[certs.CAKey])
		old = slices.DeleteFunc(old, hasExpired)
	}
	ca, err := i.newCA()
	if err != nil {
		return "", err
	}
	clear(data)
	if len(old) == 0 {
		return "issue", data.Issue(ca, ca.Leaf, nil)
	}
	return "trust", data.Trust(ca, ca.Leaf, old)
}

func (o *Options) newCA() (*tls.Certificate, error) {
	return certs.NewCA("admitgate backend CA", o.Validity)
}
