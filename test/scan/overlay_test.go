package scan

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

var backendsServed sync.Once

// serveBackends installs the gateway's CRDs, in such a way that a release of the chart can take them over.
func (f *fixture) serveBackends() {
	backendsServed.Do(func() {
		crds := "--filename=" + harness.Path(f.t, "deploy/helm/admitgate/generated/crd.yaml")
		f.kubectl("apply", "--server-side", "--field-manager=helm", crds)
		f.AwaitCRDs(f.t)
	})
}

// install applies Backends with the label by which scanCluster selects them.
func (f *fixture) install(manifests string) {
	f.t.Helper()
	f.serveBackends()
	f.store(strings.ReplaceAll(manifests, "metadata: {", "metadata: {labels: {test: "+f.namespace+"}, "))
}

// storedBy has the namespace of the test that each stored Backend or exception belongs to.
var storedBy sync.Map

// store applies cluster-scoped objects. It fails if another test uses one of their names, since the two would
// overwrite each other whenever they happen to run together.
func (f *fixture) store(manifests string) {
	f.t.Helper()
	for _, object := range f.Objects.Store(f.t, manifests) {
		if other, _ := storedBy.LoadOrStore(object.Kind+" "+object.Name, f.namespace); other != f.namespace {
			f.t.Fatalf("the test of the namespace %s has the %s %s too", other, object.Kind, object.Name)
		}
	}
}

// scanCluster runs the command on the namespace, with the Backends that the test has installed.
func (f *fixture) scanCluster(args ...string) harness.Result {
	f.t.Helper()
	return admitgate(f.t, append([]string{
		"scan", "--kubeconfig", f.Kubeconfig, "--bundled", "--namespace", f.namespace,
		"--backend-selector=test=" + f.namespace,
	}, args...)...)
}

// overlay returns the flag for a file with the manifests.
func (f *fixture) overlay(manifests string) string {
	return "--overlay=" + harness.WriteFile(f.t, filepath.Join(f.t.TempDir(), "overlay.yaml"), manifests)
}

func offer(name, resource string) string {
	return fmt.Sprintf("---\n{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: %s}, "+
		"spec: {bundled: cel, %s, offeredTo: {namespaceSelector: {}}, rules: [%s]}}\n", name, patient, rule(resource))
}

func bindingSpec(offer, params string) string {
	return fmt.Sprintf("{backendName: %s, params: %s}", offer, params)
}

func binding(name, spec string) string {
	return fmt.Sprintf(
		"---\n{apiVersion: admitgate.io/v1, kind: NamespacedAdmissionBackend, metadata: {name: %s}, spec: %s}\n",
		name, spec)
}

// bind stores a binding with the status that a gateway gives to one in force.
func (f *fixture) bind(name, spec string) {
	f.t.Helper()
	f.create(binding(name, spec))
	f.kubectl("patch", "namespacedadmissionbackend", name, "--subresource=status", "--type=merge",
		"--patch=status: {mode: Enforce, applied: {generation: 1, spec: "+spec+"}}")
}

// imagesBackend returns a backend in the mode Warn, with one rule that each container c of a Pod must meet.
func imagesBackend(name, condition, message string) string {
	return fmt.Sprintf("---\n{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: images}, "+
		"spec: {bundled: cel, mode: Warn, %s, params: {validations: "+
		"[{name: %s, matchRules: [%s], expression: %q, message: %s}]}}}\n",
		patient, name, rule("/v1/pods", "CREATE"), "allContainers(object).all(c, "+condition+")", message)
}

func TestWhatAChangedPolicyWouldNewlyDenyOrAllow(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "store")
	f.create(pod("cache", "redis:7"), pod("debug", "example.com/debug:latest"), pod("web", "example.com/web:1"))
	current := imagesBackend("no-latest", "image(c.image).identifier() != 'latest'", "pin the image")
	changed := imagesBackend("registry", "c.image.startsWith('example.com/')", "use our registry")
	gone := harness.StartScripted(t)
	gone.Kill()
	f.install(current + gone.Manifest("unrelated"))

	t.Run("a replaced rule, from one list", func(t *testing.T) {
		var lists atomic.Int32
		kubeconfig := f.proxy(func(w http.ResponseWriter, r *http.Request, apiserver http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/pods") {
				lists.Add(1)
			}
			apiserver.ServeHTTP(w, r)
		})
		got := f.scanCluster("--diff", f.overlay(changed), "--kubeconfig", kubeconfig)
		const tables = `BACKEND  RULE       NAMESPACE  OBJECT     BEFORE         AFTER          MESSAGE
images   no-latest  store      Pod/debug  denied (Warn)  allowed        pin the image
images   registry   store      Pod/cache  allowed        denied (Warn)  use our registry

BACKEND  MODE  NEWLY DENIED  NEWLY ALLOWED  STILL DENIED  STILL ALLOWED  UNKNOWN
images   Warn  1             1              0             1              0
`
		if got.Stdout != tables || got.Code != 1 || lists.Load() != 1 {
			t.Errorf("after %d lists, got %+v", lists.Load(), got)
		}
	})
	diff := func(manifests string, args ...string) harness.Result {
		return f.scanCluster(append(args, "--diff", f.overlay(manifests))...)
	}
	t.Run("no change", func(t *testing.T) {
		want(t, diff(current), 0, "images Warn 0 0 1 2 0")
	})
	t.Run("a stronger mode", func(t *testing.T) {
		want(t, diff(strings.Replace(current, "Warn", "Enforce", 1)), 1, "Pod/debug denied (Warn) denied pin the image",
			"images Warn -> Enforce 1 0 0 2 0")
	})
	t.Run("a new Backend at another address", func(t *testing.T) {
		want(t, diff(gone.Manifest("second", validations(noLatest)), "--use=second=cel", "-o=json"), 1,
			`"newlyDenied": 1`, `"before": "allowed"`, `"after": "denied"`)
		want(t, diff(current, "--use=third=cel"), 2, "no Backend has the name or address third")
	})
	t.Run("an exception", func(t *testing.T) {
		want(t, diff(exception("soon", "images", "store", "2999")), 1, "Pod/debug denied (Warn) waived by soon",
			"images Warn 0 1 0 2 0")
	})
	t.Run("what is not judged is not unchanged", func(t *testing.T) {
		broken := validation("no-latest", rule("/v1/pods"), "object.absent == 1")
		for _, manifest := range []string{
			gone.Manifest("images", "mode: Warn"), chartCEL.Manifest("images", "mode: Warn", validations(broken)),
		} {
			want(t, diff(manifest), 2, "Pod/debug denied (Warn) not judged", "images Warn 0 0 0 0 3",
				"images: with the overlay")
		}
		want(t, diff(chartCEL.Manifest("unrelated", validations(noLatest))), 2, "Pod/debug not judged denied",
			"unrelated Enforce 0 0 0 0 3", "unrelated: without the overlay")
	})
	t.Run("flags that do not go together", func(t *testing.T) {
		overlay := f.overlay(changed)
		want(t, f.scanCluster("--diff"), 2, "--diff needs --overlay")
		want(t, f.scanCluster(overlay, "--write-reports=draft"), 2, "--write-reports cannot go with")
		want(t, f.scan(current, overlay), 2, "--overlay cannot go with --backends")
		want(t, diff(changed, "-o=policyreport"), 2, "as a table or as JSON")
		want(t, diff(exception("stray", "absent", "store", "2999")), 2, "the overlay affects no validator")
	})
}

