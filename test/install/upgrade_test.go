package install

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
	charts "github.com/admitgate/admitgate/test/internal/release"
)

// site is a cluster in which the chart's gateway and backends run as processes.
type site struct {
	*charts.Release
	t       *testing.T
	dns     *harness.DNS
	node    *charts.Node
	replica *charts.Replica
}

func newSite(t *testing.T, r *charts.Release) *site {
	dns := harness.StartDNS(t)
	return &site{Release: r, t: t, dns: dns, node: charts.NewNode(t, r.Cluster, dns, r.Namespace)}
}

// startReplica runs a replica of the gateway in a new Pod.
func (s *site) startReplica(v charts.Version) *charts.Replica {
	s.t.Helper()
	pod := s.AddPod("gateway")
	// A Pod that stayed would hold back Ready in the next test. One that was stopped is gone already.
	s.t.Cleanup(func() {
		_ = s.Client.CoreV1().Pods(s.Namespace).Delete(context.Background(), pod.Name, metav1.DeleteOptions{})
	})
	return s.StartInPod(pod, harness.GatewayOptions{
		Program: v.Gateway, Args: []string{"--dns-server", s.dns.Address},
	})
}

// rollGateway replaces the gateway's replica, once its successor is ready.
func (s *site) rollGateway(v charts.Version) {
	s.t.Helper()
	next := s.startReplica(v)
	s.Route(next)
	if s.replica != nil {
		s.replica.Stop(s.t)
	}
	s.replica = next
	next.AwaitLead(s.t)
}

// admitsGood returns an error unless a good ConfigMap is admitted.
func (s *site) admitsGood() error {
	return s.TryCreate(configMaps, `{"metadata": {"name": "good"}}`)
}

// deniesBad returns an error unless the Backend denies a bad ConfigMap.
func (s *site) deniesBad(backend string) error {
	err := s.TryCreate(configMaps, `{"metadata": {"name": "bad"}}`)
	return harness.Lacks(fmt.Sprint(err), backend+": the name is bad")
}

// keepWriting tries a good ConfigMap, a bad one and any further writes again and again beside the test.
func (s *site) keepWriting(backend string, further ...func() error) *harness.Repeater {
	deniesBad := func() error { return s.deniesBad(backend) }
	return harness.Repeat(s.t, 100*time.Millisecond, append(further, s.admitsGood, deniesBad)...)
}

// noBadNames holds the params of cel for a Backend that site.deniesBad can check.
const noBadNames = `params: {validations: [{name: name, message: the name is bad,
  expression: "object.metadata.name != 'bad'",
  matchRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]}]}`

// upgrade runs `helm upgrade` with the release's own values and this chart's defaults.
func (s *site) upgrade(values ...string) harness.Result {
	s.t.Helper()
	return s.Helm(s.t, "upgrade", s.Name, chart(s.t), "--namespace", s.Namespace, "--reset-then-reuse-values",
		withoutOpenAPI, "--set", strings.Join(values, ","))
}

