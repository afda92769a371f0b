package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/admitgate/admitgate/internal/tlsfiles"
)

const (
	host    = "gate.ns.svc"
	overlap = 20 * time.Second
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// material is what a Secret or a folder holds.
type material map[string][]byte

func newMaterial(t *testing.T) material {
	t.Helper()
	return materialFor(t, host)
}

func materialFor(t *testing.T, name string) material {
	t.Helper()
	m := material{}
	pair, ca, err := (&Issuer{Hosts: []string{name}, Validity: time.Hour}).newPair()
	check(t, err)
	check(t, Rotation(m).Issue(pair, ca, nil))
	return m
}

func (m material) pair() (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(m[CertKey], m[KeyKey])
	return &pair, err
}

func (m material) cas() Bundle {
	cas, _ := tlsfiles.ParseCertificates(m[CAKey])
	return cas
}

// world is some replicas, of which the first registers, and an apiserver that hears of that late.
type world struct {
	t                 *testing.T
	keepers           []*Keeper
	registered, known Bundle
	stalled           bool // the leader cannot register
}

func (w *world) read(context.Context) (Bundle, bool, error) {
	return w.registered, w.registered != nil, nil
}

func (w *world) add(files func() material) *Keeper {
	k := &Keeper{
		Pair: func() (*tls.Certificate, error) { return files().pair() }, CAs: func() ([]byte, error) {
			return files()[CAKey], nil
		},
		Registered: w.read, Host: host, Overlap: overlap, Log: slog.New(slog.DiscardHandler),
	}
	w.keepers = append(w.keepers, k)
	return k
}

// run fails if the apiserver could not call a ready replica at some moment.
func (w *world) run(d time.Duration, also ...func()) {
	w.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
		for _, step := range also {
			step()
		}
		for i, k := range w.keepers {
			if k.Step(w.t.Context()); k.Ready() == nil && w.known != nil && w.known.root(k.Certificate(), host) == nil {
				w.t.Fatalf("replica %d is not trusted, %v before the end", i, time.Until(end))
			}
		}
		w.known = w.registered
		if bundle, err := w.keepers[0].Bundle(); err == nil && !w.stalled {
			w.registered = material{CAKey: bundle}.cas()
		}
	}
}

func (w *world) wantOnly(m material) {
	w.t.Helper()
	pair, _ := m.pair()
	for i, k := range w.keepers {
		if k.Ready() != nil || !k.Certificate().Leaf.Equal(pair.Leaf) {
			w.t.Errorf("replica %d serves another certificate, or is not ready: %v", i, k.Ready())
		}
	}
	if !bytes.Equal(w.registered.PEM(), m[CAKey]) {
		w.t.Errorf("%d CAs are registered, and not just the new one", len(w.registered))
	}
}

func TestFilesMayChangeInAnyOrder(t *testing.T) {
	// A change is of the Bundle or the Leaf, on the leader 0 or the follower 1.
	for _, order := range []string{"B0 B1 L0 L1", "L0 L1 B0 B1", "L1 B1 L0 B0", "B0 L0 B1 L1", "L1 B0 B1 L0"} {
		t.Run(order, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, old, next := &world{t: t}, newMaterial(t), newMaterial(t)
				files := []material{maps.Clone(old), maps.Clone(old)}
				w.add(func() material { return files[0] })
				w.add(func() material { return files[1] })
				w.run(overlap)
				for change := range strings.FieldsSeq(order) {
					if m := files[change[1]-'0']; change[0] == 'B' {
						m[CAKey] = next[CAKey]
					} else {
						m[CertKey], m[KeyKey] = next[CertKey], next[KeyKey]
					}
					w.run(overlap / 4)
				}
				w.run(2 * overlap)
				w.wantOnly(next)
			})
		})
	}
}

func TestRolloutOntoAnotherCA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, old, next := &world{t: t}, newMaterial(t), newMaterial(t)
		w.add(func() material { return old })
		w.run(overlap)
		fresh := w.add(func() material { return next })
		if w.run(3 * overlap); fresh.Ready() == nil {
			t.Error("a replica is ready before its CA is registered")
		}
		slices.Reverse(w.keepers) // It takes the lead, and the old replica goes on for a while.
		w.run(overlap / 2)
		w.keepers = w.keepers[:1]
		w.run(overlap)
		w.wantOnly(next)
	})
}

// secrets holds one Secret.
type secrets struct {
	corev1client.SecretInterface
	secret *corev1.Secret
	writes []string // the keys, and the number of CAs, after each
}

func (s *secrets) Create(ctx context.Context, secret *corev1.Secret, _ metav1.CreateOptions) (*corev1.Secret, error) {
	return s.Update(ctx, secret, metav1.UpdateOptions{})
}

func (s *secrets) Update(_ context.Context, secret *corev1.Secret, _ metav1.UpdateOptions) (*corev1.Secret, error) {
	s.secret = secret
	s.writes = append(s.writes, fmt.Sprint(slices.Sorted(maps.Keys(secret.Data)), len(s.files().cas())))
	return secret, nil
}

func (s *secrets) files() material {
	if s.secret == nil {
		return nil
	}
	return s.secret.Data
}

