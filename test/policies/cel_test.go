package policies

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
	"github.com/admitgate/admitgate/test/internal/release"
)

// celRig is an apiserver with MutatingAdmissionPolicies, a gateway, and a bundled cel that starts without any right.
type celRig struct {
	*cluster.Cluster
	cel     *harness.Backend
	gateway *harness.Gateway
}

// The tests take turns, since each has Backends of its own. The first gives cel its rights.
func TestPoliciesWithoutCode(t *testing.T) {
	t.Parallel()
	r := &celRig{Cluster: cluster.Start(t, "--feature-gates=MutatingAdmissionPolicy=true",
		"--runtime-config=admissionregistration.k8s.io/v1beta1=true")}
	r.Objects.CreateFiles(t, "testdata/cel-cluster.yaml")
	r.InstallCRDs(t)
	r.cel = harness.StartBackend(t, harness.Command{
		Path: harness.Binary(t, "cmd/admitgate-backend"),
		Args: []string{"cel", "--plaintext", "--kubeconfig", r.KubeconfigFor(t, "admitgate", "cel")},
	})
	env := []string{harness.ShortPauses}
	r.gateway = r.StartGateway(t, harness.GatewayOptions{NoCertDir: true, Env: env, Args: []string{
		"--bundled-backend", fmt.Sprintf("cel={address: %q, plaintext: true}", r.cel.Address),
	}})
	t.Run("a missing right shows and allows nothing", r.testMissingRights)
	t.Run("a team's params cannot read the cluster", r.testTeamsCannotReadTheCluster)
	t.Run("the offline commands see the input and the cluster", r.testOfflineLookups)
	t.Run("the gateway treats cel as any mutator", r.testAsAnyMutator)
	t.Run("the cookbook", r.testCookbook)
	t.Run("mutations give what they give natively", r.testMutationsAgainstNative)
	t.Run("a team's params cannot read the cluster behind the last release", r.testBehindTheLastRelease)
}

// objectsOf returns the documents of a YAML stream.
func objectsOf(t *testing.T, text string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for document := range strings.SplitSeq(strings.TrimPrefix(text, "---\n"), "\n---\n") {
		object := &unstructured.Unstructured{}
		harness.Check(t, yaml.Unmarshal([]byte(document), &object.Object))
		objects = append(objects, object)
	}
	return objects
}

func cookbookFile(t testing.TB, recipe, name string) string {
	t.Helper()
	text, err := os.ReadFile(harness.Path(t, filepath.Join("deploy/examples/cookbook", recipe, name)))
	harness.Check(t, err)
	return string(text)
}

// clientFor returns the client for an object. Each kind of these tests has a regular plural.
func clientFor(client dynamic.Interface, object *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	if object.GetNamespace() == "" && (object.GetKind() == "Pod" || object.GetKind() == "Deployment") {
		return client.Resource(resource).Namespace(metav1.NamespaceDefault)
	}
	return client.Resource(resource).Namespace(object.GetNamespace())
}

// store creates objects, which last until the end of the test.
func (r *celRig) store(t *testing.T, objects ...*unstructured.Unstructured) {
	t.Helper()
	for _, object := range objects {
		_, err := clientFor(r.Dynamic, object).Create(t.Context(), object, metav1.CreateOptions{})
		harness.Check(t, err)
		t.Cleanup(func() {
			harness.Check(t, clientFor(r.Dynamic, object).Delete(context.Background(), object.GetName(),
				metav1.DeleteOptions{}))
		})
	}
}

// enforce stores Backends and the like, and waits until they are in force.
func (r *celRig) enforce(t *testing.T, objects ...*unstructured.Unstructured) {
	t.Helper()
	r.store(t, objects...)
	for _, object := range objects {
		r.awaitCondition(t, object, "True")
	}
}

// awaitCondition waits until an object's first condition, as "STATUS REASON: MESSAGE", holds some texts.
func (r *celRig) awaitCondition(t *testing.T, object *unstructured.Unstructured, texts ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		stored, err := clientFor(r.Dynamic, object).Get(t.Context(), object.GetName(), metav1.GetOptions{})
		harness.Check(t, err)
		conditions, _, _ := unstructured.NestedSlice(stored.Object, "status", "conditions")
		if len(conditions) == 0 {
			return fmt.Errorf("%s has no status", object.GetName())
		}
		first := conditions[0].(map[string]any)
		return harness.Lacks(fmt.Sprintf("%s %s: %s", first["status"], first["reason"], first["message"]), texts...)
	})
}

var dryRunCreation = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

func (r *celRig) tryCreating(t *testing.T, manifest string) error {
	t.Helper()
	object := objectsOf(t, manifest)[0]
	_, err := clientFor(r.Dynamic, object).Create(t.Context(), object, dryRunCreation)
	return err
}

func ingressFor(namespace, name, host string) string {
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: %s, name: %s}, "+
		"spec: {rules: [{host: %s}]}}\n", namespace, name, host)
}