func TestTheUpgradeToMutualTLSAndItsRollbackFailNoWrite(t *testing.T) {
	t.Parallel()
	last, current := charts.Last(t), charts.Current(t)
	s := newSite(t, charts.Install(t, cluster.Start(t), "admitgate", last.Chart, "backendDefaults.replicas=1"))
	s.node.Roll(last)
	s.rollGateway(last)
	plaintext := func(name string) string {
		return fmt.Sprintf(`grpc: {address: "admitgate-%s.admitgate.svc:9000", plaintext: true}`, name)
	}
	s.Apply(charts.Backend("require-team").Manifest(plaintext("cel"), patient, noBadNames))
	s.Apply(charts.Backend("replica-limit").Manifest(plaintext("replica-limit"), patient))
	s.Await("require-team", "InForce")
	s.Await("replica-limit", "InForce")
	writes := s.keepWriting("require-team", func() error {
		return s.TryCreate("/apis/apps/v1/namespaces/default/deployments",
			`{"metadata": {"name": "a"}, "spec": {"selector": {"matchLabels": {"a": "b"}},
  "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}}}`)
	})

	refused := s.upgrade("image.tag=v2")
	harness.WantRefusal(t, refused, "For replica-limit, require-team: add --set backendTLS.alsoServe=plaintext",
		"For replica-limit: add --set backends.replica-limit.enabled=true")
	if strings.Contains(refused.Stderr, "env-injector") {
		t.Errorf("no Backend uses env-injector: %s", refused.Stderr)
	}
	// This keeps the last chart's defaults, and lacks every value that is new.
	kept := s.Helm(t, "upgrade", s.Name, chart(t), "--namespace", s.Namespace, "--reuse-values", "--dry-run=server",
		withoutOpenAPI).OK(t)
	harness.WantText(t, kept, "admitgate-env-injector", `cel={"address":"admitgate-cel-pods.admitgate.svc:9000","plain`)

	docs := &manual{t: t, cluster: s.Cluster, page: "docs/upgrade.md", rollOut: func() {
		s.rollGateway(current)
		s.node.Roll(current)
		writes.Pass(2)
	}}
	docs.run("alsoServe=plaintext")
	harness.WantRefusal(t, s.upgrade("backendTLS.alsoServe="), "require-team: add --set backendTLS.alsoServe=plaintext")
	docs.run(`"bundled":"cel"`)
	// These steps do not change the gateway's Pods.
	docs.rollOut = func() {
		s.node.Roll(current)
		writes.Pass(2)
	}
	docs.run("alsoServe=\n")
	wantOnlyTheGateway(s, s.node.Pods("admitgate-cel")[0])
	harness.WantRefusal(t, s.upgrade("backends.cel.enabled=false", "backendTLS.mode=plaintext"),
		"For require-team: add --set backends.cel.enabled=true", "keep backendTLS.mode=selfManaged")

	// The way back must not depend on step 3 being the last revision.
	s.upgrade("image.tag=v2").OK(t)
	docs.run("--reset-then-reuse-values --set backendTLS.alsoServe=plaintext")
	s.Kubectl(t, "get", "service/admitgate-cel", "--namespace", s.Namespace).OK(t)
	docs.run(`"bundled":null`)
	docs.rollOut = func() {
		s.node.Roll(last)
		s.rollGateway(last)
		writes.Pass(2)
	}
	docs.run("helm rollback admitgate 1")
	s.Await("require-team", "InForce")
	writes.Pass(2)
	t.Logf("%d rounds of writes", writes.Stop())
}

func TestABackendOfTheLastChartMovesToMutualTLSAndBackWithoutAFailedWrite(t *testing.T) {
	last, current := charts.Last(t), charts.Current(t)
	s := sharedSite(t)
	s.rollGateway(current)
	values := harness.WriteFile(t, t.TempDir()+"/values.yaml", `
image: {repository: registry.example.com/admitgate, tag: v1}
command: [/admitgate-backend]
extraArgs: [cel]
replicas: 1
backend: {spec: {`+patient+`, `+noBadNames+`}}`)
	s.Helm(t, "install", "image-policy", last.Chart+"/../backend", "--namespace=image-policy", "--create-namespace",
		"--values", values, withoutOpenAPI).OK(t)
	node := charts.NewNode(t, s.Cluster, s.dns, "image-policy")
	node.Roll(current)
	s.Await("image-policy", "InForce")
	writes := s.keepWriting("image-policy")

	upgrade := func(values string) harness.Result {
		return s.Helm(t, "upgrade", "image-policy", harness.Path(t, "deploy/helm/backend"), "--namespace=image-policy",
			"--reset-then-reuse-values", "--set", values, withoutOpenAPI)
	}
	harness.WantRefusal(t, upgrade("replicas=1"), "backendTLS.mode=plaintext", "backendTLS.alsoServe=selfManaged")
	docs := &manual{t: t, cluster: s.Cluster, page: "docs/deploying-a-server.md", rollOut: func() {
		node.Roll(current)
		writes.Pass(2)
	}}
	docs.run("alsoServe=selfManaged")
	harness.WantRefusal(t, upgrade("backendTLS.mode=selfManaged,backendTLS.alsoServe="), "alsoServe=plaintext")
	docs.run("alsoServe=plaintext")
	docs.run("alsoServe=\n")
	wantOnlyTheGateway(s, node.Pods("image-policy")[0])

	for _, revision := range []string{"3", "2", "1"} {
		s.Helm(t, "rollback", "image-policy", revision, "--namespace=image-policy").OK(t)
		docs.rollOut()
		s.Await("image-policy", "InForce")
	}
	writes.Stop()
	wantEmergencyStepsToLeaveHelmWorking(s)
}

