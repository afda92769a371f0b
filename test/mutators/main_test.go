// Package mutators tests take-back and colliding mutators behind a real kube-apiserver.
package mutators

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

const (
	recordKey = "admitgate.io/take-back"
	// patient is the timeout of a backend that should answer, even on a busy machine.
	patient  = "timeout: 20s"
	labelled = "objectSelector: {matchLabels: {mt: 'on'}}"
	rules    = "rules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}]"
	takeBack = "mutation: {takeBack: true}"
)

// A registration covers a whole cluster, so the tests take turns.
var shared = cluster.Shared{Flags: []string{"--audit-policy-file=testdata/audit-policy.yaml"}}

func TestMain(m *testing.M) {
	os.Exit(shared.Run(m))
}

// world is the shared control plane, with a gateway and two backends for one test.
type world struct {
	*cluster.Cluster
	gateway            *harness.Gateway
	injector, scripted *harness.Backend
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{
		Cluster: shared.Get(t), injector: harness.StartBundled(t, "env-injector"), scripted: harness.StartScripted(t),
	}
	t.Cleanup(func() { w.reset(t) })
	w.gateway = w.StartGateway(t, harness.GatewayOptions{
		Args: []string{"--namespace", "kube-public"}, Env: []string{harness.ShortPauses},
		Backends: w.scripted.Manifest("idle", patient, rules),
	})
	return w
}

// reset deletes what a test and its gateway have stored, and waits until the apiserver calls that gateway no more.
func (w *world) reset(t *testing.T) {
	ctx, options, all := context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}
	harness.Check(t, errors.Join(
		w.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().DeleteCollection(ctx, options, all),
		w.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().DeleteCollection(ctx, options, all),
		w.Client.CoordinationV1().Leases("kube-public").DeleteCollection(ctx, options, all),
		w.Client.AppsV1().Deployments("default").DeleteCollection(ctx, options, all),
		w.Client.AppsV1().ReplicaSets("default").DeleteCollection(ctx, options, all),
	))
	harness.Eventually(t, func() error {
		return w.Objects.DryRun().Create(t, deployment("probe", "mt: 'on'", "")).Err()
	})
}

// inject binds env-injector. The apiserver adds a default to POD.
func (w *world) inject(value string, fields ...string) string {
	return w.injector.Manifest("inject", append(fields, patient, labelled,
		"params: {env: [{name: MT_ENABLED, value: "+value+
			"}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}")...)
}

// patch binds a mutator that always sends one patch.
func (w *world) patch(name, patch string, fields ...string) string {
	return w.scripted.Manifest(name, append(fields, patient, rules, "params: {patch: "+patch+"}")...)
}

// configure replaces the Backends, and waits until a new labelled Deployment comes back with the given texts.
func (w *world) configure(t *testing.T, backends string, signs ...string) {
	t.Helper()
	harness.WriteFile(t, w.gateway.BackendsFile, backends)
	harness.Eventually(t, func() error {
		result := w.Objects.DryRun().Create(t, deployment("probe", "mt: 'on'", ""))
		admitted, err := yaml.JSONToYAML([]byte(result.Stdout))
		harness.Check(t, err)
		return harness.Lacks(string(admitted)+result.Stderr, signs...)
	})
}

// deployment returns a manifest with the given labels, and more variables.
func deployment(name, labels, env string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s, labels: {team: a, %s}}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      tolerations: [{key: own, operator: Exists}]
      containers:
        - {name: app, image: app, args: [--debug, "true"], resources: {}, env: [{name: OWN, value: own}, %[3]s]}
`, name, labels, env)
}

func (w *world) get(t *testing.T, name string) *appsv1.Deployment {
	t.Helper()
	d, err := w.Client.AppsV1().Deployments("default").Get(t.Context(), name, metav1.GetOptions{})
	harness.Check(t, err)
	return d
}

// summary shows the parts of a Deployment that the tests' mutators write.
func summary(d *appsv1.Deployment) string {
	var words []string
	for _, c := range d.Spec.Template.Spec.Containers {
		words = append(append(words, c.Name+":"), c.Args...)
		for _, variable := range c.Env {
			words = append(words, strings.TrimSuffix(variable.Name+"="+variable.Value, "="))
		}
		if cpu := c.Resources.Requests.Cpu(); !cpu.IsZero() {
			words = append(words, cpu.String())
		}
	}
	for _, toleration := range d.Spec.Template.Spec.Tolerations {
		words = append(words, "~"+toleration.Key)
	}
	if _, recorded := d.Annotations[recordKey]; recorded {
		words = append(words, "(record)")
	}
	return strings.Join(words, " ")
}

func (w *world) expect(t *testing.T, name, want string) {
	t.Helper()
	if d := w.get(t, name); summary(d) != want {
		t.Errorf("%s is\n%s, want\n%s\nrecord: %s", name, summary(d), want, d.Annotations[recordKey])
	}
}
