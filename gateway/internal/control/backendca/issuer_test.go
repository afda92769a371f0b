package backendca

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
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/certs"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/tlsfiles"
)

// The names are those in the fixtures.
const (
	home       = "rotation"
	clientName = "rotation.rotation.svc"

	overlap  = 5 * time.Minute
	validity = 24 * time.Hour
	tick     = 30 * time.Second
)

var (
	caSecret  = apis.SecretName{Namespace: home, Name: "ca"}
	client    = apis.SecretName{Namespace: home, Name: "client"}
	celSecret = apis.SecretName{Namespace: home, Name: "cel"}
	policy    = apis.SecretName{Namespace: "team", Name: "policy"}
)

// world is a cluster's Secrets, and the leader that keeps them.
type world struct {
	t       *testing.T
	secrets map[apis.SecretName]*corev1.Secret
	// forbidden Secrets can be neither read nor written.
	forbidden map[apis.SecretName]bool
	wanted    map[apis.SecretName]apis.Tenancy
	writes    int
	leader    *issuer
	// history has the Secrets after each tick.
	history []map[apis.SecretName]*corev1.Secret
}

func newWorld(t *testing.T) *world {
	w := &world{
		t: t, secrets: map[apis.SecretName]*corev1.Secret{}, forbidden: map[apis.SecretName]bool{},
		wanted: map[apis.SecretName]apis.Tenancy{},
	}
	w.elect()
	return w
}

func (w *world) elect() {
	w.leader = newIssuer(Options{
		Namespace: home, CASecret: "ca", ClientSecret: "client", ServingSecret: "tls", ClientName: clientName,
		Bundled: []apis.SecretName{celSecret}, Validity: validity, Overlap: overlap, Log: slog.New(slog.DiscardHandler),
	}, w, func() (*corev1.Secret, error) { return w.get(caSecret) },
		func() (*corev1.Secret, error) { return w.get(client) },
		func() map[apis.SecretName]apis.Tenancy { return w.wanted })
}

func (w *world) get(name apis.SecretName) (*corev1.Secret, error) {
	if w.forbidden[name] {
		return nil, errors.New("forbidden")
	}
	if w.secrets[name] == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("secrets"), name.Name)
	}
	return w.secrets[name].DeepCopy(), nil
}

func (w *world) put(secret *corev1.Secret) (*corev1.Secret, error) {
	w.writes++
	secret.ResourceVersion = strconv.Itoa(w.writes)
	w.secrets[apis.SecretName{Namespace: secret.Namespace, Name: secret.Name}] = secret
	return secret, nil
}

func (w *world) Secrets(namespace string) corev1client.SecretInterface {
	return namespaced{world: w, namespace: namespace}
}

type namespaced struct {
	corev1client.SecretInterface
	world     *world
	namespace string
}

func (n namespaced) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Secret, error) {
	return n.world.get(apis.SecretName{Namespace: n.namespace, Name: name})
}

func (n namespaced) Create(_ context.Context, secret *corev1.Secret, _ metav1.CreateOptions) (*corev1.Secret, error) {
	return n.world.put(secret)
}

func (n namespaced) Update(_ context.Context, secret *corev1.Secret, _ metav1.UpdateOptions) (*corev1.Secret, error) {
	return n.world.put(secret)
}

// provide adds an empty Secret that a Backend asks for.
func (w *world) provide(name apis.SecretName, tenancy apis.Tenancy) {
	_, _ = w.put(newSecret(name))
	w.wanted[name] = tenancy
}

func (w *world) askForRotation() {
	w.secrets[caSecret].Annotations[certs.RotateAnnotation] = "now"
}

// run lets time pass. It fails if a gateway could not call one of the servers, when either has its Secret late.
func (w *world) run(d time.Duration, servers ...apis.SecretName) {
	w.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(tick) {
		w.leader.stepTrusted(w.t.Context())
		w.leader.stepTeams(w.t.Context())
		w.history = append(w.history, maps.Clone(w.secrets))
		late := w.history[max(0, len(w.history)-int(overlap/tick))]
		for _, server := range servers {
			if err := errors.Join(connect(w.secrets[client], late[server], server),
				connect(late[client], w.secrets[server], server)); err != nil {
				w.t.Fatalf("%s, %v before the end: %v", server, time.Until(end), err)
			}
		}
	}
}

// connect checks both certificates as a handshake does.
func connect(client, server *corev1.Secret, name apis.SecretName) error {
	return errors.Join(verify(server, client, x509.ExtKeyUsageServerAuth, ServerIdentity(name)),
		verify(client, server, x509.ExtKeyUsageClientAuth, clientName))
}

func verify(holder, peer *corev1.Secret, usage x509.ExtKeyUsage, names ...string) error {
	held, err := parseCredentials(holder)
	if err != nil {
		return err
	}
	trusting, err := parseCredentials(peer)
	if err != nil {
		return err
	}
	state := tls.ConnectionState{PeerCertificates: []*x509.Certificate{held.Pair.Leaf}}
	return tlsfiles.VerifyPeer(state, trusting.Roots, usage, names)
}

// started returns a world in which the Secrets have been filled for an overlap.
func started(t *testing.T, tenancy apis.Tenancy) *world {
	w := newWorld(t)
	w.provide(policy, tenancy)
	w.run(overlap + 2*tick)
	return w
}

func (w *world) signer() []byte { return w.secrets[caSecret].Data[certs.CertKey] }

