package teams

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/services/sdk"
)

func TestATeamCannotStandInAnAdministratorsWay(t *testing.T) {
	r := newRig(t)
	r.startControllers(t, "garbage-collector-controller,namespace-controller")
	m, neighbour := r.newTeam(t, "hostile"), r.newTeam(t, "neighbour")
	admin := func(args ...string) {
		t.Helper()
		r.Kubectl(t, append(args, "-n", "hostile")...).OK(t)
	}
	admin("create", "serviceaccount", "default")
	admin("run", "drained", "--image=a")
	admin("create", "configmap", "kept")
	admin("create", "configmap", "deleted")
	admin("patch", "configmap", "kept", "-p", `{"metadata": {"finalizers": ["example.com/a"]}}`)

	// A cluster Backend brings every request to the gateway, so that only the gateway keeps them from the binding.
	r.offer(t, r.scripted, "sees-all", patient)
	r.offer(t, r.scripted, "widest", toAll, patient, "rules: "+everything)
	m.bind("all", "widest", "params: {id: reach, deny: {message: mine}}")
	harness.WantRefusal(t, r.Kubectl(t, "create", "configmap", "a", "-n", "hostile"), "hostile/all: mine")

	harness.Check(t, neighbour.write("a"))
	admin("create", "clusterrole", "hostile", "--verb=get", "--resource=pods")
	admin("label", "namespace", "hostile", "a=b")
	admin("delete", "configmap", "deleted")
	admin("create", "quota", "q", "--hard=secrets=0")
	admin("create", "rolebinding", "auditor", "--clusterrole=view", "--user=auditor")
	admin("patch", "rolebinding", "team", "--type=merge", "-p", `{"subjects": []}`)
	admin("delete", "rolebinding", "team")
	admin("patch", "pod", "drained", "--subresource=status", "-p", `{"status": {"phase": "Failed"}}`)
	harness.Check(t, r.Client.CoreV1().Pods("hostile").EvictV1(t.Context(),
		&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: "drained"}}))
	admin("label", "namespacedadmissionbackend", "all", "a=b")
	admin("delete", "configmap", "kept", "--wait=false")
	admin("patch", "configmap", "kept", "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	for _, call := range r.scripted.Log.Find("call", "id", "reach") {
		if call.Text("namespace") != "hostile" || call.Text("name") != "a" {
			t.Errorf("the binding saw %v", call)
		}
	}

	admin("patch", "namespacedadmissionbackend", "all", "--type=merge", "-p",
		`{"metadata": {"finalizers": ["example.com/a"]}}`)
	admin("delete", "namespace", "hostile", "--wait=false")
	m.awaitBoth("a", true)
	admin("patch", "namespacedadmissionbackend", "all", "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	admin("wait", "--for=delete", "--timeout=90s", "namespace/hostile")
}

func (r *rig) entries(t *testing.T) string {
	t.Helper()
	return r.Kubectl(t, "get", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "-o",
		"jsonpath={.items[*].webhooks}").OK(t)
}

func TestATeamCannotWidenItsOffer(t *testing.T) {
	r := newRig(t)
	m := r.newTeam(t, "greedy")
	const secrets = `[{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]`
	r.offer(t, r.scripted, "for-secrets", patient, "rules: "+secrets)
	r.offer(t, r.scripted, "narrow", toAll, patient, "rules: "+configMaps,
		"objectSelector: {matchExpressions: [{key: system, operator: DoesNotExist}]}")
	before := r.entries(t)
	m.bind("wide", "narrow", "params: {id: widen, deny: {message: mine}, rules: "+everything+"}", "objectSelector: {}")
	m.await("wide", "WiderRules=True/OutsideOffer")
	m.wantDenied("a", "greedy/wide: mine")
	m.kubectl("create", "secret", "generic", "a", "--from-literal=a=b").OK(t)
	m.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {system: x}}}").OK(t)
	if calls := r.scripted.Log.Find("call", "id", "widen"); len(calls) != 1 {
		t.Errorf("the binding saw %v", calls)
	}
	if after := r.entries(t); after != before {
		t.Errorf("a binding changed the entries from\n%s\nto\n%s", before, after)
	}

	for params, want := range map[string]string{
		"include: [SecretData]":                    "spec.include lacks SecretData",
		"include: [Namespace]":                     "spec.include lacks Namespace",
		"patch: [{op: add, path: /a, value: 'b'}]": "it is no validator",
	} {
		m.apply(binding("more", "narrow", "params: {id: more, "+params+"}")).OK(t)
		m.await("more", "Ready=False/ExceedsOffer", want)
		m.wantDenied("a", "greedy/wide: mine")
	}
	if calls := r.scripted.Log.Find("call", "id", "more"); len(calls) != 0 {
		t.Errorf("a binding that exceeds its offer saw %v", calls)
	}
	for _, field := range []string{
		"rules: " + everything, "include: [SecretData]", "grpc: {address: 'a:1'}", "timeout: 30s",
		"failurePolicy: Fail",
	} {
		harness.WantRefusal(t, m.apply(binding("field", "narrow", field)), "field not declared in schema")
	}
}

