package replicas

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

// policies is a cluster that uses each feature of the last release, with that release's bundled backends.
type policies struct {
	*rig
	injector *harness.Backend
	// reasons holds each object, with the reason that its status must give.
	reasons map[release.Ref]string
	// edits counts the calls of edit. What they change has this number in it.
	edits int
}

const (
	toAll       = "offeredTo: {namespaceSelector: {}}"
	deployments = "/apis/apps/v1/namespaces/default/deployments"
)

func installPolicies(r *rig, last release.Version) *policies {
	bundled := func(name string) *harness.Backend {
		return harness.StartBackend(r.t, harness.Command{Path: last.Backend, Args: []string{name, "--plaintext"}})
	}
	p := &policies{rig: r, injector: bundled("env-injector"), reasons: map[release.Ref]string{}}
	add := func(object release.Ref, reason, manifest string) {
		r.Apply(manifest)
		p.reasons[object] = reason
	}
	backend := func(name string, fields ...string) {
		add(release.Backend(name), "InForce", r.denying(name, "g1", fields...))
	}
	backend("shared")
	backend("dedicated", "dedicated: true")

	backend("offer", toAll, configMaps)
	backend("own-offer", toAll, configMaps, "dedicated: true")
	backend("sound-offer", toAll, configMaps) // Its binding is broken.
	for _, offer := range []string{"offer", "own-offer"} {
		binding := release.Binding("default", offer)
		add(binding, "InForce", binding.Manifest("backendName: "+offer))
	}

	backend("waived")
	exception := release.Exception("default")
	add(exception, "InForce", exception.Manifest("backendName: waived", "namespaces: [default]", "reason: r",
		"expires: '2999-01-01T00:00:00Z'"))

	// The shadow denies what its original allows.
	add(release.Backend("original"), "InForce", r.backend.Manifest("original", "timeout: 20s",
		"objectSelector: {matchLabels: {shadow: x}}", "params: {"+configMaps+"}"))
	add(release.Backend("shadow"), "Routed", r.denying("shadow", "g1", "shadowOf: original"))

	cel := bundled("cel")
	add(release.Backend("templates"), "InForce", cel.Manifest("templates", "timeout: 20s", "dedicated: true",
		"podTemplates: Enforce", `params: {validations: [
  {name: image, message: bad image, expression: "object.spec.containers[0].image != 'bad'",
   matchRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}]}`))
	// Only v2 has the field metrics, so a v1 write passes only if it is converted.
	add(release.Backend("versions"), "InForce", cel.Manifest("versions", "timeout: 20s", `params: {validations: [
  {name: limit, message: too many, expression: "object.spec.maxReplicas <= 10 && has(object.spec.metrics)",
   matchRules: [{apiGroups: [autoscaling], apiVersions: [v2], resources: ["*"], operations: [CREATE]}]},
  {name: any, expression: "true",
   matchRules: [{apiGroups: [autoscaling], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}]}]}`))

	p.editInjector()
	harness.Check(r.t, r.Create(deployments, deployment("web", "web")))
	p.edit()
	p.awaitStatuses()
	harness.WantText(r.t, r.entryNames(), "own-offer.admitgate.io", "templates.templates.", "versions.converted-")
	return p
}

// edit has the running release store new state: a take-back record, and the last good versions of broken objects.
func (p *policies) edit() {
	p.edits++
	p.editInjector()
	// The variable that the other release added is taken back.
	harness.Check(p.t, p.touch(metav1.PatchOptions{}))

	backend, offer := release.Backend("broken"), release.Backend("broken-offer")
	binding := release.Binding("default", "broken")
	p.Apply(p.denying("broken", p.lastGood()))
	p.Apply(p.denying("broken-offer", p.lastGood(), toAll, configMaps))
	p.Apply(binding.Manifest("backendName: sound-offer", "params: {deny: {message: "+p.lastGood()+"}}"))
	// This binding takes its params from the broken offer.
	p.Apply(release.Binding("default", "sound").Manifest("backendName: broken-offer"))
	for _, object := range []release.Ref{backend, offer, binding, release.Binding("default", "sound")} {
		p.AwaitObject(object, "InForce")
	}

	p.Apply(p.backend.Manifest("broken", "params: {misspelt: true}"))
	p.Apply(p.denying("broken-offer", "refused", toAll, configMaps, "matchConditions: [{name: c, expression: '1 +'}]"))
	p.Apply(binding.Manifest("backendName: sound-offer", "params: {misspelt: true}"))
	p.reasons[backend], p.reasons[offer], p.reasons[binding] = "ParamsRefused", "EntryRefused", "ParamsRefused"
	p.awaitStatuses()
}

