//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
	"github.com/admitgate/admitgate/test/internal/release"
)

// clusterSoak is two replicas of the chart under load, with a policy for each feature.
type clusterSoak struct {
	*release.Release
	tally
	t        *testing.T
	random   *rand.Rand
	replicas []*release.Replica
	policies []*policy
	// observers are the shadows and the validators in Audit mode, which must change no decision.
	observers *observers
	sent      atomic.Int64
	// replicaFault lasts from the start of a replica's fault until writes pass again.
	replicaFault period
	// editing lasts from the edit of a policy until it is Ready.
	editing period
}

func TestSoakOfACluster(t *testing.T) {
	shareMachine(t)
	s := startClusterSoak(t)
	stop := s.load()
	defer func() { stop() }()
	s.awaitWrites()
	stop()
	before := s.idle(nil)

	// No replica restarts in the first part, since that would hide a leak.
	faults := []func(){s.recreate, s.editObservers, s.hangObservers, s.cutFollower}
	for _, p := range s.policies {
		faults = append(faults, func() { s.edit(p, nil) })
	}
	if isLong() { // each of these waits for the leader's Lease to run out
		faults = append(faults, s.cutLeader, s.freezeLeader, s.cutFollower)
	}
	stop = s.load()
	memory := s.run(faults, *reviewsFlag*2/3)
	s.observers.awaitDissent(s.gateways())
	stop()
	t.Logf("idle before: %v; idle after: %v", before, s.idle(before))
	harness.Check(t, flat(memory))

	stop = s.load()
	s.run([]func(){s.killLeader}, *reviewsFlag)
	stop()

	harness.Check(t, s.err())
	for _, result := range []outcome{allowed, patched, denied, unpromised} {
		if s.counts()[result] == 0 {
			t.Errorf("no review was %s", result)
		}
	}
}

func startClusterSoak(t *testing.T) *clusterSoak {
	s := &clusterSoak{
		Release: release.Install(t, cluster.Start(t), "admitgate", release.Chart(t)),
		t:       t,
		random:  rand.New(rand.NewPCG(*seedFlag, 0)),
	}
	// This name server knows no name, so a backend with a Service's address is down.
	args := []string{"--decision-log", "none", "--dns-server", harness.StartDNS(t).Address}
	leader, follower := s.StartPair(harness.GatewayOptions{Args: args})
	s.replicas = []*release.Replica{leader, follower}
	s.Trust(leader)
	s.Trust(follower)
	s.policies = installPolicies(t, s.Release)
	s.observers = installObservers(t, s.Release)
	return s
}

// run takes the steps in random order, again and again until so many reviews have been sent in all. It returns the
// replicas' memory after each step.
func (s *clusterSoak) run(steps []func(), reviews int64) (memory []float64) {
	for cycle := 0; cycle == 0 || s.sent.Load() < reviews; cycle++ {
		for _, i := range s.random.Perm(len(steps)) {
			steps[i]()
			s.awaitWrites()
			memory = append(memory, s.gateways().memory(s.t))
		}
		s.t.Logf("%d reviews: %v; %.0f MiB", s.sent.Load(), s.counts(), memory[len(memory)-1]/(1<<20))
	}
	return memory
}

// awaitWrites waits until each policy that is Ready has been held to its promise by some more writes.
func (s *clusterSoak) awaitWrites() {
	s.t.Helper()
	s.awaitWritesOf(s.policies)
}

func (s *clusterSoak) awaitWritesOf(policies []*policy) {
	s.t.Helper()
	want := map[*policy]int64{}
	for _, p := range policies {
		if p.state.Load().promised {
			want[p] = p.kept.Load() + writesPerRound
		}
	}
	harness.Eventually(s.t, func() error {
		harness.Check(s.t, s.err())
		for p, count := range want {
			if p.kept.Load() < count {
				return fmt.Errorf("%s has decided too few writes: %v", p.name, s.counts())
			}
		}
		return nil
	})
}

func (s *clusterSoak) gateways() gateways {
	return gateways{s.replicas[0].Gateway, s.replicas[1].Gateway}
}

// idle closes the connections that the load has left open, and then calls gateways.idle.
func (s *clusterSoak) idle(before map[string]float64) map[string]float64 {
	s.Service.Reset(s.replicas[0].Address, s.replicas[1].Address)
	for _, replica := range s.replicas {
		replica.Client.CloseIdleConnections()
	}
	return s.gateways().idle(s.t, before)
}

func (s *clusterSoak) anyPolicy() *policy {
	return s.policies[s.random.IntN(len(s.policies))]
}

// edit changes a policy, during a fault if endFault is set. The fault ends only once the status has
// blamed a replica, or has said Ready, which is then held to the promise under the fault.
func (s *clusterSoak) edit(p *policy, endFault func()) {
	defer s.editing.begin()()
	next := p.apply(s.Release, s.random.IntN(2) == 0)
	harness.Eventually(s.t, func() error {
		for _, object := range next.objects {
			condition, err := s.Condition(object.Ref)
			if condition.Reason == "ReplicaBehind" {
				return nil
			}
			if condition.Reason != "InForce" {
				return fmt.Errorf("%v is %+v: %w", object.Ref, condition, err)
			}
		}
		p.promise()
		return nil
	})
	if endFault != nil {
		// The apiserver may send every update to a replica that is cut off, which cannot read a parent or an owner.
		s.awaitWritesOf(slices.DeleteFunc(slices.Clone(s.policies), func(p *policy) bool { return p.updates }))
		endFault()
	}
	p.awaitPromise(s.Release)
}