func TestATeamCannotWaiveADenial(t *testing.T) {
	r := newRig(t)
	m := r.newTeam(t, "lenient")
	r.offer(t, r.cel, "strict", patient, refusing("bad"))
	r.offer(t, r.scripted, "lenient", toAll, patient, "rules: "+configMaps)
	// Not even under the name of the cluster's Backend.
	m.bind("strict", "lenient", "params: {warnings: [allowed]}")
	m.wantDenied("bad", "strict: not bad")
	m.bind("strict", "lenient", "mode: Audit")
	m.wantDenied("bad", "strict: not bad")

	// An administrator can waive a team's.
	m.bind("strict", "lenient", "params: {deny: {message: mine}}")
	m.wantDenied("good", "lenient/strict: mine")
	r.Objects.Apply(t, `{apiVersion: admitgate.io/v1, kind: AdmissionException, metadata: {name: a},
  spec: {backendName: lenient, namespaces: [lenient], reason: r, expires: "2999-01-01T00:00:00Z"}}`).OK(t)
	m.awaitBoth("good", true)
	m.wantDenied("bad", "strict: not bad")
}

func TestATeamCannotChooseAnAddress(t *testing.T) {
	r := newRig(t)
	owner, thief := r.newTeam(t, "owner"), r.newTeam(t, "thief")
	ca := harness.NewCA(t)
	dir := ca.Issue(t, t.TempDir(), "policy.owner.svc")
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	harness.Check(t, err)
	listener, err := net.Listen("tcp", harness.AnyPort)
	harness.Check(t, err)
	seen := make(chan string, 100)
	own := sdk.New(sdk.Validator(sdk.Resource("", "v1", "configmaps"),
		func(_ context.Context, request *sdk.Request, _ *corev1.ConfigMap) (sdk.Verdict, error) {
			seen <- request.Namespace
			return sdk.Forbidden("the owner says no"), nil
		}))
	go func() { _ = own.Serve(t.Context(), listener, grpc.Creds(credentials.NewServerTLSFromCert(&pair))) }()
	// The second team points its Service at the first one's server.
	r.dns.Set("policy.owner.svc", &harness.Backend{Address: listener.Addr().String()})
	r.dns.Set("policy.thief.svc", &harness.Backend{Address: listener.Addr().String()})

	offer := harness.CodeBlocks(t, "docs/teams.md", "yaml")[2]
	offer = strings.NewReplacer(":9000", fmt.Sprint(":", listener.Addr().(*net.TCPAddr).Port), "timeout: 1s", patient,
		"caBundleFrom: {kind: ConfigMap, name: teams-ca}", "caBundle: "+
			base64.StdEncoding.EncodeToString(ca.PEM)).Replace(offer)
	r.Objects.Apply(t, offer).OK(t)
	defer r.Delete("own-validator")
	owner.bind("own", "own-validator")
	owner.wantDenied("a", "owner/own: the owner says no")
	thief.apply(binding("own", "own-validator")).OK(t)
	thief.await("own", "Ready=False/BackendNotReady", "is not valid for policy.thief.svc")
	harness.Check(t, thief.write("a"))
	if namespace := <-seen; namespace != "owner" || len(seen) > 0 {
		t.Errorf("the server saw %s, and %d more", namespace, len(seen))
	}
	harness.WantRefusal(t, thief.apply(binding("own", "other")), "backendName can be set only at creation")
}

func TestATeamCannotPassTheLimits(t *testing.T) {
	r := newRig(t)
	m := r.newTeam(t, "many")
	r.offer(t, r.scripted, "limited", toAll, patient, "rules: "+configMaps)
	harness.WantRefusal(t, m.apply(binding("large", "limited", "params: {id: "+strings.Repeat("x", 16<<10)+"}")),
		"spec.params", "the limit is 16384")
	var ten string
	for i := range 10 {
		ten += binding(fmt.Sprint("b", i), "limited", fmt.Sprintf("params: {deny: {message: no%d}}", i))
	}
	m.apply(ten).OK(t)
	m.kubectl("wait", "--for=condition=Ready", "--timeout=90s", "namespacedadmissionbackends", "--all").OK(t)
	harness.WantRefusal(t, m.apply(binding("a", "limited")), "the limit for a namespace is 10")
	m.bind("b0", "limited", "params: {deny: {message: edited}}")

	// A binding that is stored behind the gateway's back takes no place from the others.
	r.Kubectl(t, "annotate", "validatingwebhookconfiguration", r.Name, "admitgate.io/break-glass=true").OK(t)
	harness.Eventually(t, func() error {
		return m.apply(binding("a", "limited", "params: {deny: {message: extra}}")).Err()
	})
	m.await("b0", "Ready=False/BreakGlass")
	r.Kubectl(t, "annotate", "validatingwebhookconfiguration", r.Name, "admitgate.io/break-glass-").OK(t)
	m.await("a", "Ready=False/TooMany")
	m.await("b0", inForce)
	if denial := fmt.Sprint(m.write("a")); strings.Count(denial, "many/b") != 10 || strings.Contains(denial, "extra") {
		t.Errorf("got %s", denial)
	}
}

// series returns the gateway's own, without their values.
func (r *rig) series(t *testing.T) (all []string) {
	t.Helper()
	text, err := r.leader.Get("/metrics")
	harness.Check(t, err)
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "admitgate_") {
			all = append(all, line[:strings.LastIndex(line, " ")])
		}
	}
	return all
}
