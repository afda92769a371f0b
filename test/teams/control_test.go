package teams

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

const lasting = "reason: r, expires: '2999-01-01T00:00:00Z'"

// The test deletes the webhook configuration while a gateway Pod has no Lease.
func TestADeletedConfigurationIsRestoredWholeBesideAPendingPod(t *testing.T) {
	r := newRig(t)
	m := r.newTeam(t, "pending")
	r.offer(t, r.cel, "apart", toAll, patient, "dedicated: true", "rules: "+configMaps)
	m.bind("names", "apart", refusing("bad"))
	const autoscalers = `{apiGroups: [autoscaling], resources: [horizontalpodautoscalers], operations: [CREATE], `
	r.offer(t, r.scripted, "converted", "mode: Warn",
		`params: {rules: [`+autoscalers+`apiVersions: [v2]}, `+autoscalers+`apiVersions: ["*"]}]}`)
	entries := func() string {
		return r.Kubectl(t, "get", "validatingwebhookconfiguration", r.Name, "--ignore-not-found",
			"--output=jsonpath={.webhooks[*].name}").OK(t)
	}
	whole := entries()
	harness.WantText(t, whole, "apart.admitgate.io", "converted.converted-")

	pod := r.AddPod("pending")
	defer r.DeletePod(pod.Name)
	r.Kubectl(t, "delete", "validatingwebhookconfiguration", r.Name, "--wait=false").OK(t)
	harness.Eventually(t, func() error {
		if restored := entries(); restored != whole {
			return fmt.Errorf("want the entries %s, got %s", whole, restored)
		}
		return harness.Lacks(fmt.Sprint(m.write("bad")), "pending/names: not bad")
	})
}

// The test deletes the webhook configuration while the gateway has no right to create it.
func TestReadyIsFalseWhileAnEntryIsMissing(t *testing.T) {
	r := newRig(t)
	m := r.newTeam(t, "missing")
	r.offer(t, r.cel, "missed", toAll, patient, "rules: "+configMaps)
	m.bind("names", "missed", refusing("bad"))

	restore := r.revoke(t, "create", "validatingwebhookconfigurations")
	r.Kubectl(t, "delete", "validatingwebhookconfiguration", r.Name).OK(t)
	r.Await("missed", "NotRegistered", "forbidden")
	m.await("names", "Ready=False/NotRegistered")
	restore()
	m.await("names", inForce)
	m.wantDenied("bad", "missing/names: not bad")
}

// The test has the apiserver answer each kind's list with 403, as it can while it restarts.
func TestAForbiddenListKeepsTheLastGoodState(t *testing.T) {
	r := newRig(t)
	m := r.newTeam(t, "forbidden")
	r.offer(t, r.cel, "kept", toAll, patient, "rules: "+configMaps)
	m.bind("denies", "kept", refusing("bad"))
	r.offer(t, r.cel, "waived", patient, refusing("excused"))
	exception := release.Exception("kept")
	r.Apply(exception.Manifest("backendName: waived, namespaces: [forbidden]", lasting))
	defer r.DeleteObject(exception)
	r.AwaitObject(exception, "InForce")
	wantLastGoodState := func(replica *release.Replica) {
		t.Helper()
		for name, want := range map[string]bool{"bad": false, "excused": true} {
			if response := replica.Review(t, "/validate", m.review(name, 0)); response.Allowed != want {
				t.Errorf("%s: want allowed %t, got %+v", name, want, response.Result)
			}
		}
	}

	for _, resource := range []string{"admissionbackends", "admissionexceptions", "namespacedadmissionbackends"} {
		restore := r.revoke(t, "watch", resource)
		// A watch outlasts the right to begin it.
		r.follower.Cut()
		r.follower.Mend()
		fresh := r.Start(r.options())
		harness.Eventually(t, func() error {
			_, unready := fresh.Get("/readyz")
			return harness.Lacks(fmt.Sprint(unready), "cannot read "+resource, "forbidden")
		})
		r.follower.WaitMetricAt(t, 0, "admitgate_apiserver_connected")
		r.follower.WaitReady(t)
		wantLastGoodState(r.follower)

		restore()
		fresh.WaitReady(t)
		r.Trust(fresh)
		wantLastGoodState(fresh)
		fresh.Stop(t)
		r.follower.WaitMetricAt(t, 1, "admitgate_apiserver_connected")
	}
}

