//go:build linux

package bench

import (
	"fmt"
	"os/exec"
	"slices"

	"github.com/admitgate/admitgate/internal/harness"
)

// The rows in this file send reviews straight to the server, with no apiserver.

func (b *bench) oneValidator() {
	peer := func(name string, server *harness.Backend, path string) *setUp {
		s := b.direct(name, server.Process)
		b.addValidation(s, reviewPost(server.Address, path, b.podReview(0)), 1)
		return s
	}
	gateway := b.validating("gateway", b.startGateway(b.manifests(b.startTyped(1), "Validator")), 1)
	native := peer("controller-runtime", b.startNative(1)[0], "/validate")
	setUps := []*setUp{gateway, native}
	_, noOPA := exec.LookPath(*opaFlag)
	if noOPA == nil {
		setUps = append(setUps, peer("OPA", b.startOPA(), "/"))
	}
	got := b.interleave(busy, setUps...)
	b.compare("Gateway CPU for a review with one validator, against controller-runtime's validator", serverCPU, got[gateway], got[native], atMost(0.4))
	const againstOPA = "The same, against OPA's server"
	if noOPA == nil {
		b.compare(againstOPA, serverCPU, got[gateway], got[setUps[2]], noTarget)
	} else {
		b.row(againstOPA, "not run", "OPA is not installed", noTarget(0))
	}
}

func (b *bench) mutatorsAgainstValidators() {
	g := b.startGateway(b.manifests(b.startTyped(10), "Mutator", "Validator"))
	mutators, validators := b.mutating("10 mutators", g, b.podReview(0), labels(10)), b.validating("10 validators", g, 10)
	got := b.interleave(busy, mutators, validators)
	b.compare("Gateway CPU with 10 mutators, against 10 validators", serverCPU, got[mutators], got[validators], atMost(1.5))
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
	alone := crowd("one Backend", 0, "")
	byRule := crowd("other rules", 199, "rules: [{apiGroups: [team-%d.example.com], apiVersions: [v1], resources: [widgets], operations: [CREATE, UPDATE]}]")
	bySelector := crowd("other selectors", 199, "objectSelector: {matchLabels: {team: team-%d}}")
	got := b.interleave(busy, alone, byRule, bySelector)
	b.compare("Gateway CPU with 200 Backends of which one matches, against that one alone: the others' rules differ", serverCPU, got[byRule], got[alone], atMost(1.1))
	b.compare("The same: the others cover Pods, and their object selectors differ", serverCPU, got[bySelector], got[alone], atMost(1.1))
}

func (b *bench) largeObject() {
	manifests := b.manifests(b.startTyped(1), "Mutator")
	b.tenfold("an object of 1 MB, against 0.1 MB", 100_000, func(size int) (*harness.Gateway, []byte, []string) {
		return b.startGateway(manifests), b.podReview(size), labels(1)
	})
}

func (b *bench) longPatch() {
	b.tenfold("a patch of 10,000 labels, against 1,000", 1000, func(size int) (*harness.Gateway, []byte, []string) {
		keys := labels(1)
		for i := range size - 1 {
			keys = append(keys, fmt.Sprintf("%s-%d", label(0), i))
		}
		return b.startGateway(b.manifests(b.startTyped(1, "--more-labels", fmt.Sprint(size-1)), "Mutator")), b.podReview(0), keys
	})
}

// tenfold compares a mutation with one ten times its size, each in a gateway of its own.
func (b *bench) tenfold(what string, size int, start func(size int) (g *harness.Gateway, review []byte, added []string)) {
	setUpFor := func(size int) *setUp {
		g, review, added := start(size)
		s := b.mutating(fmt.Sprint("size ", size), g, review, added)
		s.gateway = g
		return s
	}
	small, large := setUpFor(size), setUpFor(10*size)
	got := b.interleave(1, small, large)
	b.compare("Median latency, 1 client, with "+what, latency, got[large], got[small], atMost(12))
	b.compare("The same: gateway CPU for a review", serverCPU, got[large], got[small], atMost(12))
	b.compare("The same: bytes that the gateway allocates for a review", allocated, got[large], got[small], atMost(12))
	b.compare("The same: the gateway's peak resident memory", peak, got[large], got[small], atMost(12))
}

func (b *bench) residentMemory() {
	g := b.startGateway(b.manifests(b.startTyped(10), "Mutator", "Validator"))
	s := b.mutating("20 backends", g, b.podReview(0), labels(10))
	b.addValidation(s, reviewPost(g.Address, "/validate", b.podReview(0)), 10)
	s.gateway = g
	highest := slices.Max(peak.values(b.interleave(busy, s)[s]))
	b.row("Peak resident MiB of the gateway, 16 clients, 10 mutators + 10 validators", "", fmt.Sprintf(peak.format, highest), atMost(80)(highest))
}

func (b *bench) hungAudit() {
	manifests := b.manifests(b.startTyped(1), "Validator")
	g := b.startGateway(manifests + harness.StartScripted(b).Manifest("hung", "mode: Audit", "params: {hang: true}"))
	with, without := b.validating("hung Audit backend", g, 1), b.validating("no Audit backend", b.startGateway(manifests), 1)
	g.WaitMetric(b, 1, "admitgate_audit_events_total", "backend", "hung", "result", "matched")
	got := b.interleave(1, with, without)
	b.compare("Median latency, 1 client, one validator and a hung backend in Audit mode, against the validator alone", latency, got[with], got[without], noTarget)
}