// lastGood returns the message of the broken objects' last good versions.
func (p *policies) lastGood() string {
	return fmt.Sprint("edit", p.edits)
}

func (p *policies) variable() string {
	return fmt.Sprint("EDIT_", p.edits)
}

func (p *policies) editInjector() {
	p.Apply(p.injector.Manifest("inject", "timeout: 20s", "mutation: {takeBack: true, reinvoke: true}",
		"params: {env: [{name: "+p.variable()+", value: x}]}"))
	p.reasons[release.Backend("inject")] = "InForce"
	p.Await("inject", "InForce")
}

func (p *policies) awaitStatuses() {
	p.t.Helper()
	for object, reason := range p.reasons {
		p.AwaitObject(object, reason)
	}
}

// awaitShadow waits until a replica has called the shadow.
func (p *policies) awaitShadow(one, two *release.Replica) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		const comparisons = "admitgate_shadow_comparisons_total"
		if one.Metric(p.t, comparisons, "result", "differed")+two.Metric(p.t, comparisons, "result", "differed") == 0 {
			return errors.New("the shadow has not been compared")
		}
		return nil
	})
}

// writes returns a write for each policy. Each returns an error unless it is decided as it should be.
func (p *policies) writes() []func() error {
	refused := func(err error, text string) error { return harness.Lacks(fmt.Sprint(err), text) }
	const autoscalers = "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers"
	const elsewhere = "/api/v1/namespaces/kube-public/configmaps"
	const waivable = `{"metadata": {"name": "a", "labels": {"waived": "x"}}}`
	const badImage = "templates: spec.template: bad image"
	return []func() error{
		func() error { return p.write("other") },
		func() error { return p.write("waived") },
		func() error { return p.write("shadow") },
		func() error { return p.denies("shared", "g1") },
		func() error { return p.denies("dedicated", "g1") },
		func() error { return refused(p.write("offer"), "default/offer: g1") },
		func() error { return refused(p.write("own-offer"), "default/own-offer: g1") },
		func() error { return refused(p.TryCreate(elsewhere, waivable), "waived: g1") },
		func() error { return p.TryCreate(deployments, deployment("new", "good")) },
		func() error { return refused(p.TryCreate(deployments, deployment("new", "bad")), badImage) },
		func() error { return p.TryCreate(autoscalers, autoscaler(2)) },
		func() error { return refused(p.TryCreate(autoscalers, autoscaler(500)), "too many") },
		func() error { return p.denies("broken", p.lastGood()) },
		func() error { return refused(p.write("broken-offer"), "default/sound: "+p.lastGood()) },
		func() error { return refused(p.write("sound-offer"), "default/broken: "+p.lastGood()) },
		func() error { return p.touch(metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}) },
	}
}

// touch updates the Deployment web, and returns an error unless it then has the injector's latest variable alone.
func (p *policies) touch(options metav1.PatchOptions) error {
	d, err := p.Client.AppsV1().Deployments("default").Patch(context.Background(), "web", types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"touched": "`+p.variable()+`"}}}`), options)
	if err != nil {
		return err
	}
	if env := d.Spec.Template.Spec.Containers[0].Env; len(env) != 1 || env[0].Name != p.variable() {
		return fmt.Errorf("the variables are %v, want %s alone", env, p.variable())
	}
	return nil
}

func deployment(name, image string) string {
	return fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"selector": {"matchLabels": {"a": "b"}},
  "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": %q}]}}}}`,
		name, image)
}

func autoscaler(maxReplicas int) string {
	return fmt.Sprintf(`{"metadata": {"name": "a"}, "spec": {"maxReplicas": %d,
  "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}}}`, maxReplicas)
}
