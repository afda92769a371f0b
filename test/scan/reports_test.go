package scan

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
)

// standIn is a CRD that serves a kind of report and has no schema, so it proves nothing about the reports' fields.
const standIn = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.wgpolicyk8s.io}
spec:
  group: wgpolicyk8s.io
  names: {plural: %[1]s, kind: %[2]s}
  scope: %[3]s
  versions: [{name: v1alpha2, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

var reportsServed sync.Once

// serveReports installs the CRDs in the file or folder that POLICY_REPORT_CRDS names, and otherwise stand-ins.
// The real ones are in policy-report/crd/v1alpha2 of the repository kubernetes-sigs/wg-policy-prototypes.
func (f *fixture) serveReports() {
	reportsServed.Do(func() {
		want(f.t, f.scan("", "--write-reports=early", "--report-group=wgpolicyk8s.io"), 2, "install the CRDs")
		if path := os.Getenv("POLICY_REPORT_CRDS"); path != "" {
			f.kubectl("create", "--filename", path)
		} else {
			f.create(fmt.Sprintf(standIn, "policyreports", "PolicyReport", "Namespaced") + fmt.Sprintf(standIn,
				"clusterpolicyreports", "ClusterPolicyReport", "Cluster"))
		}
		f.AwaitCRDs(f.t)
	})
}

type policyReport struct {
	metav1.ObjectMeta `json:"metadata"`
	Summary           struct{ Pass, Fail, Warn, Error, Skip int }
	Results           []struct {
		Rule, Result string
		Resources    []struct{ Name string }
	}
}

func (f *fixture) reports(owner string) []policyReport {
	f.t.Helper()
	var list struct{ Items []policyReport }
	text := f.kubectl("get", "policyreports,clusterpolicyreports", "--all-namespaces",
		"--selector=admitgate.io/scan="+owner, "--output=json")
	harness.Check(f.t, json.Unmarshal([]byte(text), &list))
	return list.Items
}

// wantReports takes all of an owner's, each as "NAMESPACE/NAME PASSED: RESULT OBJECT, ...".
func (f *fixture) wantReports(owner string, want ...string) {
	f.t.Helper()
	var got []string
	for _, r := range f.reports(owner) {
		var results []string
		counts := map[string]int{}
		for _, result := range r.Results {
			counts[result.Result]++
			text := result.Result
			for _, resource := range result.Resources {
				text += " " + resource.Name
			}
			results = append(results, text)
		}
		if s := r.Summary; s.Fail != counts["fail"] || s.Warn != counts["warn"] || s.Error != counts["error"] ||
			s.Skip != counts["skip"] {
			f.t.Errorf("%s has the summary %+v for %v", r.Name, s, results)
		}
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s/%s %d: %s", r.Namespace, r.Name, r.Summary.Pass,
			strings.Join(results, ", "))))
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		f.t.Fatalf("-want +got:\n%s", diff)
	}
}

func TestPrintedReportsCanBeApplied(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "printed")
	f.serveReports()
	f.kubectl("label", "namespace", "printed", "test=printed")
	f.create(configMap("a", "team: a"), configMap("b", ""))
	here := "namespaceSelector: {matchLabels: {test: printed}}"
	backends := chartCEL.Manifest("teams", here,
		validations(teamed, validation("never", rule("/v1/namespaces"), "false"))) +
		harness.StartScripted(t).Manifest("advice", here, patient,
			"params: {findings: 1, rules: ["+rule("/v1/configmaps")+"]}")
	result := f.scan(backends, "-o=policyreport", "--namespace=")
	want(t, result, 1, "apiVersion: wgpolicyk8s.io/v1alpha2", "policy: teams", "rule: team", "severity: medium",
		"message: breaks team", "mode: Enforce")
	f.KubectlWith(t, result.Stdout, "create", "--validate=strict").OK(t)
	f.wantReports("admitgate", "/admitgate.teams.1 0: fail printed", "printed/admitgate.advice.1 2: warn a, warn b",
		"printed/admitgate.teams.1 1: fail b")
}

