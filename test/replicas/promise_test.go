package replicas

import (
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

func TestAReplicaThatIsCutOffHoldsBackReadyAndNothingElse(t *testing.T) {
	r := sharedRig(t)
	leader, follower := r.StartPair(harness.GatewayOptions{})
	r.Service.Reset(follower.Address)
	for name, dedicated := range map[string]bool{
		"edited": false, "moved": true, "removed": true, "silenced": true, "untouched": false,
	} {
		r.Apply(r.denying(name, "g1", fmt.Sprint("dedicated: ", dedicated)))
		r.Await(name, "InForce")
	}
	promise := r.holdToPromise("shared", "dedicated", "edited", "moved", "untouched")

	follower.Cut()
	r.Apply(r.denying("shared", "g1"))
	r.Apply(r.denying("dedicated", "g1", "dedicated: true"))
	r.Apply(r.denying("edited", "g2"))
	r.Apply(r.denying("moved", "g2"))
	changed := []string{"shared", "dedicated", "edited", "moved"}
	for _, name := range changed {
		r.Await(name, "ReplicaBehind", follower.Address)
	}
	promise.Pass(2)
	r.Await("untouched", "InForce")
	harness.WantText(t, fmt.Sprint(r.write("dedicated")), "failed calling webhook")
	harness.Check(t, r.denies("moved", "g1")) // it keeps its entry, since the follower would not run it on a shared one
	follower.WaitMetricAt(t, 0, "admitgate_apiserver_connected")
	leader.WaitMetricAt(t, 1, "admitgate_apiserver_connected")
	leader.WaitMetricAt(t, 1, "admitgate_replicas_behind")

	r.Delete("removed")
	r.Apply(r.denying("silenced", "g2", "dedicated: true", "mode: Audit"))
	harness.Eventually(t, func() error { return errors.Join(r.write("removed"), r.write("silenced")) })

	follower.Mend()
	for _, name := range append(changed, "silenced") {
		r.Await(name, "InForce")
	}
	promise.Pass(10)
	harness.Check(t, errors.Join(r.denies("shared", "g1"), r.denies("dedicated", "g1"), r.denies("edited", "g2"),
		r.denies("moved", "g2")))
	follower.WaitMetricAt(t, 1, "admitgate_apiserver_connected")
	leader.WaitMetricAt(t, 0, "admitgate_replicas_behind")
}

// This test has the real timings of the leader election.
func TestALeaderThatWakesFromAFreezeUndoesNothing(t *testing.T) {
	r := sharedRig(t)
	first, second := r.StartPair(harness.GatewayOptions{Env: []string{harness.RealPauses}})
	r.Service.Reset(second.Address)
	r.Apply(r.denying("old", "g1"))
	r.Await("old", "InForce")
	promise := r.holdToPromise("old", "new")

	first.Freeze(t)
	second.AwaitLead(t)
	r.Apply(r.denying("new", "g1", "dedicated: true"))
	harness.Eventually(t, func() error { return r.denies("new", "g1") })
	r.Await("new", "ReplicaBehind", first.Address)

	// From here on no write may pass, whatever the status says.
	denied := repeat(t, func() error { return r.denies("new", "g1") })
	writes := len(first.Log.Find("registered"))
	first.Thaw(t)
	r.Route(first, second)
	r.Await("new", "InForce")
	first.WaitMetricAt(t, 0, "admitgate_leader")
	denied.Pass(10)
	promise.Pass(10)
	if all := first.Log.Find("registered"); len(all) > writes {
		t.Errorf("the old leader wrote: %v", all[writes:])
	}
}

func TestAFirewallShowsInTheStatus(t *testing.T) {
	r := sharedRig(t)
	replica := r.Start(harness.GatewayOptions{})
	r.Route(replica)
	r.Apply(r.denying("old", "g1", "failurePolicy: Ignore"))
	r.Await("old", "InForce")

	// A port that takes connections and never answers is what the apiserver sees of dropped packets.
	silent, err := net.Listen("tcp", harness.AnyPort)
	harness.Check(t, err)
	defer silent.Close()
	r.Service.Reset(silent.Addr().String())
	r.Apply(r.denying("new", "g1"))
	never := repeat(t, func() error {
		if ready, _ := r.Ready("new"); ready.Reason == "InForce" {
			return errors.New("it is Ready behind the firewall")
		}
		return nil
	})
	r.Await("new", "GatewayUnreachable", "admitgate.admitgate.svc:8443")
	r.Await("old", "GatewayUnreachable")
	replica.WaitMetricAt(t, 0, "admitgate_gateway_reachable")
	harness.WantText(t, replica.Status(t), "cannot call the gateway")
	never.Pass(1)

	// The probe finds nothing wrong while the glass is broken, and that is no evidence for afterwards.
	const configurations = "mutatingwebhookconfiguration,validatingwebhookconfiguration"
	r.Kubectl(t, "annotate", configurations, "admitgate", "admitgate.io/break-glass=true").OK(t)
	r.Await("new", "BreakGlass")
	replica.WaitMetricAt(t, 1, "admitgate_gateway_reachable")
	r.Kubectl(t, "annotate", configurations, "admitgate", "admitgate.io/break-glass-").OK(t)
	r.Await("new", "GatewayUnreachable")
	never.Pass(1)
	never.Stop()

	r.Service.Reset(replica.Address)
	r.Await("old", "InForce")
	r.Await("new", "InForce")
	replica.WaitMetricAt(t, 1, "admitgate_gateway_reachable")
}

func TestAServiceThatCannotBeRestoredShowsInTheStatus(t *testing.T) {
	t.Parallel()
	r := newRig(t, release.Chart(t))
	// The chart's rights do not cover a Service that it owns itself.
	replica := r.Start(harness.GatewayOptions{Args: []string{"--manage-service=true"}})
	r.Kubectl(t, "create", "role", "reader", "--namespace=admitgate", "--verb=list,watch,update",
		"--resource=services").OK(t)
	r.Kubectl(t, "create", "rolebinding", "reader", "--namespace=admitgate", "--role=reader",
		"--serviceaccount=admitgate:admitgate").OK(t)
	r.Route(replica)
	r.Apply(r.denying("open", "g1", "failurePolicy: Ignore"))
	r.Await("open", "InForce")
	r.Kubectl(t, "delete", "service", "admitgate", "--namespace=admitgate").OK(t)
	r.Service.Reset()
	r.Await("open", "GatewayUnreachable")
}

func TestAPodWithoutALeaseCountsUntilItIsGone(t *testing.T) {
	r := sharedRig(t)
	own := r.AddPod("leader")
	leader := r.StartInPod(own, harness.GatewayOptions{})
	leader.AwaitLead(t)
	r.Route(leader)
	r.Apply(r.denying("a", "g1"))
	r.Await("a", "InForce")

	unheard, silent := r.AddPod("unheard"), r.AddPod("silent")
	crashed := r.StartInPod(silent, harness.GatewayOptions{})
	crashed.WaitReady(t)
	crashed.Kill()
	r.Apply(r.denying("a", "g2"))
	r.Await("a", "ReplicaBehind", silent.Name+", "+unheard.Name)
	r.DeletePod(unheard.Name)
	r.DeletePod(silent.Name)
	r.Await("a", "InForce")
	harness.Eventually(t, func() error {
		holders := r.Kubectl(t, "get", "leases", "--namespace=admitgate", "--selector=admitgate.io/replica-of",
			"--output=jsonpath={.items[*].spec.holderIdentity}").OK(t)
		if holders != own.Name {
			return fmt.Errorf("the Leases are held by %s", holders)
		}
		return nil
	})

	// The last replica takes back what it can no longer keep true.
	leader.Stop(t)
	r.Await("a", "GatewayStopped")
}
