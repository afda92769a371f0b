// Package waivers tests exceptions and existing violations, with two replicas of the installed
// chart on a real kube-apiserver.
package waivers

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/services/sdk"
	"github.com/admitgate/admitgate/test/internal/release"
)

var shared release.Shared

func TestMain(m *testing.M) {
	// Envtest would switch off the ServiceAccount plug-in, which gives each Pod a volume with a random name.
	shared.Flags = []string{"--audit-policy-file=testdata/audit-policy.yaml", "--disable-admission-plugins=AlwaysDeny"}
	os.Exit(shared.Run(m))
}

// newRig gives a test the shared release, with two replicas and a policy of its own.
func newRig(t *testing.T) *rig {
	t.Helper()
	r := newStoppedRig(t)
	r.leader, r.follower = r.StartPair(harness.GatewayOptions{})
	r.Trust(r.leader)
	r.Trust(r.follower)
	return r
}

// newStoppedRig is newRig without the replicas.
func newStoppedRig(t *testing.T) *rig {
	t.Helper()
	return &rig{Release: shared.Get(t), policy: startPolicy(t)}
}

type rig struct {
	*release.Release
	policy           *harness.Backend
	leader, follower *release.Replica
}

// startPolicy runs a validator of Deployments with the rules replicas and team.
func startPolicy(t *testing.T) *harness.Backend {
	match := sdk.Resource("apps", "v1", "deployments").Reads("/spec/replicas", "/metadata/labels/team")
	b := sdk.New(sdk.Validator(match,
		func(_ context.Context, _ *sdk.Request, d *appsv1.Deployment) (sdk.Verdict, error) {
			verdict := sdk.Allow()
			deny := func(rule, message, reads string) {
				verdict = verdict.And(sdk.Forbidden("%s", message).
					WithFinding(sdk.Finding{Rule: rule, Message: message, Reads: []string{reads}}).
					WithFindingsComplete())
			}
			if d.Spec.Replicas != nil && *d.Spec.Replicas > 10 {
				deny("replicas", "too many replicas", "/spec/replicas")
			}
			if d.Labels["team"] == "" {
				deny("team", "no team", "/metadata/labels/team")
			}
			return verdict, nil
		}))
	return &harness.Backend{Address: harness.Serve(t, b).Target()}
}

// patient is the timeout of a backend that should answer, even on a busy machine.
const patient = "timeout: 20s"

// enforce makes a namespace, and a Backend of that name for it alone.
func (r *rig) enforce(t *testing.T, name string, fields ...string) {
	t.Helper()
	r.apply(t, namespace(name)+r.policy.Manifest(name,
		append(fields, patient, "namespaceSelector: {matchLabels: {case: "+name+"}}")...))
	r.Await(name, "InForce")
	// The apiserver takes up a changed entry a moment after it is stored.
	harness.Eventually(t, func() error {
		return harness.Lacks(r.Objects.DryRun().Create(t, deployment(name, "probe", 1, "")).Stderr,
			"no team")
	})
}

func (r *rig) apply(t *testing.T, manifest string) {
	t.Helper()
	r.Objects.Apply(t, manifest).OK(t)
}

func namespace(name string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {case: %[1]s}}}\n", name)
}

func deployment(namespace, name string, replicas int, team string) string {
	return fmt.Sprintf(
		`{"apiVersion": "apps/v1", "kind": "Deployment",
  "metadata": {"namespace": %q, "name": %q, "labels": {"team": %q}},
  "spec": {"replicas": %d, "selector": {"matchLabels": {"app": "a"}},
  "template": {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}}}`,
		namespace, name, team, replicas)
}

const (
	farOff  = "2999-01-01T00:00:00Z"
	lasting = "reason: r, expires: '" + farOff + "'"
)

func exception(name, backend string, fields ...string) string {
	return fmt.Sprintf("---\napiVersion: admitgate.io/v1\nkind: AdmissionException\nmetadata: {name: %s}\n"+
		"spec: {backendName: %s, %s}\n", name, backend, strings.Join(fields, ", "))
}

// await waits until an exception's status has all the parts, as AwaitStatus reads it.
func (r *rig) await(t *testing.T, name string, parts ...string) {
	t.Helper()
	r.AwaitStatus(release.Exception(name), parts...)
}

const inForce = "InForce=True/InForce"

// allows asks one replica about a Deployment with too many replicas.
func allows(t *testing.T, replica *release.Replica, namespace string) bool {
	t.Helper()
	response := replica.Review(t, "/validate",
		fmt.Appendf(nil, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
		"uid": "u", "operation": "CREATE", "dryRun": true, "namespace": %q, "name": "a",
		"kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
		"resource": {"group": "apps", "version": "v1", "resource": "deployments"}, "object": %s}}`, namespace,
			deployment(namespace, "a", 12, "x")))
	if !response.Allowed {
		harness.WantText(t, response.Result.Message, "too many replicas")
	}
	return response.Allowed
}

// awaitBoth waits until both replicas answer allows alike.
func (r *rig) awaitBoth(t *testing.T, namespace string, want bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		if allows(t, r.leader, namespace) != want || allows(t, r.follower, namespace) != want {
			return fmt.Errorf("want allowed %v from both replicas", want)
		}
		return nil
	})
}

// awaitUse waits for a waiver's line in either replica's log, and for its annotation in the apiserver's.
func (r *rig) awaitUse(t *testing.T, logged, annotated string) {
	t.Helper()
	harness.Eventually(t, func() error { return harness.Lacks(r.leader.Log.String()+r.follower.Log.String(), logged) })
	harness.Eventually(t, func() error {
		return harness.Lacks(string(r.AuditLog(t)), `admitgate.io/waived":"`+annotated+`"`)
	})
}

func (r *rig) metric(t *testing.T, name string, labels ...string) float64 {
	t.Helper()
	return r.leader.Metric(t, name, labels...) + r.follower.Metric(t, name, labels...)
}
