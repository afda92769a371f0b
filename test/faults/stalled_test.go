//go:build linux

package faults

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestStalledClientsDoNotTakeTheBudget(t *testing.T) {
	t.Parallel()
	g := startGateway(t, harness.GatewayOptions{Backends: harness.StartScripted(t).Manifest("healthy", patient)})
	// Together they announce the default budget, and send none of it.
	for _, c := range []struct{ clients, length int }{{3, 24 << 20}, {96, 256 << 10}} {
		for range c.clients {
			// The interim reply shows that the gateway has begun to read.
			conn := connect(t, g, strings.Replace(headers(c.length), "Host:", "Expect: 100-continue\r\nHost:", 1))
			interim, err := http.ReadResponse(bufio.NewReader(conn), nil)
			harness.Check(t, err)
			harness.Check(t, interim.Body.Close())
		}
	}
	harness.Check(t, allowed(g.TryReview("/validate", pod(t, "web", 0))))
}
