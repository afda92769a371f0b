// Package install tests the chart and the registration on a real kube-apiserver.
// There is no kubelet, so a test runs the gateway itself: with the arguments of
// the installed Deployment, the token of its ServiceAccount, and the Service's address.
package install

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
	charts "github.com/admitgate/admitgate/test/internal/release"
)

// lane is a control plane with the chart. A registration covers a whole cluster, so a lane has one test at a time.
type lane struct {
	cluster.Shared
	installed sync.Once
}

var (
	// The tests mostly wait, so there are two lanes.
	lanes     [2]lane
	freeLanes = make(chan *lane, len(lanes))
	// shared is for the tests that run no gateway. One that stores objects there must not be parallel.
	shared = &lanes[0].Shared
)

func TestMain(m *testing.M) {
	for i := range lanes {
		lanes[i].Flags = []string{"--audit-policy-file=testdata/audit-policy.yaml"}
		freeLanes <- &lanes[i]
	}
	code := m.Run()
	for i := range lanes {
		code = max(code, lanes[i].Stop())
	}
	os.Exit(code)
}

const (
	configurations = "mutatingwebhookconfiguration,validatingwebhookconfiguration"
	failEntry      = "fail.shared.admitgate.io"
	probeEntry     = "probe.shared.admitgate.io"
	ignoreEntry    = "ignore.shared.admitgate.io"
	// patient is the timeout of a backend that should answer, even on a busy machine.
	patient = "timeout: 20s"
	// withoutOpenAPI spares helm most of its CPU. The commands that this package takes from the docs run without it.
	withoutOpenAPI = "--disable-openapi-validation"
)

// release is an installed chart, in a namespace of the same name.
type release struct {
	*cluster.Cluster
	t       *testing.T
	name    string
	gateway *harness.Gateway
	backend *harness.Backend
	// env is added to the gateway's environment.
	env []string
}

func chart(t *testing.T) string {
	return harness.Path(t, "deploy/helm/admitgate")
}

func install(t *testing.T, c *cluster.Cluster, name string, values ...string) *release {
	t.Helper()
	c.Helm(t, "upgrade", "--install", name, chart(t), "--namespace", name, "--create-namespace", withoutOpenAPI,
		"--set", strings.Join(append(values, charts.Image, "service.port=8443"), ",")).OK(t)
	c.AwaitCRDs(t)
	return &release{Cluster: c, t: t, name: name}
}

// running is stopped, with a gateway and a scripted backend of its own.
func running(t *testing.T) *release {
	t.Helper()
	return stopped(t).start()
}

// stopped makes a test parallel, and gives it the release of a free lane, with no gateway.
func stopped(t *testing.T) *release {
	t.Helper()
	t.Parallel()
	l := <-freeLanes
	t.Cleanup(func() { freeLanes <- l })
	r := &release{Cluster: l.Get(t), t: t, name: "admitgate"}
	l.installed.Do(func() { install(t, r.Cluster, r.name) })
	t.Cleanup(func() { charts.Reset(t, r.Cluster, r.name) })
	return r
}

// start runs the gateway. A flag among args replaces the chart's.
func (r *release) start(args ...string) *release {
	r.t.Helper()
	if r.backend == nil {
		r.backend = harness.StartScripted(r.t)
	}
	if len(args) == 0 {
		args = []string{"--listen", r.serviceAddress()}
	}
	// A gateway that was killed still has its Leases, and to wait for them only takes time.
	harness.Check(r.t, r.Client.CoordinationV1().Leases(r.name).DeleteCollection(r.t.Context(), metav1.DeleteOptions{},
		metav1.ListOptions{}))
	deployment, err := r.Client.AppsV1().Deployments(r.name).Get(r.t.Context(), r.name, metav1.GetOptions{})
	harness.Check(r.t, err)
	rendered := deployment.Spec.Template.Spec
	env := append([]string{harness.ShortPauses}, r.env...)
	r.gateway = harness.StartGateway(r.t, harness.GatewayOptions{NoCertDir: true, Env: env, Args: slices.Concat(
		rendered.Containers[0].Args[1:], []string{
			"--kubeconfig", r.KubeconfigFor(r.t, r.name, rendered.ServiceAccountName),
		}, args,
	)})
	return r
}

func (r *release) serviceAddress() string {
	r.t.Helper()
	service, err := r.Client.CoreV1().Services(r.name).Get(r.t.Context(), r.name, metav1.GetOptions{})
	harness.Check(r.t, err)
	return fmt.Sprintf("%s:%d", service.Spec.ClusterIP, service.Spec.Ports[0].Port)
}

