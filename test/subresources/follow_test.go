package subresources

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

const (
	deploymentRules = `[{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}]`
	podRules        = `[{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}]`
	podCreation     = `[{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`

	capParams = `params:
  validations:
    - name: cap
      matchRules: ` + deploymentRules + `
      expression: object.spec.replicas <= int(object.metadata.labels.cap)
      messageExpression: string(object.spec.replicas) + " replicas are too many"
    - name: team
      matchRules: ` + deploymentRules + `
      expression: '"team" in object.metadata.labels'
      message: it has no team`
	memoryParams = `params:
  validations:
    - name: memory
      matchRules: ` + podCreation + `
      expression: object.spec.containers.all(c, quantity(c.resources.limits.memory).isLessThan(quantity("1Gi")))
      message: too much memory
    - name: team
      matchRules: ` + podRules + `
      expression: '"team" in object.metadata.labels'
      message: it has no team`
	baseline = "params: {level: baseline, version: latest}"

	compliant = `"cap": "10", "team": "a"`
)

// following is the chart's release, with the chart's rights. Each test has a namespace and a replica of its own.
type following struct {
	*release.Release
	replica          *release.Replica
	cel, podSecurity *harness.Backend
}

func newFollowing(t *testing.T) *following {
	t.Helper()
	f := &following{
		Release:     shared.Get(t),
		cel:         harness.StartBundled(t, "cel"),
		podSecurity: harness.StartBundled(t, "pod-security"),
	}
	f.start()
	return f
}

func (f *following) start() {
	f.replica = f.Start(harness.GatewayOptions{Args: []string{"--shutdown-delay=1s"}})
	f.Route(f.replica)
	f.Trust(f.replica)
}

func (f *following) createNamespace(t *testing.T, name string) {
	t.Helper()
	harness.Check(t, f.Create("/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q}}`, name)))
}

// enforce puts a Backend in force in the namespace of the same name.
func (f *following) enforce(server *harness.Backend, name string, fields ...string) {
	selector := "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + name + "}}"
	f.Apply(server.Manifest(name, append(fields, patient, selector)...))
	f.Await(name, "InForce")
}

func (f *following) createDeployment(t *testing.T, namespace, name string, replicas int, labels string) {
	t.Helper()
	harness.Check(t, f.Create("/apis/apps/v1/namespaces/"+namespace+"/deployments", fmt.Sprintf(
		`{"metadata": {"name": %q, "labels": {%s}}, "spec": {"replicas": %d, "selector": {"matchLabels": {"app": "a"}},
		"template": {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}}}`,
		name, labels, replicas)))
}

// createPod takes more members for the Pod's container.
func (f *following) createPod(t *testing.T, namespace, container string) {
	t.Helper()
	harness.Check(t, f.Create("/api/v1/namespaces/"+namespace+"/pods",
		`{"metadata": {"name": "web", "labels": {"app": "a"}},
		"spec": {"containers": [{"name": "a", "image": "a", `+container+`}]}}`))
}

// autoscale writes as the controller of a HorizontalPodAutoscaler does: it reads the Scale, and puts it back.
func (f *following) autoscale(t *testing.T, namespace, name string, replicas int32, dryRun ...string) error {
	client := f.Client.AppsV1().Deployments(namespace)
	scale, err := client.GetScale(t.Context(), name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	scale.Spec.Replicas = replicas
	_, err = client.UpdateScale(t.Context(), name, scale, metav1.UpdateOptions{DryRun: dryRun})
	return err
}

// awaitRefusal repeats a write until it is refused, since the apiserver takes up a changed entry a moment after it
// has been stored. The write must be a dry run.
func awaitRefusal(t *testing.T, text string, write func() error) {
	t.Helper()
	harness.Eventually(t, func() error { return refusal(write(), text) })
}

func (f *following) awaitCap(t *testing.T, namespace, name string) {
	t.Helper()
	awaitRefusal(t, "900 replicas are too many", func() error {
		return f.autoscale(t, namespace, name, 900, metav1.DryRunAll)
	})
}

func (f *following) awaitPrivilegedDebugRefusal(t *testing.T, namespace string) {
	t.Helper()
	const patch = `{"spec": {"ephemeralContainers": [
		{"name": "probe", "image": "a", "securityContext": {"privileged": true}}]}}`
	awaitRefusal(t, "privileged", func() error { return f.patchPod(t, namespace, "ephemeralcontainers", patch) })
}

// patchPod makes a dry run.
func (f *following) patchPod(t *testing.T, namespace, subresource, patch string) error {
	_, err := f.Client.CoreV1().Pods(namespace).Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(patch),
		metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, subresource)
	return err
}

