package scan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestAWorkloadIsNamedOnceForAllThatItMade(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "shop")
	f.Command("kube-controller-manager", "--kubeconfig", f.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=200",
		"--controllers=deployment,replicaset,job").Start(t)
	f.kubectl("create", "deployment", "web", "--image=web:latest", "--replicas=50")
	f.kubectl("create", "deployment", "idle", "--image=idle:latest", "--replicas=0")
	f.kubectl("create", "deployment", "repaired", "--image=old:latest", "--replicas=0")
	f.kubectl("create", "cronjob", "backup", "--image=backup:latest", "--schedule=@yearly")
	f.kubectl("create", "job", "backup-1", "--from=cronjob/backup")
	f.create(pod("debug", "debug:latest"), pod("good", "good:1"))
	await := func(resource string, n int) {
		harness.Eventually(t, func() error {
			if got := strings.Count(f.kubectl("get", resource, "--output=name"), "\n"); got != n {
				return fmt.Errorf("%d %s", got, resource)
			}
			return nil
		})
	}
	await("replicasets", 3)
	f.kubectl("set", "image", "deployment/repaired", "old=new:2")
	await("replicasets", 4)
	await("pods", 53)

	t.Run("Pods", func(t *testing.T) {
		for _, mode := range []string{"Enforce", "Warn", "Audit"} {
			want(t, f.scan(chartCEL.Manifest("images", validations(noLatest), "mode: "+mode)), 1,
				`BACKEND RULE NAMESPACE OBJECT RESULT MESSAGE
images no-latest shop CronJob/backup (1 Pod) denied breaks no-latest
images no-latest shop Deployment/web (50 Pods) denied breaks no-latest
images no-latest shop Pod/debug denied breaks no-latest

BACKEND MODE ALLOWED WAIVED DENIED FAILED
images `+mode+` 1 0 3 0
`)
		}
	})
	templates := chartCEL.Manifest("images", validations(noLatest), "podTemplates: Warn")
	t.Run("podTemplates", func(t *testing.T) {
		r := wantResults(t, f.scan(templates, "-o=json"), 1,
			"images no-latest CronJob/backup denied", "images no-latest Deployment/idle denied",
			"images no-latest Deployment/web denied", "images no-latest Pod/debug denied")
		if b := r.Backends[0]; b.Denied != 4 || b.Allowed != 2 || r.Results[2].Pods != 50 ||
			r.Results[2].FoundIn != "" {
			t.Errorf("got %+v", r)
		}
	})
	t.Run("pod-security", func(t *testing.T) {
		chart := &harness.Backend{Address: "admitgate-pod-security.admitgate.svc:9000"}
		level := func(name string) string {
			return chart.Manifest("pss", patient, "podTemplates: Enforce", "params: {level: "+name+", version: latest}")
		}
		want(t, f.scan(level("baseline")), 0, "pss Enforce 6 0 0 0")
		want(t, f.scan(level("restricted")+exception("root", "pss", "shop", "2999", "findings: [runAsNonRoot]")), 1,
			"pss Enforce 0 0 6 0",
			"pss runAsNonRoot shop Deployment/web (50 Pods) waived by root",
			"pss allowPrivilegeEscalation shop Deployment/web (50 Pods) denied")
	})
	t.Run("mutators change a template's Pod, and no stored one", func(t *testing.T) {
		scripted := harness.StartScripted(t)
		pods := "rules: [" + rule("/v1/pods") + "]"
		pin := scripted.Manifest("pin", patient,
			"params: {patch: [{op: replace, path: /spec/containers/0/image, value: 'a:1'}], "+pods+"}")
		r := wantResults(t, f.scan(templates+pin, "-o=json"), 1,
			"images no-latest CronJob/backup denied", "images no-latest Deployment/web denied",
			"images no-latest Pod/debug denied")
		harness.WantText(t, r.Results[1].FoundIn, "Pod/web-")

		scripted.Kill()
		down := func(rules string) string {
			return scripted.Manifest("pin", "failurePolicy: Ignore", "roles: [Mutator]", rules)
		}
		want(t, f.scan(templates+down(pods)), 2, "images: deployments.apps shop/idle and 2 more",
			"the mutator pin fails")
		want(t, f.scan(templates+down("rules: ["+rule("/v1/services")+"]")), 1)
	})
	t.Run("a rule for each level", func(t *testing.T) {
		levels := validation("no-latest",
			rule("apps/v1/deployments")+", "+rule("apps/v1/replicasets")+", "+rule("/v1/pods"),
			"object.spec.?template.orValue(object).spec.containers.all(c, !c.image.endsWith(':latest'))")
		r := wantResults(t, f.scan(chartCEL.Manifest("images", validations(levels)), "-o=json"), 1,
			"images no-latest CronJob/backup denied", "images no-latest Deployment/idle denied",
			"images no-latest Deployment/web denied", "images no-latest Pod/debug denied")
		if web := r.Results[2]; web.Pods != 50 || web.FoundIn != "" {
			t.Errorf("got %+v", web)
		}
	})
}

func ownedBy(apiVersion, kind, name, uid string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}]",
		apiVersion, kind, name, uid)
}

func TestWhatHasFinishedIsNotHeldAgainstItsOwner(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "history")
	const template = "template: {spec: {restartPolicy: Never, containers: [{name: app, image: 'old:latest'}]}}"
	const ended = "'2020-01-01T00:00:00Z'"
	// With managedBy, the Job controller of another test leaves them alone.
	failedJob := func(name, owner string) {
		f.create("{apiVersion: batch/v1, kind: Job, metadata: {name: " + name + ", " + owner + "}, " +
			"spec: {managedBy: example.com/test, " + template + "}}")
		f.kubectl("patch", "job", name, "--subresource=status", "--type=merge", "--patch=status: {startTime: "+ended+
			", conditions: [{type: FailureTarget, status: 'True'}, {type: Failed, status: 'True'}]}")
	}
	failedPod := func(name, owner string) {
		f.create(strings.Replace(pod(name, "old:latest"), "metadata: {", "metadata: {"+owner, 1))
		f.kubectl("patch", "pod", name, "--subresource=status", "--type=merge", "--patch=status: {phase: Failed}")
	}
	failedJob("repaired-1", ownedBy("batch/v1", "CronJob", "repaired", "u1"))
	failedJob("migration", "")
	failedPod("evicted", ownedBy("apps/v1", "StatefulSet", "db", "u2")+", ")
	failedPod("crashed", "")

	jobs := chartCEL.Manifest("images", validations(noLatest), "podTemplates: Enforce")
	wantResults(t, f.scan(jobs, "-o=json"), 1, "images no-latest Job/migration denied",
		"images no-latest Pod/crashed denied")
}