// revoke takes from the gateway every right on a resource that is granted together with a verb, or for its cleanup.
func (r *rig) revoke(t *testing.T, verb, resource string) (restore func()) {
	t.Helper()
	rename := func(from, to string) {
		roles := r.Client.RbacV1().ClusterRoles()
		for _, name := range []string{r.Name, r.Name + ":cleanup:" + r.Name} {
			role, err := roles.Get(context.Background(), name, metav1.GetOptions{})
			harness.Check(t, err)
			for _, rule := range role.Rules {
				i := slices.Index(rule.Resources, from)
				if i >= 0 && (slices.Contains(rule.Verbs, verb) || name != r.Name) {
					rule.Resources[i] = to
				}
			}
			_, err = roles.Update(context.Background(), role, metav1.UpdateOptions{FieldManager: "helm"})
			harness.Check(t, err)
		}
	}
	rename(resource, "revoked-"+resource)
	restore = sync.OnceFunc(func() { rename("revoked-"+resource, resource) })
	t.Cleanup(restore)
	harness.Eventually(t, func() error {
		return harness.Lacks(r.Kubectl(t, "auth", "can-i", verb, resource, "--all-namespaces",
			"--as=system:serviceaccount:"+r.Namespace+":"+r.Name).Stdout, "no")
	})
	return restore
}

// The test changes nothing of a binding but an annotation, again and again.
func TestATeamThatAnnotatesInALoopCausesNoList(t *testing.T) {
	r := newRig(t)
	m := r.newTeam(t, "annotating")
	r.offer(t, r.cel, "annotated", toAll, patient, "rules: "+configMaps)
	m.bind("names", "annotated", refusing("bad"))
	count := 0
	annotate := func() error {
		count++
		return r.Client.RESTClient().Patch(types.MergePatchType).
			AbsPath("/apis/admitgate.io/v1/namespaces/annotating/namespacedadmissionbackends/names").
			Body(fmt.Appendf(nil, `{"metadata": {"annotations": {"count": "%d"}}}`, count)).Do(t.Context()).Error()
	}
	// The first round may still see the lists that the new binding has caused.
	harness.Eventually(t, func() error {
		before := r.leaseLists(t)
		for range 20 {
			harness.Check(t, annotate())
			time.Sleep(50 * time.Millisecond) // the team's pace
		}
		if lists := r.leaseLists(t) - before; lists > 0 {
			return fmt.Errorf("20 annotations have caused %d lists of the Leases", lists)
		}
		return nil
	})

	// The end of a Pod brings no new snapshot, so the leader writes Ready from a copy that lacks the last annotation.
	pod := r.AddPod("pending")
	m.apply(binding("names", "annotated", refusing("worse"))).OK(t)
	m.await("names", "Ready=False/ReplicaBehind: these replicas are not known to serve it: "+pod.Name+" ")
	// The leader lists the Leases while it waits. After a few lists, it has the snapshot that its own write caused.
	before := r.leaseLists(t)
	harness.Eventually(t, func() error {
		if lists := r.leaseLists(t) - before; lists < 3 {
			return fmt.Errorf("the leader has listed the Leases %d times", lists)
		}
		return nil
	})
	harness.Check(t, annotate())
	r.DeletePod(pod.Name)
	m.await("names", inForce)
}

// leaseLists returns how many lists of Leases the apiserver has answered.
func (r *rig) leaseLists(t *testing.T) (lists int) {
	t.Helper()
	page, err := r.Client.RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	harness.Check(t, err)
	for line := range strings.Lines(string(page)) {
		if harness.Lacks(line, "apiserver_request_total{", `resource="leases"`, `verb="LIST"`) == nil {
			count, err := strconv.Atoi(strings.Fields(line)[1])
			harness.Check(t, err)
			lists += count
		}
	}
	if lists == 0 {
		t.Fatal("the apiserver's metrics count no list of Leases")
	}
	return lists
}

// The test names a shadow in an exception, which waives nothing.
func TestAnExceptionForAShadowIsNotInForce(t *testing.T) {
	r := newRig(t)
	r.Apply(r.cel.Manifest("trial", "shadowOf: original", refusing("bad")))
	t.Cleanup(func() { r.Delete("trial") })
	exception := release.Exception("for-trial")
	r.Apply(exception.Manifest("backendName: trial, namespaces: [a]", lasting))
	t.Cleanup(func() { r.DeleteObject(exception) })
	r.AwaitObject(exception, "NotAValidator", "trial is a shadow", "original")
}
