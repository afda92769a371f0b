package waivers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/harness"
)

const (
	allowExisting    = "existingViolations: Allow"
	enforceTemplates = "podTemplates: Enforce"
	onPods           = "apiGroups: [''], resources: [pods]"
	onDeployments    = "apiGroups: [apps], resources: [deployments]"

	// The rule unprivileged reads one field of each container, and neither its image nor its command.
	unprivileged  = "object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false))"
	privilegedPod = "{containers: [{name: a, image: a, securityContext: {privileged: true}}]}"
	cleanPod      = "{containers: [{name: a, image: a}]}"
)

// violators is a rig with the real controllers, and with servers for policies that come after the objects.
type violators struct {
	*rig
	cel *harness.Backend
}

// Each subtest has a namespace of its own, and a Backend of the same name.
func TestOldViolators(t *testing.T) {
	v := &violators{rig: newRig(t), cel: harness.StartBundled(t, "cel")}
	// The controllers would give the chart's Deployment Pods, which count as replicas that are behind.
	harness.Check(t, v.patch(t, v.Namespace, "apps/v1/deployments", v.Name, "{spec: {replicas: 0}}"))
	v.Command("kube-controller-manager", "--kubeconfig="+v.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--use-service-account-credentials", "--kube-api-qps=200",
		"--controllers=serviceaccount,deployment,replicaset,replicationcontroller,statefulset,daemonset,job",
	).Start(t)
	t.Run("a binding gets no second subject", v.testBinding)
	t.Run("a Pod gets no new image", v.testImage)
	t.Run("a Deployment with 12 replicas restarts", v.testRestart)
	t.Run("a refusal names what a mutator changed", v.testInjector)
	t.Run("a drained Pod is replaced", v.testDrain)
	t.Run("each controller replaces its Pods", v.testControllers)
	t.Run("a user cannot get a controller's waiver", v.testMisuse)
	t.Run("an outside webhook cannot extend the waiver", v.testOutsideWebhook)
	t.Run("the Pods of a Deployment share an answer", v.testReuse)
}

// create stores an object that is given as YAML, in a collection such as "apps/v1/deployments".
func (v *violators) create(t *testing.T, namespace, collection, object string) error {
	t.Helper()
	text, err := yaml.YAMLToJSON([]byte(object))
	harness.Check(t, err)
	return v.Create(pathOf(namespace, collection), string(text))
}

func pathOf(namespace, collection string) string {
	i := strings.LastIndex(collection, "/")
	prefix := "/apis/"
	if collection[:i] == "v1" {
		prefix = "/api/"
	}
	return prefix + collection[:i] + "/namespaces/" + namespace + collection[i:]
}

// patch applies a strategic merge patch, which is given as YAML.
func (v *violators) patch(t *testing.T, namespace, collection, name, patch string) error {
	t.Helper()
	text, err := yaml.YAMLToJSON([]byte(patch))
	harness.Check(t, err)
	return v.Client.RESTClient().Patch(types.StrategicMergePatchType).
		AbsPath(pathOf(namespace, collection), name).Body(text).Do(t.Context()).Error()
}

