//go:build linux

package bench

import (
	"flag"
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"github.com/admitgate/admitgate/internal/harness"
)

// peer is another policy engine, whose program and CRDs the user supplies. It runs with its defaults, except that it
// listens on loopback, sends no metrics anywhere, logs only errors, and writes neither reports nor native policies.
type peer struct {
	name          string
	program, crds *string
	start         func(site, peer, []rule) *setUp
}

var peers = []peer{
	{
		name:    "Kyverno",
		program: flag.String("kyverno", "", "absolute path of Kyverno's admission controller, built from cmd/kyverno"),
		crds:    flag.String("kyverno-crds", "", "absolute path of a file or folder with Kyverno's CRDs"),
		start:   site.startKyverno,
	},
	{
		name:    "Gatekeeper",
		program: flag.String("gatekeeper", "", "absolute path of Gatekeeper's manager"),
		crds:    flag.String("gatekeeper-crds", "", "absolute path of a file or folder with Gatekeeper's CRDs"),
		start:   site.startGatekeeper,
	},
}

// checkFlags finds a mistake before minutes are spent on other groups. The paths must be absolute, since go test
// runs in the package's folder.
func (p peer) checkFlags() error {
	if *p.program == "" && *p.crds == "" || filepath.IsAbs(*p.program) && filepath.IsAbs(*p.crds) {
		return nil
	}
	return fmt.Errorf("-%s and -%[1]s-crds go together, and each needs an absolute path", strings.ToLower(p.name))
}

func (c site) installCRDs(p peer) {
	c.Kubectl(c, "apply", "--server-side", "--force-conflicts", "--validate=false", "--recursive", "-f", *p.crds).OK(c)
	c.AwaitCRDs(c)
}

// startKyverno runs Kyverno as a replica that is not the leader: the Lease is taken. So its controllers use no CPU in
// the rounds of other set-ups. The webhook is the one that its leader would register, with all the policies in the
// path, but for one namespace.
func (c site) startKyverno(p peer, rules []rule) *setUp {
	const name = "Kyverno, 50 ValidatingPolicies"
	c.installCRDs(p)
	manifests := namespaceManifest("kyverno") + `---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: kyverno, namespace: kyverno}
spec: {holderIdentity: benchmark, leaseDurationSeconds: 86400}
`
	path := "/vpol"
	for _, r := range rules {
		path += "/" + r.Name
		manifests += fmt.Sprintf(`---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: %s}
spec: {validationActions: [Deny], matchConstraints: {resourceRules: %s}, validations: [%s]}
`, r.Name, podCreates, r.validation())
	}
	address, dir := c.freeAddress(), c.certDir()
	s := c.creating(name, distinct, manifests+c.webhooks("Validating", namespaceOf(name), path, address))
	c.Kubectl(c, "create", "secret", "tls", "serving", "--namespace=kyverno",
		"--cert", filepath.Join(dir, "tls.crt"), "--key", filepath.Join(dir, "tls.key")).OK(c)

	command := c.Command(*p.program, "--kubeconfig="+c.Kubeconfig, "-v=0",
		"--webhookServerHost="+host, "--webhookServerPort="+portOf(address),
		"--tlsSecretName=serving", "--caSecretName=unused",
		// Its metrics server listens even if it is disabled.
		"--disableMetrics", "--metricsHost="+host, "--metricsPort=0", "--controllerRuntimeMetricsAddress=0",
		"--enableTracing=false", "--enableTuf=false",
		"--admissionReports=false", "--generateValidatingAdmissionPolicy=false",
		"--omitEvents=PolicyApplied,PolicySkipped", // as its chart does
	)
	command.Env = append(command.Env, "KYVERNO_NAMESPACE=kyverno", "KYVERNO_SERVICEACCOUNT_NAME=kyverno",
		"KYVERNO_DEPLOYMENT=kyverno", "KYVERNO_POD_NAME=kyverno", "INIT_CONFIG=kyverno", "METRICS_CONFIG=metrics")
	s.pids["server"] = []int{command.Start(c).PID()}
	c.awaitRules(s, rules)
	return s
}

// startGatekeeper runs Gatekeeper's webhook, and the controller that makes a CRD for each template. It does not audit.
func (c site) startGatekeeper(p peer, rules []rule) *setUp {
	const name = "Gatekeeper, 50 templates in CEL"
	c.installCRDs(p)
	var templates, constraints string
	for _, r := range rules {
		kind := "Rule" + strings.ReplaceAll(r.Name, "-", "")
		templates += fmt.Sprintf(`---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: %s}
spec:
  crd: {spec: {names: {kind: %s}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      code: [{engine: K8sNativeValidation, source: {validations: [%s]}}]
`, strings.ToLower(kind), kind, r.validation())
		constraints += fmt.Sprintf(`---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: %s
metadata: {name: %s}
spec: {match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}}
`, kind, r.Name)
	}
	address := c.freeAddress()
	s := c.creating(name, distinct, namespaceManifest("gatekeeper-system")+templates+
		c.webhooks("Validating", namespaceOf(name), "/v1/admit", address))

	// Gatekeeper must have a metrics exporter, and that for Prometheus listens on every address. So it gets the
	// one for OTLP, with an interval that never ends, and with a listener of this process as its target.
	collector, err := net.Listen("tcp", anyPort)
	harness.Check(c, err)
	c.Cleanup(func() { _ = collector.Close() })
	s.pids["server"] = []int{c.Command(*p.program, "--log-level=ERROR", "--debug-use-fake-pod",
		"--operation=webhook", "--operation=generate",
		"--host="+host, "--port="+portOf(address), "--health-addr=0",
		"--disable-cert-rotation", "--cert-dir="+c.certDir(),
		"--metrics-backend=opentelemetry", "--otlp-endpoint="+collector.Addr().String(), "--otlp-metric-interval=24h",
		"--enable-external-data=false", "--disable-opa-builtin=http.send",
		"--default-create-vap-for-templates=false", "--default-create-vap-binding-for-constraints=false",
	).Start(c).PID()}

	harness.Eventually(c, func() error {
		served, err := c.Client.ServerResourcesForGroupVersion("constraints.gatekeeper.sh/v1beta1")
		if err == nil && len(served.APIResources) < 2*len(rules) { // Each has a status subresource.
			return fmt.Errorf("Gatekeeper has made only %d CRDs", len(served.APIResources)/2)
		}
		return err
	})
	c.apply(constraints)
	c.awaitRules(s, rules)
	return s
}