func (f *following) debug(t *testing.T, namespace, profile string) harness.Result {
	return f.Kubectl(t, "debug", "--namespace", namespace, "web", "--image=tools", "--profile", profile)
}

func (f *following) except(backend, resource string) {
	exception := release.Exception(backend)
	f.Apply(exception.Manifest("backendName: "+backend, "namespaces: ["+backend+"]", "resources: ["+resource+"]",
		"reason: a test", "expires: '2999-01-01T00:00:00Z'"))
	f.AwaitStatus(exception, "InForce=True/InForce")
}

func TestAPolicyFollowsKubectlScale(t *testing.T) {
	f := newFollowing(t)
	f.createNamespace(t, "scale")
	f.enforce(f.cel, "scale", capParams)
	f.createDeployment(t, "scale", "web", 1, compliant)
	f.awaitCap(t, "scale", "web")
	scale := func(replicas string) harness.Result {
		return f.Kubectl(t, "scale", "--namespace=scale", "deployment/web", "--replicas", replicas)
	}
	harness.WantRefusal(t, scale("500"), "scale: 500 replicas are too many")
	scale("10").OK(t)
	harness.Check(t, f.autoscale(t, "scale", "web", 0))

	f.except("scale", "deployments.apps")
	harness.Check(t, f.autoscale(t, "scale", "web", 500))
}

func TestARuleAboutTheWholeObjectDoesNotStopAnotherFromFollowing(t *testing.T) {
	f := newFollowing(t)
	f.createNamespace(t, "mixed")
	f.createDeployment(t, "mixed", "web", 1, compliant)
	f.enforce(f.cel, "mixed", capParams+`
    - name: frozen
      matchRules: `+deploymentRules+`
      expression: '!("frozen" in object.metadata.labels) || object == oldObject'`)
	f.awaitCap(t, "mixed", "web")
	harness.Check(t, f.autoscale(t, "mixed", "web", 10))
}

func TestAPolicyFollowsKubectlDebug(t *testing.T) {
	f := newFollowing(t)
	f.createNamespace(t, "debug")
	f.enforce(f.podSecurity, "debug", baseline, "rules: "+podRules)
	f.createPod(t, "debug", `"securityContext": {}`)
	f.awaitPrivilegedDebugRefusal(t, "debug")
	harness.WantRefusal(t, f.debug(t, "debug", "sysadmin"), "privileged")
	f.debug(t, "debug", "baseline").OK(t)

	f.except("debug", "pods/ephemeralcontainers")
	f.debug(t, "debug", "sysadmin").OK(t)
}

func TestAnExceptionForPodsFollowsKubectlDebug(t *testing.T) {
	f := newFollowing(t)
	for name, rules := range map[string]string{"described": "rules: []", "pinned": "rules: " + podRules} {
		t.Run(name, func(t *testing.T) {
			f.createNamespace(t, name)
			f.createPod(t, name, `"securityContext": {"privileged": true}`)
			f.enforce(f.podSecurity, name, baseline, rules)
			f.awaitPrivilegedDebugRefusal(t, name)
			harness.WantRefusal(t, f.debug(t, name, "baseline"), "privileged")
			f.except(name, "pods")
			f.debug(t, name, "baseline").OK(t)
		})
	}
}

