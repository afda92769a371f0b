//go:build linux

package bench

import (
	"fmt"
	"os/exec"
	"time"

	"github.com/admitgate/admitgate/internal/harness"
)

// The rows in this file send reviews straight to the server, with no apiserver.

func (b *bench) oneValidator() {
	peer := func(name string, server *harness.Backend, path string) *setUp {
		s := b.direct(name, server.Process)
		b.addValidation(s, reviewPost(server.Address, path, b.podReview(0)), 1)
		return s
	}
	gateway := b.validating("gateway", b.startGateway(b.smallManifests(b.startSmall(1), "Validator")), 1)
	native := peer("controller-runtime", b.startNative(1)[0], "/validate")
	setUps := []*setUp{gateway, native}
	_, noOPA := exec.LookPath(*opaFlag)
	if noOPA == nil {
		setUps = append(setUps, peer("OPA", b.startOPA(), "/"))
	}
	got := b.interleave(busy, setUps...)
	const measure = "Gateway CPU for a review: one validator, against "
	b.compare(measure+"controller-runtime's webhook", serverCPU, got[gateway], got[native])
	if noOPA == nil {
		b.compare(measure+"OPA's server", serverCPU, got[gateway], got[setUps[2]])
	} else {
		b.figure(measure+"OPA's server", "not run without `-opa`")
	}
}

// smallMutators returns a set-up with the mutator of each process from startSmall, and a Pod of that size.
func (b *bench) smallMutators(small []*harness.Backend, size int) *setUp {
	g := b.startGateway(b.smallManifests(small, "Mutator"))
	b.Cleanup(func() { b.wantNoMisses(g) })
	s := b.mutating(fmt.Sprint(len(small), " mutators"), g, b.withPairLabels(b.podReview(size), len(small)),
		labels(len(small)))
	s.pids["backends"] = pids(small)
	return s
}

func (b *bench) waitingMutators() {
	slow := b.startSmall(b.size(10, 2), "--wait", "20ms")
	one, ten := b.smallMutators(slow[:1], 0), b.smallMutators(slow, 0)
	got := b.interleave(1, one, ten)
	b.compare("Median latency: ten independent mutators that each wait 20 ms, against one", latency, got[ten], got[one])
}

// viewOfALargeObject sends both sizes at one pace: a process that is woken more rarely pays more for each call.
func (b *bench) viewOfALargeObject() {
	setUpFor := func(size int) *setUp {
		s := b.smallMutators(b.startSmall(b.size(10, 1)), size)
		pace := time.NewTicker(20 * time.Millisecond)
		s.before = func() error {
			<-pace.C
			return nil
		}
		return s
	}
	usual, large := setUpFor(6000), setUpFor(b.size(1_000_000, 60_000))
	got := b.interleave(1, usual, large)
	b.compare("CPU of ten backends that each read one label: an object of 1 MB, against 6 KB", cpuOf("backends"),
		got[large], got[usual])
}

func (b *bench) mutatorsAgainstValidators() {
	pairs := b.size(10, 2)
	g := b.startGateway(b.manifests(b.startTyped(pairs), "Mutator", "Validator"))
	mutators := b.mutating("mutators", g, b.podReview(0), labels(pairs))
	validators := b.validating("validators", g, pairs)
	got := b.interleave(busy, mutators, validators)
	b.compare("Gateway CPU for a review: 10 mutators, against 10 validators", serverCPU, got[mutators], got[validators])
}

func (b *bench) unmatchedBackends() {
	typed := b.startTyped(1)
	crowd := func(name string, others int, field string) *setUp {
		manifests := b.manifests(typed, "Validator")
		for i := range others {
			manifests += b.manifest(fmt.Sprintf("other-%d", i), typed[0], "roles: [Validator]", fmt.Sprintf(field, i))
		}
		g := b.startGateway(manifests)
		s := b.validating(name, g, 1)
		if calls := g.Metric(b, "admitgate_backend_calls_total"); calls != g.Metric(b, "admitgate_reviews_total") {
			b.Fatalf("%s: more than one Backend matches: %v calls", name, calls)
		}
		return s
	}
	others := b.size(199, 2)
	alone := crowd("one Backend", 0, "")
	byRule := crowd("other rules", others, "rules: [{apiGroups: [team-%d.example.com], apiVersions: [v1], "+
		"resources: [widgets], operations: [CREATE, UPDATE]}]")
	bySelector := crowd("other selectors", others, "objectSelector: {matchLabels: {team: team-%d}}")
	got := b.interleave(busy, alone, byRule, bySelector)
	b.compare("Gateway CPU for a review: one Backend beside 199 with other rules, against it alone", serverCPU,
		got[byRule], got[alone])
	b.compare("The same beside 199 with other object selectors", serverCPU, got[bySelector], got[alone])
}

func (b *bench) hungBackends() {
	manifests, scripted := b.manifests(b.startTyped(1), "Validator"), harness.StartScripted(b)
	besideHung := func(field string) *setUp {
		g := b.startGateway(manifests + scripted.Manifest("hung", field, "params: {hang: true}"))
		s := b.validating(field, g, 1)
		g.WaitMetric(b, 1, "admitgate_audit_events_total", "backend", "hung", "result", "matched")
		return s
	}
	alone := b.validating("alone", b.startGateway(manifests), 1)
	audit, shadow := besideHung("mode: Audit"), besideHung("shadowOf: "+backendName("Validator", 0))
	got := b.interleave(1, alone, audit, shadow)
	b.compare("Median latency: a validator beside a hung backend in Audit mode, against it alone", latency,
		got[audit], got[alone])
	b.compare("The same beside a hung shadow", latency, got[shadow], got[alone])
}

// againstBaseline shows what this tree's changes cost the reviews that gain nothing from them. Both gateways call the
// same processes, which are built from this tree.
func (b *bench) againstBaseline() {
	pairs := b.size(10, 2)
	measure := func(what, manifests string) {
		setUpFor := func(program string) *setUp {
			s := b.mutating(what, b.startProgram(program, manifests), b.withPairLabels(b.podReview(0), pairs),
				labels(pairs))
			b.addValidation(s, reviewPost(s.gateway.Address, "/validate", b.podReview(0)), pairs)
			return s
		}
		this, other := setUpFor(""), setUpFor(b.baseline())
		got := b.interleave(busy, this, other)
		b.compare("Gateway CPU for a write: "+what+", against the baseline", serverCPU, got[this], got[other])
		b.compare("The same: peak memory", peak, got[this], got[other])
	}
	measure("10 + 10", b.smallManifests(b.startSmall(pairs), "Mutator", "Validator"))
	measure("10 + 10 with whole objects", b.manifests(b.startTyped(pairs), "Mutator", "Validator"))
}
