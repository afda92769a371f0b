package replicas

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

// The last release accepted podTemplates on a mutator, and this one refuses it.
func TestAMutatorWithPodTemplatesGoesOnMutatingAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	old := release.Last(t)
	r := newRig(t, old.Chart)
	leader, follower := r.StartPair(replicaOptions(old))
	p := &policies{rig: r, injector: harness.StartBundled(t, "env-injector"), reasons: map[release.Ref]string{}}
	harness.Check(t, r.Create(deployments, deployment("web", "web")))
	r.Apply(p.injector.Manifest("inject", "timeout: 20s", "podTemplates: Enforce",
		"params: {env: [{name: "+p.variable()+", value: x}]}"))
	r.Await("inject", "InForce")

	writes := repeat(t, func() error { return p.touch(metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}) })
	r.roll(release.Current(t), follower, leader)
	r.Await("inject", "Invalid", "generation 1 stays in force", "spec.podTemplates is only for a validator")
	writes.Pass(10)
	r.Kubectl(t, "patch", "admissionbackend", "inject", "--type=merge", "-p", `{"spec": {"podTemplates": null}}`).OK(t)
	r.Await("inject", "InForce")
	writes.Stop()
}
