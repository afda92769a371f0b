// Package certs tests TLS on both sides of the gateway, with real processes.
package certs

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// shared is for tests whose registrations cover nothing that another one writes.
var shared cluster.Shared

func TestMain(m *testing.M) {
	os.Exit(shared.Run(m))
}

// bound returns a Backend for the cel backend, which denies any Pod with "reached". It
// fails open, so that a gateway is ready without it.
func bound(name, grpc string) string {
	return fmt.Sprintf(`---
{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: %s},
 spec: {grpc: {%s}, timeout: 20s, failurePolicy: Ignore, reuseAnswers: 0s, params: {validations: [
  {name: never, expression: "false", message: reached,
   matchRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}]}}}
`, name, grpc)
}

func caBundle(ca *harness.CA) string {
	return "caBundle: " + base64.StdEncoding.EncodeToString(ca.PEM)
}

// reached returns the backends of bound that a review gets to.
func reached(t *testing.T, g *harness.Gateway) string {
	t.Helper()
	var names []string
	refusal := g.Review(t, "/validate?timeout=30s", harness.Captured(t, "pod-create")).Result
	if refusal == nil {
		return ""
	}
	for denial := range strings.SplitSeq(refusal.Message, "; ") {
		if name, _, _ := strings.Cut(denial, ":"); strings.HasSuffix(denial, "reached") {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

func awaitReached(t *testing.T, g *harness.Gateway, want string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := reached(t, g); got != want {
			return fmt.Errorf("reached %q, want %q", got, want)
		}
		return nil
	})
}

// awaitCause waits until the log says why a backend is not ready.
func awaitCause(t *testing.T, g *harness.Gateway, backend, want string) {
	t.Helper()
	harness.Eventually(t, func() error {
		entries := g.Log.Find("backend not ready", "backend", backend)
		for _, entry := range entries {
			if strings.Contains(entry.Text("cause"), want) {
				return nil
			}
		}
		return fmt.Errorf("%s: got %v, want the cause %q", backend, entries, want)
	})
}
