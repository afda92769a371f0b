package install

import (
	"fmt"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func workload(kind, image string) string {
	template := fmt.Sprintf(
		"{metadata: {labels: {app: web}}, spec: {restartPolicy: %%s, containers: [{name: web, image: %q}]}}", image)
	if kind == "CronJob" {
		return "---\n{apiVersion: batch/v1, kind: CronJob, metadata: {name: web}, spec: {schedule: '@daily', " +
			"jobTemplate: {spec: {template: " + fmt.Sprintf(template, "Never") + "}}}}"
	}
	return "---\n{apiVersion: apps/v1, kind: " + kind +
		", metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: " + fmt.Sprintf(template,
		"Always") + "}}"
}

func TestOneRuleForPodsAnswersForWorkloads(t *testing.T) {
	r := running(t)
	cel := harness.StartBundled(t, "cel")
	images := func(fields ...string) string {
		return cel.Manifest("images", append(fields, patient, "objectSelector: {matchLabels: {app: web}}",
			`params: {validations: [{name: tag, message: no latest,
  expression: "!object.spec.containers[0].image.endsWith(':latest')", reason: Invalid,
  field: "spec.containers[0].image", matchRules: [`+rule("", "v1", "pods")+`]}]}`)...)
	}
	r.apply(workload("Deployment", "web:latest"))
	t.Cleanup(func() { r.kubectl("delete", "deployment", "web") })

	for _, dedicated := range []string{"dedicated: false", "dedicated: true"} {
		r.enforce(images("podTemplates: Enforce", dedicated))
		harness.WantRefusal(t, r.KubectlWith(t, workload("StatefulSet", "web:latest"), "create", "--dry-run=server"),
			`The StatefulSet "web" is invalid`, "spec.template.spec.containers[0].image: no latest")
		harness.WantRefusal(t, r.KubectlWith(t, workload("CronJob", "web:latest"), "create", "--dry-run=server"),
			"spec.jobTemplate.spec.template.spec.containers[0].image: no latest")
		harness.WantRefusal(t, r.Kubectl(t, "run", "web", "--image=web:latest", "--labels=app=web", "--dry-run=server"),
			"no latest")
		r.createFrom(workload("CronJob", "web:1")).OK(t)

		// An old violator can be labelled and scaled, but not given Pods that would be denied.
		r.kubectl("label", "--overwrite", "deployment", "web", "touched="+dedicated[len("dedicated: "):])
		r.kubectl("patch", "deployment", "web", "--patch", `{"spec": {"replicas": 3}}`)
		harness.WantRefusal(t, r.Kubectl(t, "rollout", "restart", "deployment", "web"), "no latest")
	}

	// Its own rules and its templates lead to one route, which is called once.
	r.enforce(r.scripted("both", "", "podTemplates: Enforce", "dedicated: true",
		"rules: ["+rule("", "v1", "pods")+", "+rule("apps", "v1", "daemonsets")+"]"))
	r.createFrom(workload("DaemonSet", "web:1")).OK(t)
	r.createFrom(workload("StatefulSet", "web:1")).OK(t)
	r.gateway.WaitMetricAt(t, 3, "admitgate_backend_calls_total", "backend", "both")
	r.kubectl("delete", "admissionbackend", "both")
	r.awaitEntries("validating", "images.admitgate.io", "images.templates.admitgate.io")

	r.enforce(images("podTemplates: Warn", "dedicated: true"))
	warned := r.createFrom(workload("DaemonSet", "web:latest"))
	warned.OK(t)
	harness.WantText(t, warned.Stderr, "images: would deny: spec.template: no latest")
	// A warning is no reason to refuse workloads while the gateway is down.
	r.gateway.Kill()
	r.createFrom(workload("DaemonSet", "web:latest")).OK(t)

	harness.WantRefusal(t, r.KubectlWith(t, images("podTemplates: Warn",
		"matchConditions: [{name: a, expression: 'true'}]"), "apply"), "podTemplates cannot go with matchConditions")
}
