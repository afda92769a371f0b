package teams

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitgate/admitgate/internal/harness"
)

// why runs the command as an administrator.
func (r *rig) why(t *testing.T, args ...string) harness.Result {
	t.Helper()
	return harness.Command{
		Path: harness.Binary(t, "cmd/admitgate"), Args: append([]string{"why"}, args...),
		Env: []string{"KUBECONFIG=" + r.Kubeconfig},
	}.Run(t)
}

// awaitWhy waits until the command prints all the parts, and returns what it printed.
func (r *rig) awaitWhy(t *testing.T, args string, parts ...string) (text string) {
	t.Helper()
	harness.Eventually(t, func() error {
		text = r.why(t, strings.Fields(args)...).OK(t)
		return harness.Lacks(text, parts...)
	})
	return text
}

func wantNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

// enforce applies a Backend, and waits until it is Ready.
func (r *rig) enforce(of *harness.Backend, name string, fields ...string) {
	r.Apply(of.Manifest(name, append(fields, patient)...))
	r.Await(name, "InForce")
}

// create posts an object of the core group, with the team's rights.
func (m *team) create(resource, object string) error {
	return m.Client.RESTClient().Post().AbsPath("/api/v1/namespaces", m.namespace, resource).
		SetHeader("Impersonate-User", m.namespace).SetHeader("Content-Type", "application/json").
		Body([]byte(object)).Do(m.t.Context()).Error()
}

// pauseDeployments keeps the controllers from making Pods of the release, which would count as replicas that lag.
func (r *rig) pauseDeployments(t *testing.T) {
	deployments := r.Client.AppsV1().Deployments(r.Namespace)
	list, err := deployments.List(t.Context(), metav1.ListOptions{})
	harness.Check(t, err)
	for _, d := range list.Items {
		_, err := deployments.Patch(t.Context(), d.Name, types.MergePatchType, []byte(`{"spec": {"paused": true}}`),
			metav1.PatchOptions{})
		harness.Check(t, err)
	}
}

func named(name string) string {
	return fmt.Sprintf(`{"metadata": {"name": %q}}`, name)
}

func TestWhyTellsATeamOfItsOwnRefusalsAfterTheReplicasAreReplaced(t *testing.T) {
	r := newRig(t)
	shop, bank := r.newTeam(t, "why-shop"), r.newTeam(t, "why-bank")
	r.enforce(r.cel, "names", "help: https://wiki.example.com/names", `params: {validations: [{name: no-tmp,
		matchRules: `+configMaps+`, expression: "!object.metadata.name.startsWith('tmp')",
		messageExpression: "object.metadata.name + ' is \\u001b[2Jtemporary'"}]}`)
	harness.WantText(t, fmt.Sprint(shop.create("configmaps", named("tmp-cart"))),
		"temporary (help: https://wiki.example.com/names)")
	harness.WantText(t, fmt.Sprint(bank.create("configmaps", named("tmp-vault"))), "temporary")
	shop.wantDenied("tmp-dry-run", "temporary")
	r.awaitWhy(t, "-A", "tmp-cart", "tmp-vault")
	r.follower.Stop(t)
	r.leader.Stop(t)
	r.leader, r.follower = r.StartPair(r.options())

	text := r.awaitWhy(t, "--as why-shop -n why-shop cm/tmp-cart", "Denied", "CREATE configmap/tmp-cart", "names",
		"no-tmp", "tmp-cart is  [2Jtemporary", "Help for names: https://wiki.example.com/names")
	wantNone(t, text+r.awaitWhy(t, "--as why-shop -n why-shop -o json", `"no-tmp"`),
		"\x1b", "vault", "why-bank", "dry-run", "AdmissionException")
	harness.WantText(t, r.why(t, "--as=why-shop", "-n=why-shop").Stderr, "ask someone who may create exceptions")
	harness.WantText(t, shop.kubectl("events").OK(t), "Warning", "AdmissionDenied", "ConfigMap/tmp-cart", "(no-tmp)")
	for _, args := range []string{"-n why-bank", "-A", "namespace/why-bank"} {
		result := r.why(t, strings.Fields("--as why-shop "+args)...)
		harness.WantRefusal(t, result, "forbidden")
		wantNone(t, result.Stdout+result.Stderr, "vault")
	}
	for _, args := range []string{"cm/other", "--user why-bank", "--since 1ns", "--failed-open", "--backend other"} {
		result := r.why(t, strings.Fields("--as why-shop -n why-shop "+args)...)
		harness.WantText(t, result.Stderr, "found", "in namespace why-shop", "an hour by default")
		wantNone(t, result.OK(t), "tmp-cart")
	}

	// An administrator gets the exception, and it admits that object alone.
	r.awaitWhy(t, "-n why-shop", "kind: AdmissionException", "- no-tmp")
	exception := r.why(t, "-n=why-shop", "-o=yaml").OK(t)
	r.KubectlWith(t, exception, "apply").OK(t)
	for _, output := range []string{"text", "json", "yaml"} {
		again := r.why(t, "-n=why-shop", "-o", output)
		wantNone(t, again.OK(t), "AdmissionException")
		harness.WantText(t, again.Stderr, "The exception names-", "exists already")
	}
	harness.Eventually(t, func() error { return shop.create("configmaps", named("tmp-cart")) })
	shop.wantDenied("tmp-other", "temporary")
	bank.wantDenied("tmp-cart", "temporary")

	// Once it has expired, it is suggested again.
	r.KubectlWith(t, exception, "patch", "--type=merge", "-p", `{"spec": {"expires": "2020-01-01T00:00:00Z"}}`).OK(t)
	r.awaitWhy(t, "-n why-shop configmap/tmp-cart", "kind: AdmissionException")
}