// wantRotated fails unless a Secret trusts one CA, which is not the old one.
func (w *world) wantRotated(name apis.SecretName, old []byte) {
	w.t.Helper()
	if bytes.Equal(w.signer(), old) || !bytes.Equal(w.secrets[name].Data[certs.CAKey], w.signer()) {
		w.t.Errorf("%s is not through the rotation", name)
	}
}

func TestARotationWaitsForLateHoldersUnderAnyLeader(t *testing.T) {
	harness.Computes(t)
	for _, newLeaderAfter := range []time.Duration{tick, overlap, overlap + 2*tick, 2 * overlap} {
		synctest.Test(t, func(t *testing.T) {
			w := started(t, apis.Trusted)
			old := w.signer()
			w.askForRotation()
			w.run(newLeaderAfter, policy)
			w.elect()
			w.run(3*overlap, policy)
			w.wantRotated(policy, old)
			w.wantRotated(celSecret, old)

			writes := w.writes
			w.elect()
			if w.run(2 * overlap); w.writes > writes {
				t.Errorf("%d writes at rest", w.writes-writes)
			}
		})
	}
}

func TestARotationWaitsForAnUnwritableSecretUnlessItIsATeams(t *testing.T) {
	harness.Computes(t)
	for _, tenancy := range []apis.Tenancy{apis.Trusted, apis.TeamParams, apis.TeamServer} {
		synctest.Test(t, func(t *testing.T) {
			w := started(t, tenancy)
			old := w.signer()
			w.forbidden[policy] = true
			w.askForRotation()
			if tenancy == apis.TeamServer {
				w.run(3*overlap, celSecret)
				w.wantRotated(celSecret, old)
			} else {
				w.run(3*overlap, policy)
			}
			harness.WantText(t, fmt.Sprint(w.leader.problem(policy)), "team/policy cannot be filled: forbidden")
			w.forbidden[policy] = false
			w.run(3*overlap, celSecret)
			w.wantRotated(policy, old)
		})
	}
}

func TestARotationWaitsUntilTheBackendsAreKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := started(t, apis.Trusted)
		w.wanted = nil
		w.askForRotation()
		w.run(3*overlap, policy)
	})
}

func TestNoSecretCanMakeTheCAExpire(t *testing.T) {
	harness.Computes(t)
	for name, spoil := range map[string]func(*world){
		"none":       func(*world) {},
		"unwritable": func(w *world) { w.forbidden[policy] = true },
		"emptied":    func(w *world) { _, _ = w.put(newSecret(policy)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := started(t, apis.Trusted)
				// Of each lifetime, it runs the start of the last third and the end.
				for range 2 {
					expiry := openAuthority(w.secrets[caSecret].Data).signer.Leaf.NotAfter
					for _, left := range []time.Duration{validity / 3, 3 * overlap} {
						time.Sleep(time.Until(expiry.Add(-left)))
						for range 3*overlap/tick + 2 {
							spoil(w)
							w.run(tick, celSecret)
						}
						w.run(overlap, celSecret)
					}
				}
			})
		})
	}
}

func TestACertificateHasOneUseAndOneName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := started(t, apis.Trusted)
		s := w.secrets
		const asServer, asClient = x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth
		harness.Check(t, connect(s[client], s[policy], policy))
		for name, err := range map[string]error{
			"a backend as a client":  verify(s[policy], s[celSecret], asClient),
			"a backend as another":   verify(s[policy], s[client], asServer, ServerIdentity(celSecret)),
			"a backend as a Service": verify(s[policy], s[client], asServer, clientName),
			"the client as a server": verify(s[client], s[client], asServer),
		} {
			if err == nil {
				t.Errorf("%s is accepted", name)
			}
		}
		for _, name := range []apis.SecretName{client, celSecret, policy} {
			if keys := slices.Sorted(maps.Keys(s[name].Data)); fmt.Sprint(keys) != "[ca.crt tls.crt tls.key]" ||
				bytes.Equal(s[name].Data[certs.KeyKey], s[caSecret].Data[certs.KeyKey]) {
				t.Errorf("%s holds the CA's key, or the keys %q", name, keys)
			}
		}
	})
}

func TestOnlyAnEmptyOrOwnSecretIsWritten(t *testing.T) {
	for want, spoil := range map[string]func(*corev1.Secret){
		"did not write":        func(s *corev1.Secret) { s.Annotations = nil },
		"another installation": func(s *corev1.Secret) { s.Annotations[issuedByAnnotation] = "other/ca" },
		`is not "backend/1"`:   func(s *corev1.Secret) { s.Annotations[certs.FormatAnnotation] = "backend/2" },
	} {
		synctest.Test(t, func(t *testing.T) {
			w := started(t, apis.Trusted)
			stored := w.secrets[policy]
			spoil(stored)
			stored.Data[certs.CertKey] = []byte("to be replaced")
			w.run(2 * tick)
			harness.WantText(t, fmt.Sprint(w.leader.problem(policy)), want)
			if w.secrets[policy] != stored {
				t.Errorf("%s: it was written", want)
			}
		})
	}
}

func TestACALostWithTheClientsSecretIsIssuedAnewAndALateLeaderCannotUndoThat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := started(t, apis.Trusted)
		old, stale := w.signer(), openAuthority(w.secrets[caSecret].Data)
		delete(w.secrets, caSecret)
		delete(w.secrets, client)
		w.run(2 * tick)
		w.wantRotated(policy, old)
		if written, err := w.leader.fill(t.Context(), stale, backendTarget(policy)); written || err == nil {
			t.Errorf("a leader with the old CA has written, or met no error: %v", err)
		}
		harness.Check(t, connect(w.secrets[client], w.secrets[policy], policy))
	})
}