func TestManyResultsAreSplit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "many")
	f.serveReports()
	var rules, objects []string
	for i := range 30 {
		rules = append(rules, fmt.Sprintf("{name: r%d, matchRules: [%s], expression: 'false', message: %s}", i,
			rule("/v1/configmaps"), strings.Repeat("x", 2000)))
		objects = append(objects, configMap(fmt.Sprint("c", i), ""))
	}
	f.create(objects...)
	wantFailures := func(reports, failures int) {
		t.Helper()
		stored := f.reports("many")
		for _, r := range stored {
			failures -= r.Summary.Fail
		}
		if len(stored) != reports || failures != 0 {
			t.Fatalf("there are %d reports, and %d results are missing", len(stored), failures)
		}
	}
	// Together they are more than etcd takes.
	want(t, f.scan(chartCEL.Manifest("long", validations(rules...)), "--write-reports=many"), 0)
	wantFailures(5, 900)
	want(t, f.scan(chartCEL.Manifest("long", "mode: Warn"), "--write-reports=many"), 2)
	wantFailures(5, 900)
	want(t, f.scan(chartCEL.Manifest("long", validations(rules[0])), "--write-reports=many"), 0)
	wantFailures(1, 30)
}

// The chart's command runs with its ServiceAccount's token, against the cluster's Backends.
func TestTheCronJobKeepsTheReports(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "team-a")
	other := newFixture(t, "team-b")
	f.serveReports()
	f.serveBackends()
	f.Kubectl(t, "label", "namespace", "team-a", "team-b", "test=cron").OK(t)
	f.create(configMap("good", "team: a"), configMap("bad", ""), pod("debug", "debug:latest"))
	other.create(configMap("worse", ""))

	ca := harness.NewCA(t)
	serving := ca.Issue(t, t.TempDir())
	f.kubectl("create", "configmap", "ca", "--from-file", serving+"/ca.crt")
	f.kubectl("label", "configmap", "ca", "team=a")
	cel := harness.StartBackend(t, harness.Command{Path: harness.Binary(t, "cmd/admitgate-backend"), Args: []string{
		"cel", "--tls-cert-file", serving + "/tls.crt", "--tls-key-file", serving + "/tls.key", "--tls-client-ca-file",
		serving + "/ca.crt", "--tls-client-name=gate.gate.svc",
	}})
	install := func(values string) {
		f.Helm(t, "upgrade", "--install", "gate", harness.Path(t, "deploy/helm/admitgate"), "--namespace=gate",
			"--disable-openapi-validation", // It is most of helm's CPU, and test/install runs with it.
			"--create-namespace", "--take-ownership", "--set", "image.repository=example.com/admitgate", "--set",
			"scan.enabled=true,backendTLS.enabled=true,registration.backendSelector=test=cron,"+
				"rbac.caBundles[0].kind=ConfigMap,rbac.caBundles[0].namespace=team-a,rbac.caBundles[0].name=ca"+
				values).OK(t)
	}
	install("")
	var cron batchv1.CronJob
	harness.Check(t,
		json.Unmarshal([]byte(f.Kubectl(t, "get", "cronjob", "gate-scan", "--namespace=gate", "--output=json").OK(t)),
			&cron))
	spec := cron.Spec.JobTemplate.Spec.Template.Spec
	kubeconfig := f.KubeconfigFor(t, "gate", spec.ServiceAccountName)
	args := append(spec.Containers[0].Args, "--kubeconfig", kubeconfig)
	mounted := ca.Issue(t, t.TempDir(), "gate.gate.svc")
	for i := range args {
		args[i] = strings.Replace(args[i], spec.Containers[0].VolumeMounts[0].MountPath, mounted, 1)
	}
	apply := func(name, test string, all ...string) {
		manifest := cel.Manifest(name, validations(all...), "mode: Warn",
			"namespaceSelector: {matchLabels: {test: cron}}")
		manifest = strings.Replace(manifest, "plaintext: true",
			"tls: {caBundleFrom: {kind: ConfigMap, namespace: team-a, name: ca}}", 1)
		f.store(strings.Replace(manifest, "metadata: {", "metadata: {labels: {test: "+test+"}, ", 1))
	}
	apply("teams", "cron", teamed)
	apply("tags", "cron", noLatest)
	apply("canary", "other", teamed)
	f.create("{apiVersion: wgpolicyk8s.io/v1alpha2, kind: PolicyReport, metadata: {name: theirs, " +
		"labels: {admitgate.io/scan: canary}}}")

	result := admitgate(t, args...)
	want(t, result, 0, "teams Warn 2 0 2 0")
	wantAbsent(t, result.Stdout, "breaks team")
	f.wantReports("gate", "team-a/gate.tags.1 0: fail debug", "team-a/gate.teams.1 2: fail bad",
		"team-b/gate.teams.1 0: fail worse")

	t.Log("an exception waives, and ends")
	f.create(exception("moving", "teams", "team-b", "2999"))
	want(t, admitgate(t, args...), 0, "teams Warn 2 1 1 0")
	f.wantReports("gate", "team-a/gate.tags.1 0: fail debug", "team-a/gate.teams.1 2: fail bad",
		"team-b/gate.teams.1 0: skip worse")
	harness.WantText(t, other.kubectl("get", "policyreport", "gate.teams.1", "--output=json"), `"exception": "moving"`)
	candidate := chartCEL.Manifest("teams", validations(teamed))
	wantResults(t, other.scan(candidate, "-o=json"), 0, "teams team ConfigMap/worse waived")
	wantResults(t, other.scan(candidate+exception("moving", "teams", "team-b", "2001"), "-o=json"), 1,
		"teams team ConfigMap/worse denied")
	f.kubectl("delete", "admissionexception", "moving")

	t.Log("one object cannot be judged: its earlier result stays, and the rest goes on")
	apply("teams", "cron", validation("team", rule("/v1/configmaps"),
		"object.metadata.name == 'bad' ? object.absent : object.metadata.?labels.team.hasValue()"))
	f.create(configMap("new", ""))
	other.kubectl("label", "configmap", "worse", "team=b")
	result = admitgate(t, args...)
	want(t, result, 2, "teams: configmaps team-a/bad")
	wantAbsent(t, result.Stdout+result.Stderr+f.kubectl("get", "policyreports", "--output=json"), "no such key")
	f.wantReports("gate", "team-a/gate.tags.1 0: fail debug", "team-a/gate.teams.1 2: error, fail new, fail bad",
		"team-b/gate.teams.1 1:")

	t.Log("the backend is down: nothing goes, and no report looks clean")
	cel.Kill()
	want(t, admitgate(t, args...), 2, "nothing listens")
	f.wantReports("gate", "/gate.tags.1 0: error", "/gate.teams.1 0: error",
		"team-a/gate.tags.1 0: error, fail debug", "team-a/gate.teams.1 0: error, fail new, fail bad",
		"team-b/gate.teams.1 0: error")
	cel.Restart(t)

	t.Log("it may not list Secrets until the values say so")
	f.kubectl("create", "secret", "generic", "db", "--from-literal=password=x")
	f.kubectl("delete", "admissionbackend", "tags")
	apply("teams", "cron", validation("team", rule("/v1/secrets"), "false"))
	want(t, admitgate(t, args...), 2, "secrets is forbidden")
	f.wantReports("gate", "/gate.teams.1 0: error", "team-a/gate.teams.1 0: error, fail new, fail bad",
		"team-b/gate.teams.1 0: error")
	install(",scan.read[0].apiGroups[0]=,scan.read[0].resources={secrets}")
	harness.Eventually(t, func() error { return admitgate(t, args...).Err() })
	f.wantReports("gate", "team-a/gate.teams.1 0: fail db")

	t.Log("a binding is judged, within its namespace and its offer")
	f.kubectl("delete", "admissionbackend", "teams")
	teamServer := harness.StartScripted(t)
	f.store(strings.Replace(teamServer.Manifest("for-teams", patient, "offeredTo: {namespaceSelector: {}}",
		"rules: ["+rule("/v1/configmaps")+"]"), "metadata: {",
		"metadata: {labels: {test: cron, admitgate.io/category: Payments}, ", 1))
	other.bind("own", bindingSpec("for-teams", "{deny: {message: never}, rules: ["+rule("*/*/*")+"]}"))
	want(t, admitgate(t, args...), 0, "team-b/own Enforce 0 0 1 0")
	f.wantReports("gate", "team-b/gate.team-b.own.1 0: fail worse")
	harness.WantText(t, other.kubectl("get", "policyreports", "--output=json"), `"category": "Payments"`)
	teamServer.WaitLog(t, "call", "name", "worse")
	for _, call := range teamServer.Log.Find("call") {
		if call.Text("namespace") != "team-b" || call.Text("resource") != "configmaps" {
			t.Errorf("the team's server got %v", call)
		}
	}

	t.Log("its server is down: its findings stay, and a team cannot fail the Job")
	teamServer.Kill()
	want(t, admitgate(t, args...), 0, "team-b/own: nothing listens")
	f.wantReports("gate", "team-b/gate.team-b.own.1 0: error, fail worse")

	t.Log("the last Backend goes")
	f.kubectl("delete", "admissionbackend", "for-teams")
	want(t, admitgate(t, args...), 0)
	f.wantReports("gate")
	f.wantReports("canary", "team-a/theirs 0:")
	harness.WantRefusal(t, f.Kubectl(t, "--kubeconfig", kubeconfig, "delete", "configmap", "bad", "--namespace=team-a"),
		"forbidden")
}
