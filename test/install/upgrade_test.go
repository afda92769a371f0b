package install

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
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

// stream tries a good and a bad ConfigMap again and again beside the test.
type stream struct {
	t       *testing.T
	rounds  atomic.Int64
	failure atomic.Pointer[error]
	stop    func()
}

// decides returns an error unless a good ConfigMap is admitted, and each of the Backends denies a bad one.
func (s *site) decides(backends ...string) error {
	const path = "/api/v1/namespaces/default/configmaps"
	var denials []string
	for _, name := range backends {
		denials = append(denials, name+": the name is bad")
	}
	return errors.Join(s.TryCreate(path, `{"metadata": {"name": "good"}}`),
		harness.Lacks(fmt.Sprint(s.TryCreate(path, `{"metadata": {"name": "bad"}}`)), denials...))
}

// noBadNames holds the params of cel for a Backend that site.decides can check.
const noBadNames = `params: {validations: [{name: name, message: the name is bad,
  expression: "object.metadata.name != 'bad'",
  matchRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]}]}`

func startStream(t *testing.T, check func() error) *stream {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	s := &stream{t: t, stop: func() {
		cancel()
		<-done
	}}
	t.Cleanup(s.stop)
	go func() {
		defer close(done)
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if err := check(); err != nil {
				s.failure.Store(&err)
				return
			}
			s.rounds.Add(1)
		}
	}()
	return s
}

// pass waits for some more rounds, and fails the test if any round so far has failed.
func (s *stream) pass() {
	s.t.Helper()
	want := s.rounds.Load() + 3
	harness.Eventually(s.t, func() error {
		if err := s.failure.Load(); err != nil {
			s.t.Fatalf("after %d rounds of writes: %v", s.rounds.Load(), *err)
		}
		if s.rounds.Load() < want {
			return errors.New("the writes are slow")
		}
		return nil
	})
}

// upgrade runs `helm upgrade` with the release's own values and this chart's defaults.
func (s *site) upgrade(values ...string) harness.Result {
	s.t.Helper()
	return s.Helm(s.t, "upgrade", s.Name, chart(s.t), "--namespace", s.Namespace, "--reset-then-reuse-values",
		"--disable-openapi-validation", "--set", strings.Join(values, ","))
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
	writes := startStream(t, func() error {
		return errors.Join(s.decides("require-team"), s.TryCreate("/apis/apps/v1/namespaces/default/deployments",
			`{"metadata": {"name": "a"}, "spec": {"selector": {"matchLabels": {"a": "b"}},
  "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}}}`))
	})

	refused := s.upgrade("image.tag=v2")
	harness.WantRefusal(t, refused, "For replica-limit, require-team: add --set backendTLS.alsoServe=plaintext",
		"For replica-limit: add --set backends.replica-limit.enabled=true")
	if strings.Contains(refused.Stderr, "env-injector") {
		t.Errorf("no Backend uses env-injector: %s", refused.Stderr)
	}
	// This keeps the last chart's defaults, and lacks every value that is new.
	kept := s.Helm(t, "upgrade", s.Name, chart(t), "--namespace", s.Namespace, "--reuse-values", "--dry-run=server",
		"--disable-openapi-validation").OK(t)
	harness.WantText(t, kept, "admitgate-env-injector", `cel={"address":"admitgate-cel-pods.admitgate.svc:9000","plain`)

	docs := &manual{t: t, cluster: s.Cluster, page: "docs/upgrade.md", rollOut: func() {
		s.rollGateway(current)
		s.node.Roll(current)
		writes.pass()
	}}
	docs.run("alsoServe=plaintext")
	harness.WantRefusal(t, s.upgrade("backendTLS.alsoServe="), "require-team: add --set backendTLS.alsoServe=plaintext")
	docs.run(`"bundled":"cel"`)
	// These steps do not change the gateway's Pods.
	docs.rollOut = func() {
		s.node.Roll(current)
		writes.pass()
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
		writes.pass()
	}
	docs.run("helm rollback admitgate 1")
	s.Await("require-team", "InForce")
	writes.pass()
	t.Logf("%d rounds of writes", writes.rounds.Load())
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
		"--values", values, "--disable-openapi-validation").OK(t)
	node := charts.NewNode(t, s.Cluster, s.dns, "image-policy")
	node.Roll(current)
	s.Await("image-policy", "InForce")
	writes := startStream(t, func() error { return s.decides("image-policy") })

	upgrade := func(values string) harness.Result {
		return s.Helm(t, "upgrade", "image-policy", harness.Path(t, "deploy/helm/backend"), "--namespace=image-policy",
			"--reset-then-reuse-values", "--set", values)
	}
	harness.WantRefusal(t, upgrade("replicas=1"), "backendTLS.mode=plaintext", "backendTLS.alsoServe=selfManaged")
	docs := &manual{t: t, cluster: s.Cluster, page: "docs/deploying-a-server.md", rollOut: func() {
		node.Roll(current)
		writes.pass()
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
	writes.stop()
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
		"--set=backend.spec.mode=Enforce", "--disable-openapi-validation",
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
		"--set=backends.cel.enabled=false")
	harness.WantRefusal(t, refused, "upgrade.md.\n  For by-address, held: add --set backends.cel.enabled=true\n")
	if strings.Count(refused.Stderr, "  For ") != 1 {
		t.Errorf("got further steps: %s", refused.Stderr)
	}
}