func TestWhyFindsThePodsOfADeploymentAndWhatGotInDuringAnOutage(t *testing.T) {
	r := newRig(t)
	shop := r.newTeam(t, "why-outage")
	const here = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: why-outage}}"
	r.enforce(r.cel, "tags", here, `params: {validations: [{name: no-latest, message: give the image a tag,
		matchRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}],
		expression: "object.spec.containers.all(c, c.image.contains(':'))"}]}`)
	r.pauseDeployments(t)
	controllers := r.startControllers(t, "deployment-controller,replicaset-controller")
	shop.kubectl("create", "deployment", "web", "--image=web").OK(t)
	shop.kubectl("create", "deployment", "web-api", "--image=api").OK(t)
	r.awaitWhy(t, "--as why-outage -n why-outage deployment web-api", "pod/web-api-")
	example, _, _ := strings.Cut(harness.CodeBlocks(t, "docs/why.md", "console")[0], "\n")
	example = strings.NewReplacer("$ admitgate why", "--as why-outage", "shop", "why-outage").Replace(example)
	text := r.awaitWhy(t, example, "CREATE pod/web-", "replicaset-controller", "no-latest", "give the image a tag")
	wantNone(t, text, "web-api")
	harness.WantText(t, shop.kubectl("describe", "replicasets").OK(t), "AdmissionDenied")

	var answer struct {
		Items []struct{ Exception json.RawMessage }
	}
	harness.Check(t, json.Unmarshal([]byte(r.awaitWhy(t, "-n why-outage deploy/web -o json")), &answer))
	r.Apply(string(answer.Items[0].Exception))
	const pod = `{"metadata": {"generateName": "a-", "labels": {"app": %q}},
		"spec": {"containers": [{"name": "a", "image": "a"}]}}`
	harness.Eventually(t, func() error { return shop.create("pods", fmt.Sprintf(pod, "web")) })
	harness.WantText(t, fmt.Sprint(shop.create("pods", fmt.Sprintf(pod, "web-api"))), "give the image a tag")
	controllers.Kill()

	// A mutator is down. The validator after it has an entry of its own, and refuses one of two writes.
	r.enforce(r.cel, "names", here, "dedicated: true", refusing("refused"))
	r.enforce(r.scripted, "images", here, "failurePolicy: Ignore", "roles: [Mutator]", "rules: "+everything,
		"params: {roles: [Mutator]}")
	r.scripted.Kill()
	harness.WantText(t, fmt.Sprint(shop.create("configmaps", named("refused"))), "not refused")
	harness.Check(t, shop.create("configmaps", named("admitted")))
	harness.Check(t, shop.write("dry-run"))
	harness.Eventually(t, func() error {
		return harness.Lacks(shop.kubectl("events").OK(t), "failed open on CREATE configmap/refused",
			"denied CREATE configmap/refused")
	})
	documented := strings.TrimPrefix(harness.CodeBlocks(t, "docs/why.md", "sh")[0], "admitgate why")
	text = r.awaitWhy(t, documented, "why-outage", "FailedOpen", "CREATE configmap/admitted")
	harness.WantText(t, strings.Join(strings.Fields(text), " "), "FailedOpen CREATE configmap/admitted",
		"FailedOpen (may have been refused) CREATE configmap/refused")
	wantNone(t, text, "dry-run", "event/")

	var log string
	harness.Eventually(t, func() error {
		log = r.leader.Log.String() + r.follower.Log.String()
		return harness.Lacks(log, `"message":"not refused"`, `"name":"refused","route":"mutate"`,
			`"name":"admitted","route":"mutate"`)
	})
	text = failedOpenByJQ(t, log)
	harness.WantText(t, text, "\tadmitted\tadmitted\n", "\trefused\tmay have been refused\n")
	wantNone(t, text, "\trefused\tadmitted", "dry-run")
}

