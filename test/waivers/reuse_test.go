package waivers

import (
	"fmt"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

// Each real Pod has a name, a uid and a token volume of its own, none of which the rule reads.
func (v *violators) testReuse(t *testing.T) {
	const name, deployments, pods = "reused", "apps/v1/deployments", 12
	const reused, calls = "admitgate_backend_reused_answers_total", "admitgate_backend_calls_total"
	v.newNamespace(t, name)
	v.guard(v.cel, name, rule(onPods, unprivileged))
	harness.Check(t, v.create(t, name, deployments, workload("web", cleanPod, "replicas: 12")))
	v.awaitPods(t, name, "web", pods)
	harness.Eventually(t, func() error {
		hits, made := v.metric(t, reused, "backend", name), v.metric(t, calls, "backend", name)
		if hits == 0 || hits+made < pods {
			return fmt.Errorf("%d Pods took %v calls and %v reused answers", pods, made, hits)
		}
		t.Logf("%d Pods took %v calls and %v reused answers", pods, made, hits)
		return nil
	})

	wantRefused(t, v.create(t, name, "v1/pods", "{metadata: {name: bad}, spec: "+privilegedPod+"}"), "breaks the rule")
	v.guard(v.cel, name, rule(onPods, "!"+unprivileged))
	wantRefused(t, v.create(t, name, "v1/pods", "{metadata: {generateName: web-}, spec: "+cleanPod+"}"),
		"breaks the rule")
}