func (r *celRig) testMissingRights(t *testing.T) {
	hosts := objectsOf(t, cookbookFile(t, "unique-ingress-hosts", "policy.yaml"))[0]
	label := objectsOf(t, cookbookFile(t, "protected-label", "policy.yaml"))[0]
	r.store(t, hosts, label)
	writes := map[string]string{
		ingressFor("shop", "web", "free.example.com"): `cannot list resource "ingresses"`,
		"{apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {pod-security.kubernetes.io/enforce: " +
			"baseline}}}": `cannot create resource "subjectaccessreviews"`,
	}
	r.awaitCondition(t, hosts, "False BackendNotReady", `cannot list resource "ingresses"`, "backends.NAME.lookups")
	r.awaitCondition(t, label, "False BackendNotReady", "subjectaccessreviews", "backends.cel.authorizer")
	for manifest, cause := range writes {
		harness.Eventually(t, func() error {
			return harness.Lacks(fmt.Sprint(r.tryCreating(t, manifest)), "failed closed", cause)
		})
	}
	r.Kubectl(t, "create", "clusterrolebinding", "cel", "--clusterrole=cel", "--serviceaccount=admitgate:cel").OK(t)
	r.awaitCondition(t, hosts, "True")
	r.awaitCondition(t, label, "True")
	for manifest := range writes {
		harness.Check(t, r.tryCreating(t, manifest))
	}
}

const (
	configMapRules = `[{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]`
	// These params tell the requester what they have learnt of the cluster.
	tellingHosts = `{lookups: [{name: all, resource: ingresses.networking.k8s.io}], validations: [{name: tell, ` +
		`matchRules: ` + configMapRules + `, expression: "false", ` +
		`messageExpression: "'learnt ' + lookups.all[0].spec.rules[0].host"}]}`
	tellingRights = `{validations: [{name: tell, matchRules: ` + configMapRules + `, expression: "false", ` +
		`messageExpression: "'learnt ' + string(authorizer.path('/').check('get').allowed())"}]}`
	configMapInShop = "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: a}}"
)

var (
	tellingParams = map[string]string{"hosts": tellingHosts, "rights": tellingRights}
	offerFields   = []string{"offeredTo: {namespaceSelector: {}}", "rules: " + configMapRules}
)

func bindingInShop(t *testing.T, name, params string) *unstructured.Unstructured {
	return objectsOf(t, "{apiVersion: admitgate.io/v1, kind: NamespacedAdmissionBackend, "+
		"metadata: {namespace: shop, name: "+name+"}, spec: {backendName: offer, params: "+params+"}}")[0]
}

func (r *celRig) testTeamsCannotReadTheCluster(t *testing.T) {
	r.store(t, objectsOf(t, ingressFor("bank", "web", "hidden.example.com"))...)
	granting := r.cel.Manifest("offer", append([]string{"include: [Cluster]"}, offerFields...)...)
	harness.WantText(t, fmt.Sprint(r.tryCreating(t, granting)), "Cluster is not for an offer")
	r.enforce(t, objectsOf(t, r.cel.Manifest("offer", offerFields...))...)
	for name, params := range tellingParams {
		// An administrator's Backend has the same params, so cel has them compiled, and their cache filled.
		r.enforce(t, objectsOf(t, r.cel.Manifest(name, "include: [Cluster]", "params: "+params))...)
		r.store(t, bindingInShop(t, name, params))
		r.awaitCondition(t, bindingInShop(t, name, params), "False ExceedsOffer", "cannot read other objects")
	}
	said := fmt.Sprint(r.tryCreating(t, configMapInShop))
	harness.WantText(t, said, "hosts: learnt hidden.example.com", "rights: learnt true")
	if strings.Count(said, "learnt") != 2 {
		t.Errorf("a binding has answered too: %s", said)
	}
}

// testBehindTheLastRelease replaces the gateway with one that knows nothing of the grant.
func (r *celRig) testBehindTheLastRelease(t *testing.T) {
	r.gateway.Signal(t, syscall.SIGTERM)
	r.gateway.Wait(t)
	r.StartGateway(t, harness.GatewayOptions{NoCertDir: true, Program: release.Last(t).Gateway})
	r.store(t, objectsOf(t, ingressFor("bank", "web", "hidden.example.com"))...)
	r.enforce(t, objectsOf(t, r.cel.Manifest("offer", offerFields...))...)
	for name, params := range tellingParams {
		// With pinned roles and rules, a Backend needs no description to be called.
		pinned := objectsOf(t, r.cel.Manifest(name,
			"roles: [Validator]", "rules: "+configMapRules, "params: "+params))[0]
		for _, object := range []*unstructured.Unstructured{pinned, bindingInShop(t, name, params)} {
			r.store(t, object)
			r.awaitCondition(t, object, "False", "is not known to this version of admitgate")
		}
	}
	r.enforce(t, bindingInShop(t, "plain", `{validations: [{name: v, expression: "false", message: is called, `+
		`matchRules: `+configMapRules+`}]}`))
	if said := fmt.Sprint(r.tryCreating(t, configMapInShop)); !strings.Contains(said, "shop/plain: is called") ||
		strings.Contains(said, "learnt") {
		t.Errorf("the requester is told: %s", said)
	}
}

