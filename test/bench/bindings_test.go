//go:build linux

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

// boundCluster is a replica of the chart on a cluster of its own, in which each namespace binds one offer of cel.
type boundCluster struct {
	*release.Release
	replica *release.Replica
	cel     *harness.Backend
}

// manyBindings sends the reviews to each namespace in turn, so that no cache can make one binding stand for all.
func (b *bench) manyBindings() {
	namespaces := b.size(1000, 3)
	c := b.startBound()
	entriesForOne := c.entries(b)
	start := time.Now()
	c.bind(b, namespaces)
	took := time.Since(start)
	if entries := c.entries(b); entries != entriesForOne {
		b.Fatalf("more bindings have changed the webhook entries:\n%s\n%s", entriesForOne, entries)
	}

	many := b.inEachNamespace(c.replica.Gateway, namespaces)
	one := many
	if !b.quick { // It needs a second control plane.
		one = b.inEachNamespace(b.startBound().replica.Gateway, 1)
	}
	got := b.interleave(busy, one, many)
	b.compare("Gateway CPU for a review: 1,000 namespaces that each bind `cel`, against one", serverCPU, got[many],
		got[one])
	b.highest("The same: the gateway's peak memory", peak, got[many])
	b.figure("The same: the peak memory of `cel`", fmt.Sprintf("%d MiB", harness.PeakMemory(b, c.cel.PID())>>20))
	b.figure("The same: time until all bindings are Ready", fmt.Sprintf("%.1f s", took.Seconds()))
}

// startBound returns a cluster with one binding.
func (b *bench) startBound() *boundCluster {
	c := &boundCluster{Release: b.install(), cel: harness.StartBundled(b, "cel")}
	c.replica = c.Start(harness.GatewayOptions{Env: b.pauses()})
	c.Route(c.replica)
	c.Trust(c.replica)
	c.Apply(c.cel.Manifest("offer", "offeredTo: {namespaceSelector: {}}", patient, "rules: "+podCreates))
	c.Await("offer", "InForce")
	c.bind(b, 1)
	return c
}

// bind gives each of the first namespaces a binding with params of its own, and waits until all are Ready.
func (c *boundCluster) bind(b *bench, namespaces int) {
	var creates errgroup.Group
	creates.SetLimit(8)
	for i := range namespaces {
		creates.Go(func() error {
			team := teamName(i)
			err := ensure(c.Release, "/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q}}`, team))
			if err != nil {
				return err
			}
			path := "/apis/admitgate.io/v1/namespaces/" + team + "/namespacedadmissionbackends"
			return ensure(c.Release, path, fmt.Sprintf(`{
"apiVersion": "admitgate.io/v1", "kind": "NamespacedAdmissionBackend", "metadata": {"name": "tags"},
"spec": {"backendName": "offer", "params": {"validations": [{"name": "tags", "matchRules": %s, "message": "%s, says %s",
  "expression": "object.spec.containers.all(c, c.image.contains(':') && !c.image.endsWith(':latest'))"}]}}}`,
				podCreates, refusal, team))
		})
	}
	harness.Check(b, creates.Wait())
	c.AwaitObject(release.Binding(teamName(namespaces-1), "tags"), "InForce") // A list costs much more.
	harness.Eventually(b, func() error {
		reasons := c.Kubectl(b, "get", "namespacedadmissionbackends", "-A", "-o",
			`jsonpath={.items[*].status.conditions[?(@.type=="Ready")].reason}`).OK(b)
		if ready := strings.Count(reasons, "InForce"); ready < namespaces {
			return fmt.Errorf("%d bindings are Ready", ready)
		}
		return nil
	})
}

func teamName(i int) string {
	return fmt.Sprintf("team-%04d", i)
}

// inEachNamespace returns a set-up whose every binding has shown that it refuses.
func (b *bench) inEachNamespace(g *harness.Gateway, namespaces int) *setUp {
	s := b.direct(fmt.Sprint(namespaces, " bindings"), g.Process)
	s.client = b.newClient(g.Client.Transport.(*http.Transport).TLSClientConfig)
	s.gateway = g
	review := b.podReview(0)
	var captured admissionv1.AdmissionReview
	harness.Check(b, json.Unmarshal(review, &captured))
	posts := make([]post, namespaces)
	for i := range posts {
		moved := bytes.ReplaceAll(review, fmt.Appendf(nil, `"namespace":%q`, captured.Request.Namespace),
			fmt.Appendf(nil, `"namespace":%q`, teamName(i)))
		posts[i] = reviewPost(g.Address, "/validate", moved)
		b.wantRefusals(s, posts[i], "says "+teamName(i), 1)
	}
	var turn atomic.Int64
	s.before = func() error {
		return s.send(posts[int(turn.Add(1))%namespaces], &bytes.Buffer{})
	}
	return s
}

// entries returns what the validating webhook entries match.
func (c *boundCluster) entries(b *bench) string {
	const fields = `jsonpath={range .items[*].webhooks[*]}{.name} {.rules} {.matchConditions} {.namespaceSelector} ` +
		`{.failurePolicy} {.timeoutSeconds}{"\n"}{end}`
	return c.Kubectl(b, "get", "validatingwebhookconfigurations", "-o", fields).OK(b)
}