func TestEventsPassAWildcardRuleAndHoldNoSecret(t *testing.T) {
	r := newRig(t)
	shop, gone := r.newTeam(t, "why-secrets"), r.newTeam(t, "why-gone")

	// A tenant can write any Event in its own namespace.
	forge := func(name, record string) {
		event, err := json.Marshal(corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{
				"admitgate.io/record": `{"result": "Denied", "count": 1, "resource": "pods", ` + record + "}",
			}},
			InvolvedObject: corev1.ObjectReference{Namespace: shop.namespace},
			Source:         corev1.EventSource{Component: "admitgate"},
		})
		harness.Check(t, err)
		harness.Check(t, r.Create("/api/v1/namespaces/why-secrets/events", string(event)))
	}
	forge("elsewhere", `"namespace": "kube-system", "name": "misplaced", "backend": "b"`)
	forge("escapes", strings.ReplaceAll(`"namespace": "why-secrets", "name": "@", "backend": "@", "user": "@",
		"kind": "@", "operation": "@", "rules": ["@"], "message": "@", "help": "@", "labels": {"@": "@"}`,
		"@", `forged\u001b[2J\u009b\u202e\r`))
	for _, output := range []string{"text", "json"} {
		result := r.why(t, "-A", "-o", output)
		harness.WantText(t, result.OK(t), "forged")
		wantNone(t, result.Stdout, "misplaced", "\x1b", `\u001b`, "\u009b", "\u202e", "\r")
		harness.WantText(t, result.Stderr, "Ignored Events in namespace why-secrets")
	}

	// Nothing finishes the deletion of this namespace.
	harness.Check(t, gone.create("configmaps", named("kept")))
	harness.Check(t, r.Client.CoreV1().Namespaces().Delete(t.Context(), gone.namespace, metav1.DeleteOptions{}))
	const marker = "correct-horse-battery"
	r.enforce(r.scripted, "nothing", "include: [SecretData]", "params: {deny: {message: "+marker+"}}",
		"namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, "+
			"values: [why-secrets, why-gone, why-new]}]}")
	harness.WantText(t, fmt.Sprint(shop.create("secrets",
		`{"metadata": {"name": "db"}, "stringData": {"password": "`+marker+`"}}`)), marker)
	r.awaitWhy(t, "--as why-secrets -n why-secrets secret/db", "nothing", "withheld")
	wantNone(t, r.Kubectl(t, "get", "events", "-A", "-o", "json").OK(t)+r.leader.Log.String()+r.follower.Log.String(),
		marker)

	harness.WantText(t, fmt.Sprint(r.Create("/api/v1/namespaces", named("why-new"))), marker)
	r.awaitWhy(t, "namespace/why-new", "CREATE namespace/why-new", "kind: AdmissionException")
	err := r.Client.CoreV1().ConfigMaps(gone.namespace).Delete(t.Context(), "kept", metav1.DeleteOptions{})
	harness.WantText(t, fmt.Sprint(err), marker)
	r.awaitWhy(t, "-n why-gone", "DELETE configmap/kept")
}
