// Package scan tests admitgate scan, and the chart's CronJob, on a real kube-apiserver.
package scan

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// The tests share one control plane. Each has its own namespaces, and its own names for the Backends that it stores.
var shared cluster.Shared

func TestMain(m *testing.M) {
	// So that a continue token for ResourceQuotas soon expires.
	shared.Flags = []string{"--etcd-compaction-interval=1s", "--watch-cache-sizes=resourcequotas#0"}
	os.Exit(shared.Run(m))
}

// patient is the timeout of a backend that should answer, even on a busy machine.
const patient = "timeout: 20s"

// chartCEL stands for the chart's cel, which --bundled replaces.
var chartCEL = &harness.Backend{Address: "admitgate-cel.admitgate.svc:9000"}

// fixture is a namespace of the shared cluster.
type fixture struct {
	*cluster.Cluster
	t         *testing.T
	namespace string
}

func newFixture(t *testing.T, namespace string) *fixture {
	t.Helper()
	f := &fixture{Cluster: shared.Get(t), t: t, namespace: namespace}
	f.Objects.CreateNamespaces(t, namespace)
	return f
}

func (f *fixture) kubectl(args ...string) string {
	f.t.Helper()
	return f.Kubectl(f.t, append(args, "--namespace", f.namespace)...).OK(f.t)
}

func (f *fixture) create(manifests ...string) {
	f.t.Helper()
	f.Objects.In(f.namespace).Create(f.t, strings.Join(manifests, "\n---\n")).OK(f.t)
}

// scan runs the command on the namespace, with candidates. A flag among args replaces its own.
func (f *fixture) scan(backends string, args ...string) harness.Result {
	f.t.Helper()
	path := harness.WriteFile(f.t, filepath.Join(f.t.TempDir(), "backends.yaml"), backends)
	return admitgate(f.t, append([]string{
		"scan", "--kubeconfig", f.Kubeconfig, "--backends", path, "--bundled", "--namespace", f.namespace,
	}, args...)...)
}

func admitgate(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return harness.Command{
		Path: harness.Binary(t, "cmd/admitgate"), Args: args, Env: []string{"KUBERNETES_SERVICE_HOST="},
	}.Run(t)
}

// proxy returns a kubeconfig whose requests pass through handle, which may send them on to the apiserver.
func (f *fixture) proxy(handle func(w http.ResponseWriter, r *http.Request, apiserver http.Handler)) string {
	f.t.Helper()
	target, err := url.Parse(f.Config.Host)
	harness.Check(f.t, err)
	apiserver := httputil.NewSingleHostReverseProxy(target)
	apiserver.Transport, err = rest.TransportFor(f.Config)
	harness.Check(f.t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Accept-Encoding")
		handle(w, r, apiserver)
	}))
	f.t.Cleanup(server.Close)
	return harness.WriteFile(f.t, filepath.Join(f.t.TempDir(), "kubeconfig"), fmt.Sprintf(
		"clusters: [{name: c, cluster: {server: %q}}]\ncontexts: [{name: c, context: {cluster: c}}]\n"+
			"current-context: c", server.URL))
}

// relay sends a recorded reply on.
func relay(w http.ResponseWriter, reply *httptest.ResponseRecorder) {
	w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
	w.WriteHeader(reply.Code)
	_, _ = io.Copy(w, reply.Body)
}

// rule is in the form GROUP/VERSION/RESOURCE.
func rule(resource string, operations ...string) string {
	parts := strings.Split(resource, "/")
	if len(operations) == 0 {
		operations = []string{"CREATE", "UPDATE"}
	}
	return fmt.Sprintf("{apiGroups: [%q], apiVersions: [%q], resources: [%q], operations: [%s]}", parts[0], parts[1],
		parts[2], strings.Join(operations, ", "))
}

func validation(name, rule, expression string) string {
	return fmt.Sprintf("{name: %s, matchRules: [%s], expression: %q, message: breaks %[1]s}", name, rule, expression)
}

func validations(all ...string) string {
	return patient + "\nparams: {validations: [" + strings.Join(all, ", ") + "]}"
}

var (
	noLatest = validation("no-latest", rule("/v1/pods"), "object.spec.containers.all(c, !c.image.endsWith(':latest'))")
	teamed   = validation("team", rule("/v1/configmaps"), "object.metadata.?labels.team.hasValue()")
)

func pod(name, image string) string {
	return fmt.Sprintf(
		"{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: app, image: %q}]}}", name, image)
}

func configMap(name, labels string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {%s}}}", name, labels)
}

// exception is a document that expires as a year begins. Each field is YAML for its spec.
func exception(name, backend, namespace, year string, fields ...string) string {
	return fmt.Sprintf("---\n{apiVersion: admitgate.io/v1, kind: AdmissionException, metadata: {name: %s}, "+
		"spec: {backendName: %s, namespaces: [%s], reason: soon, expires: '%s-01-01T00:00:00Z', %s}}\n", name, backend,
		namespace, year, strings.Join(fields, ", "))
}

// report is the output of -o json.
type report struct {
	Objects  int
	Backends []struct {
		Name                            string
		Allowed, Waived, Denied, Failed int
	}
	Results []struct {
		Backend, Rule, Result, Exception, FoundIn string
		Pods                                      int
		Object                                    struct{ Kind, Namespace, Name string }
	}
	Gaps []struct{ Backend, Resource, Example, Message string }
}

func parse(t *testing.T, result harness.Result) (r report) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.Stdout), &r); err != nil {
		t.Fatalf("%v: %+v", err, result)
	}
	return r
}

// wantResults takes a run with -o json, and all its results as "BACKEND RULE KIND/NAME RESULT".
func wantResults(t *testing.T, result harness.Result, code int, want ...string) report {
	t.Helper()
	r := parse(t, result)
	var got []string
	for _, one := range r.Results {
		got = append(got, fmt.Sprintf("%s %s %s/%s %s", one.Backend, one.Rule, one.Object.Kind, one.Object.Name,
			one.Result))
	}
	if diff := cmp.Diff(want, got); diff != "" || result.Code != code {
		t.Fatalf("want exit code %d, and -want +got:\n%s\n%+v", code, diff, result)
	}
	return r
}

var padding = regexp.MustCompile(`  +`)

// want checks the exit code, and the output without the padding of its tables.
func want(t *testing.T, result harness.Result, code int, parts ...string) {
	t.Helper()
	if result.Code != code {
		t.Fatalf("want exit code %d, got %+v", code, result)
	}
	harness.WantText(t, padding.ReplaceAllString(result.Stdout+result.Stderr, " "), parts...)
}

func wantAbsent(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%.5000s", part, text)
		}
	}
}
