//go:build linux

package bench

import (
	"fmt"
	"net"
	"time"

	"github.com/admitgate/admitgate/internal/harness"
)

// eventHook is a namespace in which the apiserver asks a webhook about each Event.
const eventHook = `---
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: events.example.com
    clientConfig: {url: "https://%[2]s"}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [events], operations: [CREATE, UPDATE]}]
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
`

// refusalsWithEvents sends reviews that are all refused, each for another object, straight to gateways that have a
// real apiserver for their Events.
func (b *bench) refusalsWithEvents() {
	c, manifests := b.startSite(), b.smallManifests(b.startSmall(1), "Validator")
	silent, err := net.Listen("tcp", anyPort)
	harness.Check(b, err)
	b.Cleanup(func() { _ = silent.Close() })
	closing := harness.StartRelay(b, anyPort) // It has no target, so it closes each connection.
	c.apply("---\n{apiVersion: v1, kind: Namespace, metadata: {name: events-taken}}\n" +
		fmt.Sprintf(eventHook, "events-hung", silent.Addr()) +
		fmt.Sprintf(eventHook, "events-refused", closing.Address))

	refusing := func(namespace string, args ...string) *setUp {
		g := harness.StartGateway(b, harness.GatewayOptions{
			Backends: manifests, CA: b.ca,
			Args: append(args, "--listen", anyPort, "--cert-dir", b.certDir(), "--kubeconfig", c.Kubeconfig),
		})
		g.WaitMetric(b, 1, "admitgate_backend_ready")
		review := b.replace(b.podReview(0), `"name":"web","namespace":"shop"`,
			fmt.Sprintf(`"name":%q,"namespace":%q`, serial, namespace))
		p := reviewPost(g.Address, "/validate", review).withImage(badImages[0])
		p.want = []byte(refusal)
		s := b.direct(namespace, g.Process)
		s.posts = []post{p}
		s.through(g)
		return s
	}
	without, with := refusing("events-off"), refusing("events-taken", "--events")
	hung, refused := refusing("events-hung", "--events"), refusing("events-refused", "--events")
	start := time.Now()
	got := b.interleave(1, without, with, hung, refused)
	const total = "admitgate_events_total"
	with.gateway.WaitMetric(b, 1, total, "result", "written")
	b.figure("Writes of Events, for refusals of distinct objects", fmt.Sprintf("%.0f for %.0f refusals in %.0f s",
		with.gateway.Metric(b, total, "result", "written")+with.gateway.Metric(b, total, "result", "failed"),
		with.gateway.Metric(b, "admitgate_reviews_total"), time.Since(start).Seconds()))
	if written := hung.gateway.Metric(b, total, "result", "written") +
		refused.gateway.Metric(b, total, "result", "written"); written > 0 && !b.quick {
		b.Fatalf("%v Events got past the webhooks that should hang and refuse", written)
	}
	b.compare("Median latency of a refusal with Events, against none", latency, got[with], got[without])
	b.compare("The same while the apiserver hangs on Events", latency, got[hung], got[without])
	b.compare("The same while it refuses them", latency, got[refused], got[without])
	b.compare("Gateway CPU for a refusal with Events, against none", serverCPU, got[with], got[without])
}
