package backendca

import (
	"bytes"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/certs"
	"github.com/admitgate/admitgate/internal/harness"
)

func TestARotationDoesNotWaitForASecretThatIsGoneOrWasNeverFilled(t *testing.T) {
	harness.Computes(t)
	typo := apis.SecretName{Namespace: "team", Name: "typo"}
	for name, spoil := range map[string]func(*world){
		"deleted":   func(w *world) { delete(w.secrets, policy) },
		"missing":   func(w *world) { w.wanted[typo] = apis.Trusted },
		"forbidden": func(w *world) { w.wanted[typo], w.forbidden[typo] = apis.Trusted, true },
		"another's": func(w *world) {
			w.provide(typo, apis.Trusted)
			w.secrets[typo].Data = map[string][]byte{"password": []byte("kept")}
		},
		"deleted, and then forbidden": func(w *world) {
			delete(w.secrets, policy)
			w.run(2 * tick)
			w.forbidden[policy] = true
			w.elect()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := started(t, apis.Trusted)
				old := w.signer()
				spoil(w)
				w.askForRotation()
				w.run(3*overlap, celSecret)
				w.wantRotated(celSecret, old)
			})
		})
	}
}

func TestANewLeaderWaitsForASecretThatAnEarlierOneFilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := started(t, apis.Trusted)
		old, wanted := w.signer(), w.wanted
		w.forbidden[policy] = true
		w.wanted = nil
		w.elect()
		w.run(2*tick, policy)
		w.wanted = wanted
		w.askForRotation()
		w.run(3*overlap, policy)
		harness.WantText(t, fmt.Sprint(w.leader.whyBlocked()), "its rotation waits", "team/policy")

		delete(w.wanted, policy)
		w.run(2*overlap, celSecret)
		w.wantRotated(celSecret, old)
		harness.Check(t, w.leader.whyBlocked())
	})
}

func TestTheClientsSecretIsFilledAgainInTheNextStep(t *testing.T) {
	for name, spoil := range map[string]func(*world){
		"deleted": func(w *world) { delete(w.secrets, client) },
		"emptied": func(w *world) { _, _ = w.put(newSecret(client)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := started(t, apis.Trusted)
				w.leader.stepTrusted(t.Context())
				for range 2 {
					spoil(w)
					w.leader.stepTrusted(t.Context())
					if w.secrets[client] == nil {
						t.Fatal("the Secret is still missing")
					}
					harness.Check(t, connect(w.secrets[client], w.secrets[policy], policy))
				}
			})
		})
	}
}

func TestAReplicaThatStartsWaitsBrieflyForTheClientsSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := started(t, apis.Trusted)
		for after, want := range map[time.Duration]bool{2 * stepEvery: true, time.Hour: false} {
			start := time.Now()
			ca := &CA{client: &clientSecret{read: func() (*corev1.Secret, error) {
				if time.Since(start) < after {
					return w.get(apis.SecretName{})
				}
				return w.get(client)
			}}}
			ca.AwaitFirstRead(t.Context())
			if has := ca.Leaf() != nil; has != want || time.Since(start) > 5*time.Second {
				t.Errorf("filled after %v: it starts after %v, with a certificate: %t", after, time.Since(start), has)
			}
		}
	})
}

func TestALostCAIsReplacedWithoutAFailedConnection(t *testing.T) {
	for name, spoil := range map[string]func(*world){
		"deleted": func(w *world) { delete(w.secrets, caSecret) },
		"damaged": func(w *world) { w.secrets[caSecret].Data[certs.KeyKey] = []byte("damaged") },
		"deleted after trust": func(w *world) {
			w.askForRotation()
			w.run(3*tick, policy)
			delete(w.secrets, caSecret)
		},
		"deleted after switch": func(w *world) {
			w.askForRotation()
			w.run(overlap+4*tick, policy)
			delete(w.secrets, caSecret)
		},
		"deleted twice": func(w *world) {
			delete(w.secrets, caSecret)
			w.run(3*tick, policy)
			delete(w.secrets, caSecret)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := started(t, apis.Trusted)
				old := w.signer()
				spoil(w)
				w.run(3*tick, policy, celSecret)

				// A backend that is added meanwhile gets a certificate, though the old CA cannot sign.
				added := apis.SecretName{Namespace: "team", Name: "added"}
				w.provide(added, apis.TeamServer)
				w.elect()
				w.run(tick, policy)
				harness.Check(t, connect(w.secrets[client], w.secrets[added], added))

				w.run(3*overlap, policy)
				for _, name := range []apis.SecretName{client, policy, celSecret, added} {
					w.wantRotated(name, old)
				}
			})
		})
	}
}

func TestAnExpiredCAIsReplacedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := started(t, apis.Trusted)
		old := w.signer()
		time.Sleep(validity)
		w.run(2 * tick)
		w.wantRotated(policy, old)
		harness.Check(t, connect(w.secrets[client], w.secrets[policy], policy))
	})
}

func TestALostCATakesNoRootsFromASecretThatItDidNotFill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := started(t, apis.Trusted)
		w.secrets[client].Annotations[issuedByAnnotation] = "other/ca"
		old := w.signer()
		delete(w.secrets, caSecret)
		w.run(2 * tick)
		if bytes.Contains(w.secrets[policy].Data[certs.CAKey], old) {
			t.Error("a backend trusts the CA of another installation")
		}
	})
}
