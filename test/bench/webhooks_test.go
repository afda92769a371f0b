//go:build linux

package bench

import (
	"bytes"
	"fmt"

	"github.com/admitgate/admitgate/internal/harness"
)

// againstWebhooks compares pairs of a mutator and a validator, each pair in a process of its own, with native webhooks
// that do the same.
func (b *bench) againstWebhooks() {
	c := b.startSite()
	c.wantHTTP1()
	pairs := b.size(10, 2)
	hooks, typed, small := b.startNative(pairs), b.startTyped(pairs), b.startSmall(pairs)
	views := b.smallManifests(small, "Mutator", "Validator")

	none := c.creating("No webhook", distinct, "")
	native := c.nativePairs("20 native webhooks", distinct, hooks)
	nativeRepeated := c.nativePairs("20 native webhooks, one Deployment", repeated, hooks)
	nativeSmall := c.nativePairs("20 native webhooks with small structs", distinct, b.startNative(pairs, "--small"))
	gateway := c.gatewayPairs("10 + 10", distinct, small, b.startGateway(views))
	gatewayRepeated := c.gatewayPairs("10 + 10, one Deployment", repeated, small, b.startGateway(views))
	baseline := c.gatewayPairs("10 + 10 on the baseline", distinct, small, b.startProgram(b.baseline(), views))
	streams := c.gatewayPairs("10 + 10 with streams", distinct, small, b.startGateway(streaming(views)))
	whole := c.gatewayPairs("10 + 10 with whole objects", distinct, typed,
		b.startGateway(b.manifests(typed, "Mutator", "Validator")))
	nativeOne := c.nativePairs("2 native webhooks", distinct, hooks[:1])
	gatewayOne := c.gatewayPairs("1 + 1", distinct, small[:1],
		b.startGateway(b.smallManifests(small[:1], "Mutator", "Validator")))

	got := b.explained(busy, none, nativeOne, gatewayOne, native, nativeSmall, whole, streams, gateway, baseline,
		nativeRepeated, gatewayRepeated)
	const writes = "Writes a second: 10 mutators + 10 validators, against 20 native webhooks"
	b.compare(writes, rate, got[gatewayRepeated], got[nativeRepeated])
	b.compare(writes, rate, got[gateway], got[native])
	b.compare("The same with `grpc.streaming`", rate, got[streams], got[native])
	b.compare("The same with whole objects", rate, got[whole], got[native])
	b.compare("Writes a second: 10 + 10, against native webhooks that decode as little", rate, got[gateway],
		got[nativeSmall])
	b.compare("Writes a second: 10 + 10, against the baseline", rate, got[gateway], got[baseline])
	b.compare("Writes a second: 1 + 1, against 2 native webhooks", rate, got[gatewayOne], got[nativeOne])

	alone := b.explained(1, native, gateway, nativeRepeated, gatewayRepeated)
	const median = "Median latency: 10 + 10, against 20 native webhooks"
	b.compare(median, latency, alone[gatewayRepeated], alone[nativeRepeated])
	b.compare(median, latency, alone[gateway], alone[native])
	b.highest("Gateway's peak memory: 10 + 10", peak, got[gatewayRepeated], alone[gatewayRepeated])
	b.highest("Gateway's peak memory: 10 + 10", peak, got[gateway], alone[gateway], got[streams], got[whole])
}

func (c site) nativePairs(name string, pods podKind, hooks []*harness.Backend) *setUp {
	var addresses []string
	for _, hook := range hooks {
		addresses = append(addresses, hook.Address)
	}
	s := c.pairsAt(name, pods, hooks, addresses...)
	c.wantRefusals(s, s.posts[0], "denied", 1) // The apiserver reports only the first.
	return s
}

func (c site) gatewayPairs(name string, pods podKind, pairs []*harness.Backend, g *harness.Gateway) *setUp {
	s := c.pairsAt(name, pods, pairs, g.Address)
	c.wantRefusals(s, s.posts[0], "denied", len(pairs))
	s.through(g)
	c.Cleanup(func() { c.wantNoMisses(g) })
	return s
}

// pairsAt returns a set-up whose Pods go to /mutate and /validate at each address, once both are in force.
func (c site) pairsAt(name string, pods podKind, pairs []*harness.Backend, addresses ...string) *setUp {
	s := c.creating(name, pods, c.webhooks("Mutating", namespaceOf(name), "/mutate", addresses...)+
		c.webhooks("Validating", namespaceOf(name), "/validate", addresses...))
	s.pids["backends"] = pids(pairs)
	create := &s.posts[0]
	create.want = fmt.Appendf(nil, `%q:"yes"`, label(len(pairs)-1))
	if pods == distinct {
		create.body = c.withPairLabels(create.body, len(pairs))
	}

	var reply bytes.Buffer
	harness.Eventually(c, func() error { return s.send(*create, &reply) })
	c.wantLabels(s, reply.Bytes(), labels(len(pairs)))
	c.awaitRefusal(s, create.withImage(badImages[0]), refusal)
	return s
}