// wantEmergencyStepsToLeaveHelmWorking changes fields that Helm 4 owns, as docs/troubleshooting.md says.
func wantEmergencyStepsToLeaveHelmWorking(s *site) {
	t := s.t
	docs := &manual{t: t, cluster: s.Cluster, page: "docs/troubleshooting.md", names: []string{
		"NAME", "image-policy", "deployment admitgate -n admitgate", "deployment image-policy -n image-policy",
	}}
	emergency := func() {
		docs.run(`"Audit"}}' --dry-run`)
		docs.run(`"replicas":`)
		s.AwaitStatus(charts.Backend("image-policy"), "Audit ")
	}
	upgrade := []string{
		"upgrade", "image-policy", harness.Path(t, "deploy/helm/backend"), "--namespace=image-policy", "--reuse-values",
		"--set=backend.spec.mode=Enforce", withoutOpenAPI,
	}
	emergency()
	s.Helm(t, upgrade...).OK(t)
	s.AwaitStatus(charts.Backend("image-policy"), "Enforce ")
	emergency()
	s.Helm(t, "rollback", "image-policy", "--namespace=image-policy").OK(t)

	// With replicas left out, an autoscaler's count stays.
	s.Kubectl(t, "scale", "deployment/image-policy", "--namespace=image-policy", "--replicas=7").OK(t)
	harness.WantRefusal(t, s.Helm(t, upgrade...), "conflict")
	s.Helm(t, append(upgrade, "--set=autoscaled=true")...).OK(t)
	harness.WantText(t, s.Kubectl(t, "get", "deployment/image-policy", "--namespace=image-policy",
		"--output=jsonpath={.spec.replicas}").OK(t), "7")
	s.Helm(t, "rollback", "image-policy", "4", "--namespace=image-policy", "--force-conflicts").OK(t)
}

// store applies a Backend, and gives it the status of a gateway that serves the spec applied, which is JSON fields.
func (r *release) store(name, gateway, spec, applied string) {
	r.t.Helper()
	r.apply(charts.Backend(name).Manifest(spec))
	status := fmt.Sprintf(`{"status": {"gateway": %q, "applied": {"generation": 1, "spec": {%s}}}}`, gateway, applied)
	_, err := charts.Backend(name).In(r.Cluster).Patch(r.t.Context(), name, types.MergePatchType, []byte(status),
		metav1.PatchOptions{}, "status")
	harness.Check(r.t, err)
}

func TestAnUpgradeStopsOnlyForABackendThatItWouldCutOff(t *testing.T) {
	r := stopped(t)
	const elsewhere = `grpc: {address: "admitgate-cel.other.svc:9000", plaintext: true}`
	r.store("held", "admitgate", elsewhere, `"bundled": "cel"`)
	r.store("by-address", "admitgate", `grpc: {address: "admitgate-cel-pods.admitgate.svc.cluster.local:9443"}`, "")
	r.store("of-a-canary", "canary", "bundled: cel", "")
	r.store("of-another-namespace", "admitgate", elsewhere, "")
	r.store("broken-already", "admitgate", `grpc: {address: "admitgate-cel.admitgate.svc:9000", plaintext: true}`, "")
	refused := r.Helm(t, "upgrade", r.name, chart(t), "--namespace", r.name, "--reuse-values", "--dry-run=server",
		"--set=backends.cel.enabled=false", withoutOpenAPI)
	harness.WantRefusal(t, refused, "upgrade.md.\n  For by-address, held: add --set backends.cel.enabled=true\n")
	if strings.Count(refused.Stderr, "  For ") != 1 {
		t.Errorf("got further steps: %s", refused.Stderr)
	}
}