func TestAnAutoscalerMayScaleAnOldViolator(t *testing.T) {
	f := newFollowing(t)
	f.createNamespace(t, "old")
	f.createDeployment(t, "old", "teamless", 2, `"cap": "10"`)
	f.createDeployment(t, "old", "large", 50, compliant)
	f.enforce(f.cel, "old", capParams)
	f.awaitCap(t, "old", "teamless")
	for _, c := range []struct {
		name     string
		replicas int32
		want     string
	}{
		{"teamless", 10, ""}, {"teamless", 11, "11 replicas are too many"}, {"teamless", 3, ""},
		{"large", 51, "51 replicas are too many"}, {"large", 30, ""}, {"large", 31, "31 replicas"}, {"large", 4, ""},
	} {
		if err := refusal(f.autoscale(t, "old", c.name, c.replicas), c.want); err != nil {
			t.Errorf("%s to %d: %v", c.name, c.replicas, err)
		}
	}
}

// The test has a Pod without a team, and a rule on memory that covers only the creation of Pods.
func TestAPolicyFollowsAResize(t *testing.T) {
	f := newFollowing(t)
	f.createNamespace(t, "resize")
	f.createPod(t, "resize", `"resources": {"requests": {"memory": "1Mi"}, "limits": {"memory": "100Mi"}}`)
	f.enforce(f.cel, "resize", memoryParams)
	resize := func(limit string) error {
		return f.patchPod(t, "resize", "resize",
			`{"spec": {"containers": [{"name": "a", "resources": {"limits": {"memory": "`+limit+`"}}}]}}`)
	}
	awaitRefusal(t, "too much memory", func() error { return resize("64Gi") })
	harness.Check(t, resize("200Mi"))
}

// The test takes a Deployment in and out of a selector while it is scaled, and judges every stored version.
func TestNoScaleSlipsThroughWhileALabelChanges(t *testing.T) {
	f := newFollowing(t)
	const rounds = 60
	ctx := t.Context()
	f.createNamespace(t, "race")
	f.createDeployment(t, "race", "web", 1, compliant+`, "capped": "yes"`)
	// Only the scale is judged, so that the label can come back while there are too many replicas.
	f.enforce(f.cel, "race", capParams, "objectSelector: {matchLabels: {capped: 'yes'}}",
		"rules: "+strings.Replace(deploymentRules, ", UPDATE", "", 1))
	f.awaitCap(t, "race", "web")
	client := f.Client.AppsV1().Deployments("race")
	patch := func(text string, subresource ...string) error {
		_, err := client.Patch(ctx, "web", types.MergePatchType, []byte(text), metav1.PatchOptions{}, subresource...)
		return err
	}
	first, err := client.Get(ctx, "web", metav1.GetOptions{})
	harness.Check(t, err)

	var loops errgroup.Group
	loops.Go(func() (err error) {
		for i := 0; i < rounds && err == nil; i++ {
			err = patch(fmt.Sprintf(`{"metadata": {"labels": {"capped": %q}}}`, []string{"yes", "no"}[i%2]))
		}
		return err
	})
	loops.Go(func() error {
		for i := range rounds {
			if err := patch(replicasPatch(11+i), "scale"); err != nil && !apierrors.IsForbidden(err) {
				return err
			}
		}
		return nil
	})
	const last = 1000
	harness.Check(t, errors.Join(loops.Wait(), patch(replicasPatch(last), "scale")))

	versions, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: first.ResourceVersion})
	harness.Check(t, err)
	defer versions.Stop()
	before := *first.Spec.Replicas
	for event := range versions.ResultChan() {
		d, ok := event.Object.(*appsv1.Deployment)
		if !ok {
			t.Fatalf("the watch gave %v", event)
		}
		if *d.Spec.Replicas > before && d.Labels["capped"] == "yes" {
			t.Errorf("version %s was scaled to %d while it was selected", d.ResourceVersion, *d.Spec.Replicas)
		}
		if before = *d.Spec.Replicas; before == last {
			return
		}
	}
	t.Fatal("the watch ended early")
}