func TestAnOverlayKeepsTheRestOfTheCluster(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "layers")
	f.kubectl("create", "deployment", "idle", "--image=idle:latest", "--replicas=0")
	f.create(configMap("plain", ""))
	scripted := harness.StartScripted(t)
	pin := func(image string) string {
		return scripted.Manifest("pin", patient, "params: {patch: [{op: replace, path: /spec/containers/0/image, "+
			"value: '"+image+"'}], rules: ["+rule("/v1/pods")+"]}")
	}
	templates := chartCEL.Manifest("pinned", validations(noLatest), "podTemplates: Enforce")
	f.install(pin("a:1") + templates + chartCEL.Manifest("owners", validations(teamed)) +
		offer("for-layers", "/v1/configmaps") + exception("moved", "owners", "layers", "2999"))
	f.bind("own", bindingSpec("for-layers", "{validations: ["+teamed+"]}"))

	wantResults(t, f.scanCluster(f.overlay(templates), "-o=json"), 1, "layers/own team ConfigMap/plain denied",
		"owners team ConfigMap/plain waived")
	want(t, f.scan(templates), 1, "Deployment/idle denied", "--backends left out", "pin", "--overlay")

	lenient := bindingSpec("for-layers", "{validations: ["+validation("team", rule("/v1/configmaps"), "true")+"]}")
	replacing := f.overlay(binding("own", lenient) + exception("moved", "owners", "layers", "2001") + pin("a:latest"))
	wantResults(t, f.scanCluster(replacing, "-o=json"), 1, "owners team ConfigMap/plain denied",
		"pinned no-latest Deployment/idle denied")
	want(t, f.scanCluster(replacing, "--diff"), 2, "layers/own team layers ConfigMap/plain denied allowed",
		"owners team layers ConfigMap/plain waived by moved denied", "Deployment/idle allowed denied",
		"pin: the overlay changes this mutator")
}

func TestARuleAboutWhoWritesIsNotJudged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "writers")
	f.create(configMap("locked", "team: a, locked: x"), configMap("open", "team: a"), configMap("stray", "locked: x"))
	onlyAlice := validation("only-alice", rule("/v1/configmaps"),
		"!has(object.metadata.labels.locked) || request.userInfo.username == 'alice'")
	notBob := validation("not-bob", rule("/v1/configmaps"), "request.userInfo.username != 'bob'")
	backends := chartCEL.Manifest("writers", validations(onlyAlice, teamed))

	wantResults(t, f.scan(backends, "-o=json"), 1, "writers only-alice ConfigMap/locked not-judged",
		"writers only-alice ConfigMap/stray not-judged", "writers team ConfigMap/stray denied")
	want(t, f.scan(chartCEL.Manifest("writers", validations(notBob))), 2, "writers Enforce 0 0 0 0 3",
		"writers: the rule not-bob, for 3 objects", "--as")
	wantResults(t, f.scan(backends, "-o=json", "--as=alice"), 1, "writers team ConfigMap/stray denied")
	reports := f.scan(chartCEL.Manifest("writers", validations(notBob)), "-o=policyreport", "--report-passes")
	want(t, reports, 2, "skip: 3", "pass: 0")
	wantAbsent(t, reports.Stdout, "result: pass")

	diff := []string{"--diff", f.overlay(chartCEL.Manifest("writers", validations(notBob)))}
	f.serveBackends()
	want(t, f.scanCluster(diff...), 2, "writers Enforce 0 0 0 0 3", "--as")
	want(t, f.scanCluster(append(diff, "--as=bob")...), 1, "writers Enforce 3 0 0 0 0")
}