func (s *clusterSoak) recreate() {
	p := s.anyPolicy()
	p.delete(s.Release)
	s.edit(p, nil)
}

func (s *clusterSoak) editObservers() {
	s.observers.delete()
	s.awaitWrites()
	s.observers.apply()
}

// hangObservers is no fault of a replica, so every write must still be decided.
func (s *clusterSoak) hangObservers() {
	s.observers.server.Freeze(s.t)
	s.edit(s.anyPolicy(), func() { s.observers.server.Thaw(s.t) })
}

// withReplicaFault gives the leader and the follower to a fault. Until that is over, writes may fail.
func (s *clusterSoak) withReplicaFault(fault func(leader, follower *release.Replica)) {
	var leader, follower *release.Replica
	harness.Eventually(s.t, func() error {
		first, second := s.replicas[0].Metric(s.t, "admitgate_leader"), s.replicas[1].Metric(s.t, "admitgate_leader")
		if first == second {
			return fmt.Errorf("admitgate_leader is %v on both replicas", first)
		}
		leader, follower = s.replicas[int(second)], s.replicas[int(first)]
		return nil
	})
	defer s.replicaFault.begin()()
	fault(leader, follower)
	harness.Eventually(s.t, func() error {
		failures := s.counts()[failedClosed]
		s.awaitWrites()
		if s.counts()[failedClosed] > failures {
			return errors.New("writes fail although both replicas run")
		}
		return nil
	})
}

func (s *clusterSoak) cutFollower() {
	s.withReplicaFault(func(_, follower *release.Replica) {
		follower.Cut()
		s.edit(s.anyPolicy(), follower.Mend)
	})
}

func (s *clusterSoak) cutLeader() {
	s.withReplicaFault(func(leader, _ *release.Replica) {
		leader.Cut()
		s.edit(s.anyPolicy(), leader.Mend)
	})
}

func (s *clusterSoak) freezeLeader() {
	s.withReplicaFault(func(leader, follower *release.Replica) {
		leader.Freeze(s.t)
		s.Service.Reset(follower.Address)
		s.edit(s.anyPolicy(), func() {
			leader.Thaw(s.t)
			s.Route(s.replicas...)
		})
	})
}

func (s *clusterSoak) killLeader() {
	s.withReplicaFault(func(leader, follower *release.Replica) {
		leader.Kill()
		s.Route(follower)
		s.edit(s.anyPolicy(), func() {
			leader.Restart(s.t)
			s.Route(s.replicas...)
		})
	})
}

// load has two clients write through the apiserver. That is slow, so more call each replica as the apiserver would.
func (s *clusterSoak) load() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	run := func(policies []*policy, send sender, pause time.Duration) {
		clients.Go(func() {
			for turn := 0; ctx.Err() == nil; turn++ {
				s.add(s.try(policies[turn%len(policies)], send))
				rest(pause)
			}
		})
	}
	var creating, updating []*policy
	for _, p := range s.policies {
		if p.updates {
			updating = append(updating, p)
		} else {
			creating = append(creating, p)
		}
	}
	run(creating, throughAPIServer(s.Release), 100*time.Millisecond)
	run(updating, throughAPIServer(s.Release), 100*time.Millisecond)
	for _, replica := range s.replicas {
		for range 4 {
			run(creating, directly(replica), 300*time.Millisecond)
		}
	}
	return func() {
		cancel()
		clients.Wait()
	}
}

// try sends a write for a policy, and judges the answer by what has held from before the write until after it.
func (s *clusterSoak) try(p *policy, send sender) (outcome, error) {
	state := p.state.Load()
	inFault, inEdit := s.replicaFault.watch(), s.editing.watch()
	route := "/validate"
	if state.promised {
		route += state.routeSuffix
	}
	a := state.try(p.tried.Add(1), func(w write) error { return send(w, route) })
	result, err := a.judge(circumstances{
		promised: state.promised && p.state.Load() == state, replicaFault: inFault(), editing: inEdit(),
	})
	switch {
	case err != nil:
		return "", fmt.Errorf("%s, generation %d: %w", p.name, state.generation, err)
	case result == failedClosed:
		time.Sleep(10 * time.Millisecond)
		return result, nil // It is not counted as sent, so that a dead replica cannot make up the number.
	case result != unpromised:
		p.kept.Add(1)
	}
	s.sent.Add(1)
	return result, nil
}

// period is a state that begins and ends again and again. Its counter is odd while the state lasts.
type period struct{ counter atomic.Int64 }

func (p *period) begin() (end func()) {
	p.counter.Add(1)
	return func() { p.counter.Add(1) }
}

// watch returns a function that reports whether the state has held at any time since the call of watch.
func (p *period) watch() func() bool {
	start := p.counter.Load()
	return func() bool { return start%2 == 1 || p.counter.Load() != start }
}