func (s *secrets) issuer(registered Registered) *Issuer {
	return &Issuer{
		Secrets: s, Name: "gate-tls", Hosts: []string{host}, Registered: registered, Validity: 10 * overlap,
		Overlap: overlap, Log: slog.New(slog.DiscardHandler),
		Cached: func() (*corev1.Secret, error) {
			if s.secret == nil {
				return nil, apierrors.NewNotFound(corev1.Resource("secrets"), "gate-tls")
			}
			return s.secret, nil
		},
	}
}

// The names here are spelt out, since they are the stored format.
func TestSelfManagedRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, s := &world{t: t}, &secrets{}
		issuer := s.issuer(w.read)
		step := func() { _ = issuer.step(t.Context()) }
		w.add(s.files)
		w.add(s.files)
		w.run(6*overlap, step)
		first := s.files()
		if s.secret.Type != "kubernetes.io/tls" || s.secret.Annotations["admitgate.io/format"] != "1" ||
			len(s.writes) != 1 {
			t.Fatalf("got the type %s, the annotations %v and the writes %q", s.secret.Type, s.secret.Annotations,
				s.writes)
		}

		w.stalled = true
		if w.run(3*overlap, step); !bytes.Equal(s.files()["tls.crt"], first["tls.crt"]) {
			t.Error("the certificate was switched before its CA was registered")
		}
		w.stalled = false
		w.run(3*overlap, step)
		w.wantOnly(s.files())
		want := []string{
			"[ca.crt tls.crt tls.key] 1", "[ca.crt next.crt next.key tls.crt tls.key] 2", "[ca.crt tls.crt tls.key] 2",
			"[ca.crt tls.crt tls.key] 1",
		}
		if !slices.Equal(s.writes, want) || bytes.Equal(s.files()["ca.crt"], first["ca.crt"]) {
			t.Errorf("got the writes %q, want %q and a new CA", s.writes, want)
		}

		s.secret = nil
		w.run(3*overlap, step)
		w.wantOnly(s.files())
	})
}

func TestFormat1IsOpened(t *testing.T) {
	good, next := newMaterial(t), newMaterial(t)
	both, past := slices.Concat(good["ca.crt"], next["ca.crt"]), "2001-02-03T04:05:06Z"
	for name, c := range map[string]struct {
		annotations map[string]string
		data        material
		serves      material // nil for a new certificate
		cas         int
		refused     bool
	}{
		"at rest":   {data: good, serves: good, cas: 1},
		"on demand": {annotations: map[string]string{"admitgate.io/rotate": ""}, data: good, serves: good, cas: 2},
		"trusting both": {serves: next, cas: 2, data: material{
			"ca.crt": both, "tls.crt": good["tls.crt"], "tls.key": good["tls.key"], "next.crt": next["tls.crt"],
			"next.key": next["tls.key"],
		}},
		"switched": {
			data: material{"ca.crt": both, "tls.crt": next["tls.crt"], "tls.key": next["tls.key"]}, serves: next,
			cas: 1,
		},
		"damaged":      {data: material{"ca.crt": good["ca.crt"], "tls.crt": []byte("x")}, cas: 2},
		"another name": {data: materialFor(t, "other.svc"), cas: 2},
		"a later format": {
			annotations: map[string]string{"admitgate.io/format": "2", "admitgate.io/rotate": ""}, data: good,
			serves: good, cas: 1, refused: true,
		},
	} {
		annotations := map[string]string{"admitgate.io/format": "1", "admitgate.io/changed": past}
		maps.Copy(annotations, c.annotations)
		s := &secrets{secret: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}, Data: c.data}}
		err := s.issuer(nil).step(t.Context())
		pair, pairErr := s.files().pair()
		if (err != nil) != c.refused || pairErr != nil || len(s.files().cas()) != c.cas ||
			s.files().cas().root(pair, host) == nil ||
			c.serves != nil && !bytes.Equal(s.files()["tls.crt"], c.serves["tls.crt"]) {
			t.Errorf("%s: got %v, %v and the writes %q", name, err, pairErr, s.writes)
		}
	}
}

func TestRemoteFollowsItsSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, next, reads := newMaterial(t), newMaterial(t), 0
		source, failure := old, errors.New("forbidden")
		r := &Remote{Log: slog.New(slog.DiscardHandler), Read: func(context.Context) ([]byte, error) {
			reads++
			return source[CAKey], failure
		}}
		want := func(when string, m material, trusted bool) {
			t.Helper()
			pair, _ := m.pair()
			err := r.Verify(func(roots *x509.CertPool) error {
				_, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots})
				return err
			})
			if (err == nil) != trusted {
				t.Errorf("%s: got %v", when, err)
			}
		}
		want("never read", old, false)
		failure = nil
		time.Sleep(time.Second)
		want("read", old, true)
		for range 10 {
			want("a stranger", next, false)
		}
		if reads != 2 {
			t.Errorf("got %d reads, want 2", reads)
		}

		source = next
		time.Sleep(time.Second)
		want("a new CA", next, true)
		want("a CA just removed", old, true)
		time.Sleep(keepRemoved)
		check(t, r.Refresh(t.Context()))
		want("a CA long removed", old, false)

		failure = errors.New("forbidden")
		time.Sleep(2 * keepRemoved)
		check(t, r.Refresh(t.Context()))
		want("no longer readable", next, true)
	})
}