// The test needs an entry without the objectSelector, which the apiserver would apply to the Scale.
func TestADedicatedBackendWithASelectorFollowsScale(t *testing.T) {
	f := newFollowing(t)
	f.createNamespace(t, "dedicated")
	f.createDeployment(t, "dedicated", "selected", 1, compliant+`, "tier": "prod"`)
	f.createDeployment(t, "dedicated", "other", 1, compliant)
	f.enforce(f.cel, "dedicated", capParams, "dedicated: true", "objectSelector: {matchLabels: {tier: prod}}")
	f.awaitCap(t, "dedicated", "selected")
	harness.Check(t, f.autoscale(t, "dedicated", "other", 500))
}

// bindCap puts a cap of ten replicas in force in a namespace, by a binding of the offer of the same name.
func (f *following) bindCap(name string) {
	binding := release.Binding(name, "own")
	f.Apply(binding.Manifest("backendName: "+name, "params: {validations: [{name: cap, matchRules: "+deploymentRules+
		", expression: object.spec.replicas <= 10, message: 900 replicas are too many}]}"))
	f.AwaitObject(binding, "InForce")
}

func TestABindingFollowsScale(t *testing.T) {
	f := newFollowing(t)
	f.createNamespace(t, "team")
	f.createDeployment(t, "team", "web", 1, compliant)
	f.enforce(f.cel, "team", "offeredTo: {namespaceSelector: {}}", "dedicated: true", "rules: "+deploymentRules,
		memoryParams)
	f.bindCap("team")
	f.awaitCap(t, "team", "web")
	harness.Check(t, f.autoscale(t, "team", "web", 10))
}

// This offer follows nothing, but its binding does.
func TestABindingFollowsAScaleThatItsOfferNamesAndSelectsByLabel(t *testing.T) {
	f := newFollowing(t)
	f.createNamespace(t, "wide")
	f.createDeployment(t, "wide", "selected", 1, compliant+`, "tier": "prod"`)
	f.createDeployment(t, "wide", "other", 1, compliant)
	f.enforce(f.cel, "wide", "offeredTo: {namespaceSelector: {}}", "dedicated: true",
		"objectSelector: {matchLabels: {tier: prod}}",
		"rules: "+strings.Replace(deploymentRules, "deployments", "deployments, deployments/scale", 1))
	f.bindCap("wide")
	f.awaitCap(t, "wide", "selected")
	harness.Check(t, f.autoscale(t, "wide", "other", 500))
}

// The test starts the gateway anew while a fail-closed backend cannot say what it reads.
func TestAScaleFailsClosedAfterARestartWhileTheBackendIsDown(t *testing.T) {
	f := newFollowing(t)
	namespaces := []string{"down", "kube-system", "admitgate"}
	f.createNamespace(t, "down")
	for _, namespace := range namespaces {
		f.createDeployment(t, namespace, "web", 1, compliant)
	}
	f.Apply(f.cel.Manifest("down", patient, capParams))
	f.Await("down", "InForce")
	f.awaitCap(t, "down", "web")
	f.cel.Kill()
	f.replica.Stop(t)
	f.start()
	f.replica.AwaitLead(t)
	harness.Eventually(t, func() error {
		ready, err := f.Ready("down")
		if err == nil && ready.Status == metav1.ConditionTrue {
			return errors.New("the Backend is still Ready")
		}
		return err
	})
	harness.Check(t, refusal(f.autoscale(t, "down", "web", 500), "down: failed closed"))
	for _, exempt := range namespaces[1:] {
		harness.Check(t, f.autoscale(t, exempt, "web", 2))
	}
}
