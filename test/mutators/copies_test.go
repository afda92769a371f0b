package mutators

import (
	"fmt"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

// The test has mutators patch the copies of a template by which the real controllers recognize a revision.
func TestAControllersCopyOfATemplateIsNotPatched(t *testing.T) {
	w := newWorld(t)
	patching := func(name, group, resource, path string) string {
		return w.scripted.Manifest(name, patient,
			fmt.Sprintf("rules: [{apiGroups: [%s], apiVersions: [v1], resources: [%s], operations: [CREATE, UPDATE]}]",
				group, resource),
			fmt.Sprintf("params: {patch: [{op: add, path: %s/metadata/labels/%s, value: by-mutator}]}", path, name))
	}
	w.configure(t, patching("templates", "apps, batch", "replicasets, jobs", "/spec/template")+
		patching("revisions", "apps", "controllerrevisions", "/data/spec/template")+
		patching("outside", "apps", "replicasets", ""))
	workload := func(kind string) string {
		return strings.Replace(deployment(strings.ToLower(kind), "", ""), "kind: Deployment", "kind: "+kind, 1)
	}
	// What no controller compares with a template is still patched.
	harness.Eventually(t, func() error {
		created := w.KubectlWith(t, workload("ReplicaSet"), "create", "--dry-run=server", "--output=yaml")
		return harness.Lacks(created.Stdout, "templates: by-mutator")
	})
	job := strings.Replace(workload("Job"), "apps/v1", "batch/v1", 1)
	job = strings.Replace(job, "  selector:", "  manualSelector: true\n  selector:", 1) + "      restartPolicy: Never\n"
	harness.WantText(t, w.KubectlWith(t, job, "create", "--dry-run=server", "--output=yaml",
		"--as=system:serviceaccount:kube-system:cronjob-controller", "--as-group=system:masters").OK(t),
		"templates: by-mutator")

	w.Objects.CreateNamespaces(t, "copies")
	kubectl := func(args ...string) string { return w.Kubectl(t, append(args, "--namespace=copies")...).OK(t) }
	w.Command("kube-controller-manager", "--kubeconfig="+w.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--use-service-account-credentials", "--controllers=deployment,statefulset,daemonset").Start(t)
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		name := strings.ToLower(kind)
		w.Objects.In("copies").Create(t, workload(kind)).OK(t)
		// Each edit makes the controller look for its copy again.
		for generation := 1; generation <= 3; generation++ {
			harness.Eventually(t, func() error {
				status := kubectl("get", name, name,
					"--output=jsonpath={.status.observedGeneration}+{.status.collisionCount}")
				if observed, collisions, _ := strings.Cut(status, "+"); observed != fmt.Sprint(generation) &&
					(collisions == "" || collisions == "0") {
					return fmt.Errorf("%s has not observed generation %d", name, generation)
				}
				return nil
			})
			kubectl("patch", name, name, fmt.Sprintf(`--patch={"spec": {"minReadySeconds": %d}}`, generation))
		}
		copies := strings.Fields(kubectl("get", "replicasets,controllerrevisions", "--selector=app="+name, "-oname"))
		if len(copies) != 1 {
			t.Errorf("the %s has %d copies of its template", kind, len(copies))
		}
		kubectl("delete", name, name)
	}
	if t.Failed() {
		return
	}

	harness.WantText(t, kubectl("get", "replicasets", "--output=yaml"), "outside: by-mutator")
	for _, name := range []string{"templates", "revisions"} {
		w.gateway.WaitMetric(t, 1, "admitgate_backend_dropped_patches_total", "backend", name)
		w.gateway.WaitLog(t, "patch dropped", "backend", name)
		harness.Eventually(t, func() error {
			return harness.Lacks(string(w.AuditLog(t)), `.admitgate.io/dropped-patches":"`+name+`"`)
		})
	}
}