func (r *release) kubectl(args ...string) string {
	r.t.Helper()
	return r.Kubectl(r.t, args...).OK(r.t)
}

func get[T any](r *release, args ...string) (object T) {
	r.t.Helper()
	harness.Check(r.t, json.Unmarshal([]byte(r.kubectl(append([]string{"get", "--output=json"}, args...)...)), &object))
	return object
}

// scripted returns a Backend whose calls the log marks with its name. Params are YAML fields.
func (r *release) scripted(name, params string, fields ...string) string {
	return r.backend.Manifest(name, append(fields, patient, fmt.Sprintf("params: {id: %s, %s}", name, params))...)
}

// rule returns a rule for CREATE.
func rule(group, version, resource string) string {
	return fmt.Sprintf("{apiGroups: [%q], apiVersions: [%q], resources: [%q], operations: [CREATE]}", group, version,
		resource)
}

func core(resource string) string {
	return "rules: [" + rule("", "v1", resource) + "]"
}

// apply applies manifests, and returns the names of the Backends among them.
func (r *release) apply(manifests ...string) (backends []string) {
	r.t.Helper()
	for _, object := range r.Objects.Store(r.t, strings.Join(manifests, "")) {
		if object.Kind == "AdmissionBackend" {
			backends = append(backends, object.Name)
		}
	}
	return backends
}

// enforce applies Backends, and waits until they are Ready.
func (r *release) enforce(manifests ...string) {
	r.t.Helper()
	for _, name := range r.apply(manifests...) {
		r.await(name, "Ready", "InForce")
	}
}

// await waits until a condition of a Backend's latest generation has a reason, and returns its message.
func (r *release) await(name, condition, reason string) (message string) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		b, err := charts.Backend(name).In(r.Cluster).Get(r.t.Context(), name, metav1.GetOptions{})
		harness.Check(r.t, err)
		conditions := charts.StatusOf(b).Conditions
		c := meta.FindStatusCondition(conditions, condition)
		if c == nil || c.Reason != reason || c.ObservedGeneration != b.GetGeneration() {
			return fmt.Errorf("%s: want %s with the reason %s, got %+v", name, condition, reason, conditions)
		}
		message = c.Message
		return nil
	})
	return message
}

// entries returns those of the "mutating" or "validating" configuration.
func (r *release) entries(phase string) []registrationv1.MutatingWebhook {
	r.t.Helper()
	entries, err := r.readEntries(phase)
	harness.Check(r.t, err)
	return entries
}

func (r *release) readEntries(phase string) ([]registrationv1.MutatingWebhook, error) {
	text, err := r.Client.AdmissionregistrationV1().RESTClient().Get().Resource(phase+"webhookconfigurations").
		Name(r.name).SetHeader("Accept", "application/json").DoRaw(r.t.Context())
	if err != nil {
		return nil, err
	}
	var configuration registrationv1.MutatingWebhookConfiguration
	err = json.Unmarshal(text, &configuration)
	return configuration.Webhooks, err
}

func (r *release) awaitEntries(phase string, want ...string) {
	r.t.Helper()
	if len(want) > 0 {
		want = append(want, probeEntry)
	}
	harness.Eventually(r.t, func() error {
		entries, err := r.readEntries(phase)
		var got []string
		for _, entry := range entries {
			got = append(got, entry.Name)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the %s entries are %q, want %q", phase, got, want)
		}
		return err
	})
}

// create tries a write with kubectl, such as "configmap", "name", and stores nothing.
func (r *release) create(args ...string) harness.Result {
	r.t.Helper()
	return r.Kubectl(r.t, slices.Concat([]string{"create", "--dry-run=server"}, args)...)
}

// try tries to create an empty object of a kind in the core group, and stores nothing.
func (r *release) try(kind, name string) harness.Result {
	r.t.Helper()
	return r.createFrom(fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s}}", kind, name))
}

// createFrom tries to create the objects of a manifest, and stores nothing.
func (r *release) createFrom(manifest string) harness.Result {
	r.t.Helper()
	return r.Objects.DryRun().Create(r.t, manifest)
}

// event is one line of the audit log.
type event struct {
	Verb, RequestURI, UserAgent string
	Annotations                 map[string]string
}

func (r *release) audited() (events []event) {
	r.t.Helper()
	for line := range bytes.Lines(r.AuditLog(r.t)) {
		if e := (event{}); json.Unmarshal(line, &e) == nil { // the last line may be half written
			events = append(events, e)
		}
	}
	return events
}
