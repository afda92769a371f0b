package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
	chart "github.com/admitgate/admitgate/test/internal/release"
)

var installCRDs sync.Once

// installation is a gateway on the shared control plane, without the chart. Its namespace, its registration and its
// Service have one name. It covers only the ConfigMaps that have that name as a label.
type installation struct {
	*cluster.Cluster
	t       *testing.T
	name    string
	args    []string
	service *harness.Relay
	ca      *harness.CA
}

// gatewayRights are the documented ones for Secrets and Pods, and generous ones for the rest.
const gatewayRights = `
{apiVersion: v1, kind: List, items: [
{apiVersion: v1, kind: Namespace, metadata: {name: NAME}},
{apiVersion: v1, kind: Namespace, metadata: {name: NAME-team}},
{apiVersion: v1, kind: ServiceAccount, metadata: {name: gateway, namespace: NAME}},
{apiVersion: v1, kind: Service, metadata: {name: NAME, namespace: NAME}, spec: {ports: [{port: 8443}]}},
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAME}, rules: [
  {apiGroups: [admitgate.io, admissionregistration.k8s.io, coordination.k8s.io], resources: ["*"], verbs: ["*"]},
  {apiGroups: [""], resources: [namespaces, services], verbs: [get, list, watch]}]},
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: NAME},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NAME},
 subjects: [{kind: ServiceAccount, name: gateway, namespace: NAME}]},
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: gateway, namespace: NAME}, rules: [
  {apiGroups: [""], resources: [secrets], verbs: [create]},
  {apiGroups: [""], resources: [secrets], resourceNames: [ca, client], verbs: [get, list, watch, update]},
  {apiGroups: [""], resources: [secrets], resourceNames: [cel], verbs: [get, update]}]},
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: gateway, namespace: NAME},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gateway},
 subjects: [{kind: ServiceAccount, name: gateway, namespace: NAME}]}]}`

func newInstallation(t *testing.T, name string, args ...string) *installation {
	t.Helper()
	i := &installation{Cluster: shared.Get(t), t: t, name: name, ca: harness.NewCA(t)}
	installCRDs.Do(func() { i.InstallCRDs(t) })
	i.Objects.Create(t, strings.ReplaceAll(gatewayRights, "NAME", name)).OK(t)
	service, err := i.Client.CoreV1().Services(name).Get(t.Context(), name, metav1.GetOptions{})
	harness.Check(t, err)
	i.service = harness.StartRelay(t, service.Spec.ClusterIP+":8443")
	i.args = append([]string{
		"--kubeconfig", i.KubeconfigFor(t, name, "gateway"), "--namespace", name, "--register",
		"--registration-name", name, "--manage-service=false", "--service-port=8443", "--backend-selector", name,
		"--cert-dir", i.ca.Issue(t, t.TempDir(), i.host(), "127.0.0.1"),
	}, args...)
	return i
}

// in returns the installation for a subtest.
func (i installation) in(t *testing.T) *installation {
	i.t = t
	return &i
}

func (i *installation) host() string { return i.name + "." + i.name + ".svc" }

// team is a namespace that is not exempt.
func (i *installation) team() string { return i.name + "-team" }

// start runs a replica, and returns once it is ready.
func (i *installation) start(env ...string) *harness.Gateway {
	i.t.Helper()
	return harness.StartGateway(i.t, harness.GatewayOptions{
		CA: i.ca, NoCertDir: true, Args: i.args, Env: append([]string{harness.ShortPauses}, env...),
	})
}

func (i *installation) route(replicas ...*harness.Gateway) {
	var addresses []string
	for _, g := range replicas {
		addresses = append(addresses, g.Address)
	}
	i.service.Route(addresses...)
}

// grant gives the gateway a rule: in a namespace, or with "" in all.
func (i *installation) grant(namespace, role, rule string) {
	i.t.Helper()
	kind := "Role"
	if namespace == "" {
		kind = "ClusterRole"
	}
	i.Objects.Apply(i.t, fmt.Sprintf(`{apiVersion: v1, kind: List, items: [
{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]s, metadata: {name: %[2]s, namespace: %[3]q}, rules: [%[4]s]},
{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]sBinding, metadata: {name: %[2]s, namespace: %[3]q},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: %[2]s},
 subjects: [{kind: ServiceAccount, name: gateway, namespace: %[5]s}]}]}`,
		kind, i.name+"-"+role, namespace, rule, i.name)).OK(i.t)
}

const marker = "test/certs/marker"

// startPlain runs the marker in plaintext, and returns it with the field of a Backend that names it.
func startPlain(t *testing.T) (server *harness.Backend, grpc string) {
	t.Helper()
	server = harness.StartBackend(t, harness.Command{Path: harness.Binary(t, marker), Args: []string{"--plaintext"}})
	return server, fmt.Sprintf("grpc: {address: %q, plaintext: true}", server.Address)
}

// apply writes the Backend NAME-name, which fails closed on this installation's ConfigMaps.
// It is dedicated, because a shared entry has no selector and would get the writes of other tests.
func (i *installation) apply(name string, fields ...string) chart.Ref {
	i.t.Helper()
	ref := chart.Backend(i.name + "-" + name)
	i.applyManifest(ref, slices.Concat(fields, []string{
		"dedicated: true", "timeout: 20s", fmt.Sprintf("objectSelector: {matchLabels: {%s: covered}}", i.name),
		`rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]`,
	})...)
	return ref
}

func (i *installation) applyManifest(ref chart.Ref, fields ...string) {
	i.t.Helper()
	selected := fmt.Sprintf("metadata: {labels: {%s: selected}, ", i.name)
	i.Objects.Store(i.t, strings.Replace(ref.Manifest(fields...), "metadata: {", selected, 1))
}

// await waits until an object's Ready has a reason, and a message with all the parts.
func (i *installation) await(ref chart.Ref, reason string, parts ...string) {
	i.t.Helper()
	harness.Eventually(i.t, func() error {
		ready, err := (&chart.Release{Cluster: i.Cluster}).Condition(ref)
		if err != nil || ready.Reason != reason {
			return errors.Join(err, fmt.Errorf("%v: want the reason %s, got %+v", ref, reason, ready))
		}
		return harness.Lacks(ready.Message, parts...)
	})
}

// write creates a ConfigMap, which the marker must have seen.
func (i *installation) write() error {
	made, err := i.Client.CoreV1().ConfigMaps(i.team()).Create(context.Background(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "w-", Labels: map[string]string{i.name: "covered"}},
	}, metav1.CreateOptions{})
	if err == nil && made.Data["seen"] == "" {
		return errors.New("a write passed the backend by")
	}
	return err
}

// keepWriting makes steady writes beside the test.
func (i *installation) keepWriting() *harness.Repeater {
	return harness.Repeat(i.t, 100*time.Millisecond, i.write)
}

// secret returns a Secret's data, which is empty if there is no such Secret.
func (i *installation) secret(namespace, name string) map[string][]byte {
	secret, err := i.Client.CoreV1().Secrets(namespace).Get(context.Background(), name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return secret.Data
}

// pairOf returns the certificate in a Secret's data. It is empty if there is none.
func pairOf(data map[string][]byte) *tls.Certificate {
	pair, _ := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
	return &pair
}