func mustJSON(t testing.TB, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	harness.Check(t, err)
	return data
}

func (r *celRig) testOfflineLookups(t *testing.T) {
	r.store(t, objectsOf(t, ingressFor("bank", "web", "bank.example.com")+
		ingressFor("shop", "old", "shop.example.com"))...)
	run := func(stdin string, args ...string) string {
		policy := harness.Path(t, "deploy/examples/cookbook/unique-ingress-hosts/policy.yaml")
		result := harness.Command{
			Path: harness.Binary(t, "cmd/admitgate"), Args: append(args, "--backends", policy), Stdin: stdin,
		}.Run(t)
		return result.Stdout + result.Stderr
	}
	// The input moves shop/old off its host, which frees that for shop/new.
	input := ingressFor("shop", "old", "old.example.com") + ingressFor("shop", "new", "shop.example.com") +
		ingressFor("shop", "stored", "bank.example.com") +
		ingressFor("shop", "twin", "twin.example.com") + ingressFor("bank", "twin", "twin.example.com")
	for want, flags := range map[string][]string{
		"shop/twin bank/twin":             nil,
		"shop/stored shop/twin bank/twin": {"--kubeconfig", r.Kubeconfig},
	} {
		said := run(input, append([]string{"check", "-"}, flags...)...)
		var denied []string
		for _, match := range regexp.MustCompile(`(?m)^DENIED .* Ingress (\S+)`).FindAllStringSubmatch(said, -1) {
			denied = append(denied, match[1])
		}
		if strings.Join(denied, " ") != want {
			t.Errorf("check %s: want %s denied in:\n%s", flags, want, said)
		}
	}
	taken := "manifest: " + strings.TrimPrefix(ingressFor("shop", "web", "bank.example.com"), "---\n")
	moved := "objects: [" + strings.TrimPrefix(ingressFor("bank", "web", "moved.example.com"), "---\n") + "]\n"
	harness.WantText(t, run(taken+moved+"outcome: Allowed\n---\n"+taken+"outcome: Denied\n",
		"test", "-", "--kubeconfig", r.Kubeconfig), "Passed 2 of 2 cases")

	// The Backend of an earlier test may still deny the copy.
	duplicate := ingressFor("shop", "copy", "bank.example.com")
	harness.Eventually(t, func() error { return r.tryCreating(t, duplicate) })
	r.store(t, objectsOf(t, duplicate)...)
	harness.WantText(t, run("", "scan", "--kubeconfig", r.Kubeconfig, "-n", "shop"),
		"Ingress/copy", "another Ingress has bank.example.com")
}

// labelling returns a Backend that gives each new or changed ConfigMap a label.
func labelling(name, key, value string, fields ...string) string {
	return fmt.Sprintf(`---
{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: %s}, spec: {bundled: cel, timeout: 20s, params: {
  mutations: [{name: label, patchType: ApplyConfiguration,
    expression: "Object{metadata: Object.metadata{labels: {'%s': '%s'}}}",
    matchRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]}]}, %s}}
`, name, key, value, strings.Join(fields, ", "))
}

func (r *celRig) testAsAnyMutator(t *testing.T) {
	backends := labelling("a", "one", "a", "mutation: {takeBack: true}") + labelling("b", "two", "b") +
		labelling("c", "two", "c") + labelling("d", "two", "d", "mutation: {onConflict: Allow}")
	const manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: labelled, labels: {own: a}}}"
	explained := harness.Command{
		Path: harness.Binary(t, "cmd/admitgate"), Stdin: "---\n" + manifest, Args: []string{
			"check", "-", "-o", "json",
			"--backends", harness.WriteFile(t, filepath.Join(t.TempDir(), "b.yaml"), backends),
		},
	}.Run(t).OK(t)
	harness.WantText(t, strings.Join(strings.Fields(explained), ""), `"ranWith":["b"]`)

	r.enforce(t, objectsOf(t, backends)...)
	// The Backend of an earlier test may still deny a ConfigMap.
	harness.Eventually(t, func() error { return r.tryCreating(t, manifest) })
	applied := r.KubectlWith(t, manifest, "apply", "--output=jsonpath={.metadata.labels}")
	labels, warnings := applied.OK(t), applied.Stderr
	if labels != `{"one":"a","own":"a","two":"d"}` ||
		strings.TrimSpace(warnings) != "Warning: c: overwrites /metadata/labels/two, which b wrote" {
		t.Errorf("got the labels %s, and %s", labels, warnings)
	}
	r.enforce(t, objectsOf(t, `{apiVersion: admitgate.io/v1, kind: AdmissionException, metadata: {name: spare}, spec: {
		backendName: a, roles: [Mutator], namespaces: [shop], reason: test, expires: "2999-01-01T00:00:00Z"}}`)...)
	result := r.Kubectl(t, "annotate", "configmap", "labelled", "-n", "shop", "touched=yes",
		"--output=jsonpath={.metadata.labels}")
	if labels := result.OK(t); labels != `{"own":"a","two":"d"}` {
		t.Errorf("under the exception, got the labels %s", labels)
	}
	harness.WantText(t, result.Stderr, "a: waived by the exception spare")
}