// newNamespace returns once Pods can be created in it.
func (v *violators) newNamespace(t *testing.T, name string) {
	t.Helper()
	harness.Check(t, v.Create("/api/v1/namespaces",
		fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"case": %[1]q}}}`, name)))
	harness.Eventually(t, func() error {
		_, err := v.Client.CoreV1().ServiceAccounts(name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
}

// rule returns the params of cel for one rule, whose message is "breaks the rule".
func rule(resources, expression string) string {
	return fmt.Sprintf("params: {validations: [{name: r, message: breaks the rule, expression: %q, "+
		"matchRules: [{%s, apiVersions: [v1], operations: [CREATE, UPDATE]}]}]}", expression, resources)
}

// guard puts a Backend in force for the namespace of the same name.
func (v *violators) guard(server *harness.Backend, name string, fields ...string) {
	v.Apply(server.Manifest(name,
		append(fields, patient, allowExisting, "namespaceSelector: {matchLabels: {case: "+name+"}}")...))
	v.Await(name, "InForce")
}

// workload returns a workload whose Pods have the label app with its name. The fields are more of its spec.
func workload(name, podSpec string, fields ...string) string {
	return fmt.Sprintf("{metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[1]s}}, "+
		"template: {metadata: {labels: {app: %[1]s}}, spec: %s}, %s}}", name, podSpec, strings.Join(fields, ", "))
}

// awaitPods waits until a workload has so many Pods that are none of the gone ones, and returns them.
func (v *violators) awaitPods(t *testing.T, namespace, app string, n int, gone ...corev1.Pod) (pods []corev1.Pod) {
	t.Helper()
	harness.Eventually(t, func() error {
		list, err := v.Client.CoreV1().Pods(namespace).List(t.Context(),
			metav1.ListOptions{LabelSelector: "app=" + app})
		if err != nil {
			return err
		}
		pods = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
			return slices.ContainsFunc(gone, func(old corev1.Pod) bool { return old.UID == pod.UID })
		})
		if len(pods) == n {
			return nil
		}
		failures := v.failures(namespace, app)
		if strings.Contains(failures, "denied the request") {
			t.Fatalf("%s gets no new Pod: %s", app, failures)
		}
		return fmt.Errorf("%s has %d new Pods, want %d: %s", app, len(pods), n, failures)
	})
	return pods
}

// failures returns what the controllers have reported about the objects that they could not create for a workload.
func (v *violators) failures(namespace, app string) string {
	events, err := v.Client.CoreV1().Events(namespace).List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return err.Error()
	}
	var messages []string
	for _, event := range events.Items {
		if event.Type == corev1.EventTypeWarning && strings.HasPrefix(event.InvolvedObject.Name, app) {
			messages = append(messages, event.Message)
		}
	}
	return strings.Join(messages, "\n")
}

// evict does to a Pod what kubectl drain does.
func (v *violators) evict(t *testing.T, pod corev1.Pod) {
	t.Helper()
	harness.Check(t, v.Client.CoreV1().Pods(pod.Namespace).EvictV1(t.Context(),
		&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}))
}

func wantRefused(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatal("admitted")
	}
	harness.WantText(t, err.Error(), parts...)
}

func (v *violators) testBinding(t *testing.T) {
	const name, bindings = "holders", "rbac.authorization.k8s.io/v1/rolebindings"
	v.newNamespace(t, name)
	harness.Check(t, v.create(t, name, bindings, "{metadata: {name: old}, "+
		"roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: a}, {kind: User, name: b}]}"))
	v.guard(v.cel, name, rule("apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings]",
		"object.roleRef.name != 'cluster-admin'"))
	subjects := func(list string) error { return v.patch(t, name, bindings, "old", "{subjects: ["+list+"]}") }

	wantRefused(t, subjects("{kind: User, name: a}, {kind: User, name: b}, {kind: User, name: c}"),
		"breaks the rule", "/subjects/2 has changed")
	wantRefused(t, subjects("{kind: Group, name: a}"), "/subjects/0 has changed")
	harness.Check(t, subjects("{kind: User, name: b}"))
	harness.Check(t, v.patch(t, name, bindings, "old", "{metadata: {labels: {a: b}}}"))
}

func (v *violators) testImage(t *testing.T) {
	const name = "image"
	v.newNamespace(t, name)
	harness.Check(t, v.create(t, name, "v1/pods", "{metadata: {name: old}, spec: "+privilegedPod+"}"))
	v.guard(v.cel, name, rule(onPods, unprivileged))

	wantRefused(t, v.patch(t, name, "v1/pods", "old", "{spec: {containers: [{name: a, image: new}]}}"),
		"breaks the rule", "/spec/containers/0/image has changed")
	harness.Check(t, v.patch(t, name, "v1/pods", "old", "{metadata: {labels: {a: b}}}"))
}

func (v *violators) testRestart(t *testing.T) {
	const name = "restart"
	v.newNamespace(t, name)
	harness.Check(t, v.create(t, name, "apps/v1/deployments",
		workload("web", cleanPod, "replicas: 12", "strategy: {type: Recreate}")))
	old := v.awaitPods(t, name, "web", 12)
	v.guard(v.cel, name, rule(onDeployments, "object.spec.replicas <= 10"))

	restart := v.Kubectl(t, "rollout", "restart", "deployment/web", "--namespace="+name)
	restart.OK(t)
	harness.WantText(t, restart.Stderr, "waived as an existing violation")
	v.awaitPods(t, name, "web", 12, old...)
	wantRefused(t, v.patch(t, name, "apps/v1/deployments", "web", "{spec: {replicas: 13}}"),
		"/spec/replicas has changed")
}

func (v *violators) testInjector(t *testing.T) {
	const name = "injected"
	v.newNamespace(t, name)
	harness.Check(t, v.create(t, name, "apps/v1/deployments", workload("web", privilegedPod, "replicas: 0")))
	v.guard(v.cel, name, rule(onPods, unprivileged), enforceTemplates)
	v.Apply(harness.StartBundled(t, "env-injector").Manifest("injector", patient,
		"namespaceSelector: {matchLabels: {case: "+name+"}}", "params: {env: [{name: A, value: b}]}"))
	v.Await("injector", "InForce")
	defer v.Delete("injector")

	wantRefused(t, v.patch(t, name, "apps/v1/deployments", "web", "{metadata: {labels: {a: b}}}"),
		"breaks the rule", "/spec/template/spec/containers/0/env has changed")
}

func (v *violators) testDrain(t *testing.T) {
	const name = "drain"
	v.newNamespace(t, name)
	harness.Check(t, v.create(t, name, "apps/v1/deployments",
		workload("web", privilegedPod, "strategy: {type: Recreate}")))
	first := v.awaitPods(t, name, "web", 1)
	v.guard(v.cel, name, rule(onPods, unprivileged), enforceTemplates)

	v.evict(t, first[0])
	second := v.awaitPods(t, name, "web", 1, first...)

	// A restart takes the whole chain: the Deployment, a new ReplicaSet, and its Pod.
	restart := v.Kubectl(t, "rollout", "restart", "deployment/web", "--namespace="+name)
	restart.OK(t)
	harness.WantText(t, restart.Stderr, "waived as an existing violation")
	v.awaitPods(t, name, "web", 1, second...)
}
