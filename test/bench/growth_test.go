//go:build linux

package bench

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"strings"

	"github.com/admitgate/admitgate/internal/harness"
)

// The rows in this file compare what a backend or a requester controls with ten times as much.

func (b *bench) growth() {
	b.round /= 3 // These ratios are large, so they need little precision.
	typed := b.manifests(b.startTyped(1), "Mutator")
	b.grows("Gateway CPU: an object of 1 MB, against 0.1 MB", 100_000, func(size int) *setUp {
		return b.mutating("large object", b.startGateway(typed), b.podReview(size), labels(1))
	})
	b.grows("Gateway CPU: a patch of 10,000 labels, against 1,000", 1000, func(size int) *setUp {
		keys := labels(1)
		for i := range size - 1 {
			keys = append(keys, fmt.Sprintf("%s-%d", label(0), i))
		}
		g := b.startGateway(b.manifests(b.startTyped(1, "--more-labels", fmt.Sprint(size-1)), "Mutator"))
		return b.mutating("long patch", g, b.podReview(0), keys)
	})

	scripted := harness.StartScripted(b)
	withScript := func(path, want string, review []byte, fields ...string) *setUp {
		g := b.startGateway(scripted.Manifest("scripted", append(fields, patient)...))
		return b.measured(g.Process, g, path, review, want)
	}
	patchOf := func(operation string, times int) string {
		return `params: {"patch": [{"op":"add","path":"/spec/x","value":[]}` + strings.Repeat(","+operation, times) +
			"]}"
	}
	b.grows("Gateway CPU: a reply of 20 MB, against 2 MB", 2_000_000, func(size int) *setUp {
		return withScript("/validate", "scripted: ....", b.podReview(0), fmt.Sprintf("params: {padding: %d}", size))
	})
	b.grows("Gateway CPU: 5,000 copies in a patch with take-back, against 500", 500, func(size int) *setUp {
		return withScript("/mutate", "JSONPatch", harness.Captured(b, "deployment-create"),
			"mutation: {takeBack: true}", patchOf(`{"op":"copy","from":"/spec/selector","path":"/spec/x/-"}`, size))
	})
	b.grows("Gateway CPU: 50,000 inserts at the front of a list, against 5,000", 5000, func(size int) *setUp {
		return withScript("/mutate", "JSONPatch", b.podReview(0),
			patchOf(`{"op":"add","path":"/spec/x/0","value":0}`, size))
	})
	b.grows("Gateway CPU: 140 senders that connect and stall before each review, against 14", 14,
		func(size int) *setUp {
			s := withScript("/validate", `"allowed":true`, b.podReview(0))
			s.before = b.stall(s.gateway, size)
			return s
		})
	b.grows("CPU of `cel`: a loop over 20,000 variables, against 2,000", 2000, func(size int) *setUp {
		env := strings.Repeat(`{"name":"GOOD","value":"x"},`, size-1) + `{"name":"` + serial + `"},`
		review := b.replace(b.podReview(0), `"env":[`, `"env":[`+env)
		return b.withCEL(1, "pods", "object.spec.containers.all(c, c.?env.orValue([]).all(e, e.name != 'BAD'))", review)
	})
	b.grows("CPU of `cel`: ten Backends on 60,000 keys, against 6,000", 6000, func(size int) *setUp {
		return b.withCEL(b.size(10, 2), "configmaps", "size(object.data) >= size(oldObject.data)",
			configMapUpdate(size))
	})
}

// grows compares two set-ups, each with processes of its own. TestSetUpsWork starts only the smaller.
func (b *bench) grows(measure string, size int, start func(size int) *setUp) {
	small := start(size)
	large := small
	if !b.quick {
		large = start(10 * size)
	}
	got := b.interleave(1, small, large)
	b.compare(measure, serverCPU, got[large], got[small])
	b.compare("The same: median latency", latency, got[large], got[small])
	b.compare("The same: peak memory", peak, got[large], got[small])
}

// measured sends a review to the gateway, and takes the CPU and memory of server.
func (b *bench) measured(server *harness.Process, g *harness.Gateway, path string, review []byte, want string) *setUp {
	s := b.direct(path, server)
	s.gateway = g
	if !bytes.Contains(review, []byte(`"kind":"Pod"`)) {
		s.pods = noPods
	}
	p := reviewPost(g.Address, path, review)
	p.want = []byte(want)
	s.posts = []post{p}
	return s
}

func (b *bench) withCEL(backends int, resource, expression string, review []byte) *setUp {
	cel := harness.StartBackend(b, harness.Command{
		Path: harness.Binary(b, "cmd/admitgate-backend"), Args: []string{"cel", "--plaintext"},
	})
	var manifests string
	for i := range backends {
		manifests += cel.Manifest(fmt.Sprint("cel-", i), patient, fmt.Sprintf(
			`params: {validations: [{name: v%d, expression: %q, matchRules: [{apiGroups: [""], apiVersions: [v1], `+
				`resources: [%s], operations: ["*"]}]}]}`, i, expression, resource))
	}
	g := b.startGateway(manifests)
	b.Cleanup(func() { g.WaitMetric(b, 1, "admitgate_backend_calls_total", "backend", "cel-0") })
	return b.measured(cel.Process, g, "/validate", review, `"allowed":true`)
}

func configMapUpdate(keys int) []byte {
	var data strings.Builder
	for i := range keys {
		fmt.Fprintf(&data, `"key-%06d":"v",`, i)
	}
	return fmt.Appendf(nil,
		`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",
  "request":{"uid":"1","operation":"UPDATE","name":"keys","namespace":"shop",
"kind":{"version":"v1","kind":"ConfigMap"},"resource":{"version":"v1","resource":"configmaps"},"object":%s,
  "oldObject":%[1]s}}`,
		`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"keys","namespace":"shop"},"data":{`+data.String()+
			`"last":"`+serial+`"}}`)
}

// stall returns a step in which so many senders take the place of the last ones, and each sends an
// eighth of its review.
func (b *bench) stall(g *harness.Gateway, senders int) func() error {
	const length = 768 << 10
	start := fmt.Sprintf(
		"POST /validate HTTP/1.1\r\nHost: gateway\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%*s",
		length, length/8, "")
	var open []*tls.Conn
	hangUp := func() {
		for _, conn := range open {
			_ = conn.Close()
		}
		open = nil
	}
	b.Cleanup(hangUp)
	return func() error {
		hangUp()
		for range senders {
			conn, err := tls.Dial("tcp", g.Address, b.ca.ClientConfig())
			if err != nil {
				return err
			}
			open = append(open, conn)
			if _, err := io.WriteString(conn, start); err != nil {
				return err
			}
		}
		return nil
	}
}
