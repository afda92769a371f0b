package replicas

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

// A roll to the last release changes the chart's rights and CRDs first, as `helm rollback` does.
func TestAnUpgradeAndTheWayBackLoseNothing(t *testing.T) {
	t.Parallel()
	old, current := release.Last(t), release.Current(t)
	r := newRig(t, old.Chart)
	leader, follower := r.StartPair(replicaOptions(old))
	policies := installPolicies(r, old)

	for i, step := range []struct {
		to          release.Version
		leaderFirst bool
	}{{current, true}, {old, false}, {current, false}, {old, true}} {
		before := r.carriedOver(policies)
		writes := repeat(t, policies.writes()...)
		if step.leaderFirst {
			leader, follower = r.roll(step.to, leader, follower)
		} else {
			leader, follower = r.roll(step.to, follower, leader)
		}
		// A new leader writes each configuration once.
		leader.WaitLog(t, "registered", "kind", "MutatingWebhookConfiguration")
		leader.WaitLog(t, "registered", "kind", "ValidatingWebhookConfiguration")
		writes.Pass(3)
		policies.awaitShadow(leader, follower)
		writes.Stop()
		policies.awaitStatuses()
		if strings.Contains(r.entryNames(), repeatingEntry) != (step.to == current) {
			t.Errorf("step %d: the entries are %s", i, r.entryNames())
		}
		for name, after := range r.carriedOver(policies) {
			if before[name] != after {
				t.Errorf("step %d: %s has changed from %q to %q", i, name, before[name], after)
			}
		}
		// The next step starts from what this release has stored.
		policies.edit()
	}
}

// repeatingEntry is that of a shared mutator which is reinvoked. The last release serves it, but does not register it.
const repeatingEntry = "inject.admitgate.io "

func replicaOptions(v release.Version) harness.GatewayOptions {
	// It keeps the chart's shutdown delay. In a shorter one, a busy apiserver may not be told to close its connection.
	return harness.GatewayOptions{Program: v.Gateway, Env: []string{harness.RealPauses}}
}

// carriedOver returns what a roll must not change: the certificate, the names of the webhook entries, and each
// object's condition with its time.
func (r *rig) carriedOver(p *policies) map[string]string {
	secret, err := r.Client.CoreV1().Secrets(r.Namespace).Get(r.t.Context(), "admitgate-tls", metav1.GetOptions{})
	harness.Check(r.t, err)
	all := map[string]string{"the list of entries": strings.Replace(r.entryNames(), repeatingEntry, "", 1)}
	for key, value := range secret.Data {
		all["the checksum of the Secret's "+key] = fmt.Sprintf("%x", sha256.Sum256(value))
	}
	for object := range p.reasons {
		condition, err := r.Condition(object)
		harness.Check(r.t, err)
		all[object.String()] = fmt.Sprint(condition.Status, " ", condition.Reason, " ", condition.LastTransitionTime)
	}
	return all
}

func (r *rig) entryNames() (names string) {
	configurations := r.Client.AdmissionregistrationV1()
	mutating, err := configurations.MutatingWebhookConfigurations().Get(r.t.Context(), r.Name, metav1.GetOptions{})
	harness.Check(r.t, err)
	for _, entry := range mutating.Webhooks {
		names += entry.Name + " "
	}
	validating, err := configurations.ValidatingWebhookConfigurations().Get(r.t.Context(), r.Name, metav1.GetOptions{})
	harness.Check(r.t, err)
	for _, entry := range validating.Webhooks {
		names += entry.Name + " "
	}
	return names
}

// roll replaces both replicas as a Deployment does: each goes only once its successor is ready.
func (r *rig) roll(to release.Version, first, last *release.Replica) (leader, follower *release.Replica) {
	r.Upgrade(to.Chart)
	one := r.StartInPod(r.AddPod("one"), replicaOptions(to))
	r.Route(last, one)
	first.Stop(r.t)
	two := r.StartInPod(r.AddPod("two"), replicaOptions(to))
	r.Route(one, two)
	last.Stop(r.t)
	leads := func(replica *release.Replica) bool { return len(replica.Log.Find("Successfully acquired lease")) > 0 }
	harness.Eventually(r.t, func() error {
		if !leads(one) && !leads(two) {
			return errors.New("no new replica leads")
		}
		return nil
	})
	if leads(one) {
		return one, two
	}
	return two, one
}
