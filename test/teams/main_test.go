// Package teams tests offers and bindings, with two replicas of the installed chart on a real kube-apiserver.
package teams

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

var (
	shared     release.Shared
	aggregated sync.Once
)

func TestMain(m *testing.M) {
	os.Exit(shared.Run(m))
}

// newRig gives a test the shared release, with two replicas and two backends of its own.
func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{
		Release: shared.Get(t), cel: harness.StartBundled(t, "cel"), scripted: harness.StartScripted(t),
		dns: harness.StartDNS(t),
	}
	aggregated.Do(func() { r.aggregateRoles(t) })
	r.leader, r.follower = r.StartPair(r.options())
	r.Trust(r.leader)
	r.Trust(r.follower)
	return r
}

// aggregateRoles has Kubernetes' controller add the chart's rights on bindings to the role edit.
func (r *rig) aggregateRoles(t *testing.T) {
	defer r.startControllers(t, "clusterrole-aggregation-controller").Kill()
	harness.Eventually(t, func() error {
		edit, err := r.Client.RbacV1().ClusterRoles().Get(t.Context(), "edit", metav1.GetOptions{})
		harness.Check(t, err)
		for _, verb := range []string{"create", "watch"} { // the second comes through the role view
			if !slices.ContainsFunc(edit.Rules, func(rule rbacv1.PolicyRule) bool {
				return slices.Contains(rule.Resources, "namespacedadmissionbackends") &&
					slices.Contains(rule.Verbs, verb)
			}) {
				return fmt.Errorf("the role edit may not %s bindings", verb)
			}
		}
		return nil
	})
}

func (r *rig) startControllers(t *testing.T, names string) *harness.Process {
	return r.Command("kube-controller-manager", "--kubeconfig="+r.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--use-service-account-credentials", "--controllers="+names).Start(t)
}

type rig struct {
	*release.Release
	cel, scripted    *harness.Backend
	dns              *harness.DNS
	leader, follower *release.Replica
}

func (r *rig) options() harness.GatewayOptions {
	return harness.GatewayOptions{Args: []string{"--dns-server", r.dns.Address, "--shutdown-delay=1s"}}
}

const (
	// patient is the timeout of a backend that should answer, even on a busy machine.
	patient    = "timeout: 20s"
	toAll      = "offeredTo: {namespaceSelector: {}}"
	configMaps = `[{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]`
	everything = `[{apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}]`
)

// offer makes an offer, and waits until it is Ready.
func (r *rig) offer(t *testing.T, of *harness.Backend, name string, fields ...string) {
	t.Helper()
	r.Apply(of.Manifest(name, fields...))
	r.Await(name, "InForce")
}

// team is a namespace, and a user of the same name who has the role edit there and nothing else.
type team struct {
	*rig
	t         *testing.T
	namespace string
}

func (r *rig) newTeam(t *testing.T, namespace string) *team {
	t.Helper()
	harness.Check(t, r.Create("/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q}}`, namespace)))
	harness.Check(t, r.Create("/apis/rbac.authorization.k8s.io/v1/namespaces/"+namespace+"/rolebindings",
		fmt.Sprintf(`{"metadata": {"name": "team"}, "roleRef": {"kind": "ClusterRole", "name": "edit"},
"subjects": [{"kind": "User", "name": %q}]}`, namespace)))
	harness.Eventually(t, func() error {
		if !r.Can(t, namespace, authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: "create", Group: "admitgate.io", Resource: "namespacedadmissionbackends",
		}) {
			return errors.New("the team may not create a binding")
		}
		return nil
	})
	return &team{rig: r, t: t, namespace: namespace}
}

func (m *team) kubectl(args ...string) harness.Result {
	m.t.Helper()
	return m.Kubectl(m.t, append(args, "--as", m.namespace, "-n", m.namespace)...)
}

func (m *team) apply(manifest string) harness.Result {
	m.t.Helper()
	return m.Objects.As(m.namespace).In(m.namespace).Apply(m.t, manifest)
}

func binding(name, offer string, fields ...string) string {
	return fmt.Sprintf("---\napiVersion: admitgate.io/v1\nkind: NamespacedAdmissionBackend\nmetadata: {name: %s}\n"+
		"spec: {backendName: %s, %s}\n", name, offer, strings.Join(fields, ", "))
}

// refusing returns params for cel that deny the ConfigMap of that name.
func refusing(name string) string {
	return fmt.Sprintf(`params: {validations: [{name: v, matchRules: %s, expression: "object.metadata.name != '%s'", `+
		`message: not %[2]s}]}`, configMaps, name)
}

const inForce = "Ready=True/InForce"

// bind makes a binding, and waits until it is Ready.
func (m *team) bind(name, offer string, fields ...string) {
	m.t.Helper()
	m.apply(binding(name, offer, fields...)).OK(m.t)
	m.await(name, inForce)
}

// await waits until a binding's status has all the parts, as AwaitStatus reads it.
func (m *team) await(name string, parts ...string) {
	m.t.Helper()
	m.AwaitStatus(release.Binding(m.namespace, name), parts...)
}

// write tries a ConfigMap as a dry run. Any goroutine may call it.
func (m *team) write(name string) error {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := m.Client.CoreV1().ConfigMaps(m.namespace).Create(context.Background(), object,
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func (m *team) wantDenied(name string, parts ...string) {
	m.t.Helper()
	harness.WantText(m.t, fmt.Sprint(m.write(name)), parts...)
}

// review returns that of a ConfigMap, with a value of some size.
func (m *team) review(name string, size int) []byte {
	return fmt.Appendf(nil, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
		"uid": "u", "operation": "CREATE", "namespace": %q, "name": %q, "kind": {"version": "v1", "kind": "ConfigMap"},
		"resource": {"version": "v1", "resource": "configmaps"},
		"object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %[2]q}, "data": {"a": %q}}}}`,
		m.namespace, name, strings.Repeat("x", size))
}

// awaitBoth waits until both replicas answer alike for a ConfigMap.
func (m *team) awaitBoth(name string, allowed bool) {
	m.t.Helper()
	harness.Eventually(m.t, func() error {
		for _, replica := range []*release.Replica{m.leader, m.follower} {
			if response := replica.Review(m.t, "/validate", m.review(name, 0)); response.Allowed != allowed {
				return fmt.Errorf("want allowed %v, got %+v", allowed, response)
			}
		}
		return nil
	})
}
