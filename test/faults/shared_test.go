//go:build linux

package faults

import (
	"fmt"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

// untilShared repeats a review until its audit annotations are those of one shared call. A gateway that is
// short of CPU may send some calls alone. Each review must be allowed.
func untilShared(t *testing.T, g *harness.Gateway, review []byte, want map[string]string) {
	t.Helper()
	harness.Eventually(t, func() error {
		response, err := g.TryReviewWithin(t.Context(), "/validate", review, longest)
		harness.Check(t, allowed(response, err))
		for key, value := range want {
			if got := response.AuditAnnotations[key]; got != value {
				return fmt.Errorf("%s is %q, want %q", key, got, value)
			}
		}
		return nil
	})
}

func TestAHungRuleInASharedCallFailsOnlyItsOwnBackend(t *testing.T) {
	t.Parallel()
	replicas, _ := harness.StartReplicas(t, 1, "--plaintext")
	server := replicas[0]
	g := startGateway(t, harness.GatewayOptions{
		Backends: server.Manifest("a", patient, "params: {find: alice}") +
			server.Manifest("hung", "timeout: 2s", "failurePolicy: Ignore", "roles: [Validator]",
				"params: {delay: 1h}") +
			server.Manifest("z", patient, "params: {find: nobody}"),
	})
	untilShared(t, g, pod(t, "web", 0), map[string]string{
		"a.found": "true in Stream", "z.found": "false in Stream", "failed-open-validators": "hung: timeout",
	})
	g.WaitMetric(t, 1, failures, "backend", "hung", "cause", "timeout")
	wantMetric(t, g, 0, failures, "backend", "a")
	wantMetric(t, g, 0, failures, "backend", "z")
}

func TestEachBackendOfASharedCallSeesOnlyWhatItIsGranted(t *testing.T) {
	t.Parallel()
	replicas, _ := harness.StartReplicas(t, 1, "--plaintext")
	const find, secretData = "params: {find: ZHVtbXktdmFsdWU=}", "include: [SecretData]"
	g := startGateway(t, harness.GatewayOptions{
		Backends: replicas[0].Manifest("granted", patient, find, secretData) +
			replicas[0].Manifest("plain", patient, find) +
			replicas[0].Manifest("pinned", patient, find, secretData, "reads: [/metadata]"),
	})
	untilShared(t, g, harness.Captured(t, "secret-create"), map[string]string{
		"granted.found": "true in Stream", "plain.found": "false in Stream", "pinned.found": "false in Stream",
	})
}
