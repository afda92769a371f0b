// Package e2e tests the built programs as separate processes, most of them
// behind a real kube-apiserver.
package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// The tests run side by side on one control plane. One that registers webhooks
// for more than its own namespaces needs cluster.Start.
var shared cluster.Shared

func TestMain(m *testing.M) {
	shared.Flags = []string{"--audit-policy-file=testdata/audit-policy.yaml"}
	os.Exit(shared.Run(m))
}

// patient is the timeout of a backend that should answer, even on a busy machine.
const patient = "timeout: 20s"

// only selects the objects that configMap makes under that name.
func only(name string) string {
	return "objectSelector: {matchLabels: {case: " + name + "}}"
}

func configMap(namespace, name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s, labels: {case: %[2]s}}}",
		namespace, name)
}

// behindAPIServer starts a gateway, and has the shared control plane call it in
// the given AdmissionReview version. It makes the first of the namespaces, and
// sends the gateway the writes to all of them.
func behindAPIServer(
	t *testing.T, options harness.GatewayOptions, version string, namespaces ...string,
) (*cluster.Cluster, *harness.Gateway) {
	t.Helper()
	c, name, probe := shared.Get(t), namespaces[0], harness.StartScripted(t)
	c.Objects.CreateNamespaces(t, name)
	options.Backends += probe.Manifest("probe-mutate", patient, only("probe"),
		"params: {roles: [Mutator], warnings: [reached]}") +
		probe.Manifest("probe-validate", patient, only("probe"), "params: {warnings: [reached]}")
	g := harness.StartGateway(t, options)

	var webhooks string
	for kind, path := range map[string]string{"Mutating": "mutate", "Validating": "validate"} {
		webhooks += fmt.Sprintf(`---
apiVersion: admissionregistration.k8s.io/v1
kind: %sWebhookConfiguration
metadata: {name: %s}
webhooks:
  - name: %s.admitgate.io
    clientConfig: {url: "https://%s/%[3]s", caBundle: %[5]s}
    admissionReviewVersions: [%s]
    namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [%s]}]}
    rules: # No selector would keep out the cluster-scoped objects of other tests.
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: ["*"]}
    sideEffects: NoneOnDryRun
    timeoutSeconds: 30
`, kind, name, path, g.Address, base64.StdEncoding.EncodeToString(g.CA.PEM), version, strings.Join(namespaces, ", "))
	}
	c.Objects.Create(t, webhooks).OK(t)
	t.Cleanup(func() { c.Objects.Delete(t, webhooks).OK(t) })
	harness.Eventually(t, func() error {
		return harness.Lacks(c.Objects.DryRun().Create(t, configMap(name, "probe")).Stderr,
			"probe-mutate: reached", "probe-validate: reached")
	})
	return c, g
}
