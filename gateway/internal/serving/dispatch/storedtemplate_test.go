package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	replicaSets = "resource: {group: apps, version: v1, resource: replicasets}, "

	oldPods   = existing + "podTemplates: Enforce"
	cleanSpec = "{containers: [{name: a, image: a}]}"
	hostSpec  = "{hostPID: true, containers: [{name: a, image: a}]}"
)

// oneOwner is a cluster whose every read gives one workload. Without one, a read hangs.
type oneOwner struct {
	cluster.None
	workload string
	reads    atomic.Int32
}

func (c *oneOwner) Stored(ctx context.Context, _ cluster.Ref) (*jsondoc.Value, error) {
	c.reads.Add(1)
	if c.workload == "" {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	text, yamlErr := yaml.YAMLToJSON([]byte(c.workload))
	workload, err := jsondoc.Parse(text)
	return workload, errors.Join(yamlErr, err)
}

func replicaSet(templateMetadata, podSpec string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web, uid: u}, "+
		"spec: {template: {metadata: {%s}, spec: %s}}}", templateMetadata, podSpec)
}

// replacement is the request in which the controller of replicaSet creates a Pod.
func replacement(labels, podSpec string) string {
	return "name: web-abcde, userInfo: {username: '" + replicaSetController + "'}, " +
		"object: {apiVersion: v1, kind: Pod, spec: " + podSpec + ", metadata: {name: web-abcde, generateName: web-, " +
		"namespace: shop, labels: {" + labels + "}, " +
		"ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: u, controller: true}]}}"
}

// noHostPID denies a Pod that has hostPID, with a finding that names the Pod.
func noHostPID(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
	if !strings.Contains(string(request.GetObject()), `"hostPID":true`) {
		return allow(ctx, request)
	}
	v := denial(true, "r")
	v.Findings[0].Reads = []string{"/spec/hostPID"}
	v.Findings[0].Message = request.GetName()
	return fake.Replying(v, "")(ctx, request)
}

func TestWhichOfAControllersPodsAreWaived(t *testing.T) {
	const sidecar = "{hostPID: true, containers: [{name: a, image: a}, {name: b, image: b}]}"
	mutator := func(patch string) *backend.Backend { return ofPods("m", "Mutator", "", fake.Patching(patch)) }
	addsSidecar := mutator(`[{"op":"add","path":"/spec/containers/-","value":{"name":"b","image":"b"}}]`)
	addsFault := mutator(`[{"op":"add","path":"/spec/hostPID","value":true}]`)
	addsLabel := mutator(`[{"op":"add","path":"/metadata/labels","value":{"a":"b"}}]`)
	hangs := ofPods("m", "Mutator", "", fake.Hanging)
	old, same := replicaSet("", hostSpec), replacement("", hostSpec)
	labelled := replacement("a: b", hostSpec)
	for name, c := range map[string]struct {
		fields     string
		behaviour  fake.Func
		mutator    *backend.Backend
		owner, pod string
		waived     bool
	}{
		"the template's fault":     {oldPods, noHostPID, nil, old, same, true},
		"in Warn mode":             {oldPods + ", mode: Warn", noHostPID, nil, old, same, true},
		"a whole denial":           {oldPods + ", reads: [/spec/hostPID]", fake.Denying("no"), nil, old, same, true},
		"a mutator's sidecar":      {oldPods, noHostPID, addsSidecar, old, replacement("", sidecar), true},
		"another sidecar":          {oldPods, noHostPID, nil, old, replacement("", sidecar), false},
		"a mutator's fault":        {oldPods, noHostPID, addsFault, replicaSet("", cleanSpec), same, false},
		"a mutator that fails":     {oldPods, noHostPID, hangs, old, same, true},
		"a sidecar while it fails": {oldPods, noHostPID, hangs, old, replacement("", sidecar), false},
		"a freeze":                 {oldPods, finding(""), nil, old, same, false},
		"templates are not held":   {existing + "podTemplates: Warn", noHostPID, nil, old, same, false},
		"no existing violations":   {"podTemplates: Enforce", noHostPID, nil, old, same, false},
		"a read that hangs":        {oldPods + ", failurePolicy: Ignore", noHostPID, nil, "", same, false},
		"another value of a read":  {oldPods, finding("/metadata/labels/a"), nil, old, labelled, false},
		"a template that is not selected": {
			oldPods + ", objectSelector: {matchLabels: {a: b}}", noHostPID, nil, old, labelled, false,
		},
		"one that is selected": {
			oldPods + ", objectSelector: {matchLabels: {a: b}}", noHostPID, nil,
			replicaSet("labels: {a: b}", hostSpec), labelled, true,
		},
		// Such a template is admitted without being judged whenever that mutator fails.
		"one that is selected only by a mutator's label": {
			oldPods + ", objectSelector: {matchLabels: {a: b}}", noHostPID, addsLabel, old, labelled, false,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			backends := []*backend.Backend{ofPods("a", "Validator", c.fields, c.behaviour)}
			if c.mutator != nil {
				backends = append(backends, c.mutator)
			}
			o := decideIn(t, &oneOwner{workload: c.owner}, validate, reviewOf(t, c.pod), backends...).Outcomes[0]
			want := map[bool]verdict.Result{true: verdict.Waived, false: verdict.Denied}[c.waived]
			if o.Result() != want {
				t.Errorf("%s: want %s, got %s: %s %q", name, want, o.Result(), o.Message(), o.Warnings())
			}
		})
	}
}

// A workload that a mutator repairs is no violator, but its Pods look like those of one while that mutator is down.
func TestNoPodIsWaivedWhileAFailOpenMutatorThatMayRepairItFails(t *testing.T) {
	judge := ofPods("a", "Validator", oldPods+", reads: [/spec/hostPID]", noHostPID)
	for name, c := range map[string]struct {
		reads, labels string
		waived        bool
	}{
		"one that may repair it": {"/spec", "", false},
		"one that cannot":        {"/metadata/annotations", "", true},
		"the mutator's own Pod":  {"/spec", "server: m", true},
		// Otherwise two that are down would each keep the other from starting.
		"the Pod of another that is down": {"/spec", "server: other", true},
	} {
		r := reviewOf(t, replacement(c.labels, hostSpec))
		d := dispatch.New(dispatch.Options{
			Cluster: &oneOwner{workload: replicaSet("labels: {"+c.labels+"}", hostSpec)}, Services: services{},
		})
		failing := func(name string) *backend.Backend {
			mutator := ofPods(name, "Mutator", "failurePolicy: Ignore, reads: ["+c.reads+"]", nil)
			return down(mutator, r.Request.GetNamespace())
		}
		setBackends(d, judge, failing("m"), failing("other"))
		result, err := d.Decide(t.Context(), validate, r, budget)
		harness.Check(t, err)
		if result.Decision.Allowed() != c.waived {
			t.Errorf("%s: the refusal is %v", name, result.Decision.Refusal)
		} else if !c.waived {
			harness.WantText(t, fmt.Sprint(result.Decision.Warnings), "the mutator m")
		}
	}
}

// An editor could otherwise store a workload under a ServiceAccount without a token, and then switch the token on.
func TestATokenIsAnOldFaultOnlyIfTheTemplateAsksForIt(t *testing.T) {
	noToken := func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		if !strings.Contains(string(request.GetObject()), "kube-api-access-") {
			return allow(ctx, request)
		}
		v := denial(true, "r")
		v.Findings[0].Reads = []string{"/spec/serviceAccountName"}
		return fake.Replying(v, "")(ctx, request)
	}
	for field, want := range map[string]string{"": "a=denied", "automountServiceAccountToken: true, ": "a=waived"} {
		spec := "{" + field + "serviceAccountName: default, containers: [{name: a, image: a}]%s}"
		pod := replacement("", fmt.Sprintf(spec, ", volumes: [{name: kube-api-access-abcde}]"))
		result := decideIn(t, &oneOwner{workload: replicaSet("", fmt.Sprintf(spec, ""))}, validate, reviewOf(t, pod),
			ofPods("a", "Validator", oldPods, noToken))
		expect(t, result, field != "", want)
	}
}

// A rule can fail on the template alone, such as one about the volumes that every real Pod has for its token.
func TestARuleThatFailsOnTheTemplateEndsOnlyItsOwnWaiver(t *testing.T) {
	for failed, want := range map[string]string{"volumes": "a=waived", "r": "a=denied"} {
		judge := func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
			reply, failure := noHostPID(ctx, request)
			if request.GetName() != "web-abcde" {
				reply.Verdict.FailedRules = []string{failed}
			}
			return reply, failure
		}
		result := decideIn(t, &oneOwner{workload: replicaSet("", hostSpec)}, validate,
			reviewOf(t, replacement("", hostSpec)), ofPods("a", "Validator", oldPods, judge))
		expect(t, result, failed != "r", want)
	}
}

func TestAnOwnerIsReadOnceAndOnlyForADenial(t *testing.T) {
	in := &oneOwner{workload: replicaSet("", hostSpec)}
	offer := fake.Config("offer", fields("offeredTo: {namespaceSelector: {}}", podRules, oldPods))
	backends := []*backend.Backend{
		ofPods("a", "Validator", oldPods, noHostPID),
		ofPods("b", "Validator", oldPods+", mode: Audit", noHostPID),
		fake.Bind(offer, "shop", "own", fake.Everything(), fake.Func(noHostPID)),
	}
	expect(t, decideIn(t, in, validate, reviewOf(t, replacement("", cleanSpec)), backends...), true,
		"a=allowed b=allowed shop/own=allowed")
	expect(t, decideIn(t, in, validate, reviewOf(t, replacement("", hostSpec)), backends...), true,
		"a=waived b=waived shop/own=waived")
	if reads := in.reads.Load(); reads != 1 {
		t.Errorf("%d reads", reads)
	}
}

func TestARestartKeepsATemplatesWaiver(t *testing.T) {
	from := func(after string) string { return replicaSets + update(replicaSet("", hostSpec), after) }
	judge := ofPods("a", "Validator", oldPods, noHostPID)
	restart := from(replicaSet(restarted, hostSpec))
	wantChange(t, decide(t, validate, reviewOf(t, restart), judge), "")
	wantChange(t, decide(t, validate, reviewOf(t, restart), ofPods("a", "Validator", oldPods, fake.Denying("no"))), "")
	newImage := from(replicaSet("", strings.Replace(hostSpec, "image: a", "image: b", 1)))
	wantChange(t, decide(t, validate, reviewOf(t, newImage), judge), "/spec/template/spec/containers/0/image")

	// A label in the template makes a mutator change the Pod's spec.
	injector := ofPods("m", "Mutator", "objectSelector: {matchLabels: {a: b}}",
		fake.Patching(`[{"op":"add","path":"/spec/hostIPC","value":true}]`))
	wantChange(t, decide(t, validate, reviewOf(t, from(replicaSet("labels: {a: b}", hostSpec))), judge, injector),
		"/spec/template/spec/hostIPC")

	// A label in the template evades a mutator that repairs the Pod.
	repairs := fake.Patching(`[{"op":"remove","path":"/spec/hostPID"}]`)
	for _, behaviour := range []fake.Func{repairs, fake.Replying(nil, ""), fake.Denying("no")} {
		repairer := ofPods("m", "Mutator",
			"failurePolicy: Ignore, objectSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}", behaviour)
		expect(t, decide(t, validate, reviewOf(t, from(replicaSet("labels: {a: b}", hostSpec))), judge, repairer),
			false, "a=denied")
	}

	// Its Pods would be denied, so the warning must not say otherwise.
	warner := ofPods("a", "Validator", existing+"podTemplates: Warn", noHostPID)
	harness.WantText(t, decide(t, validate, reviewOf(t, restart), warner).Decision.Warnings[0], "would deny")
}

func TestACopiedTemplateIsJudgedUnlessABackendIsDown(t *testing.T) {
	copied := reviewOf(t, replicaSets+"userInfo: {username: 'system:kube-controller-manager'}, object: "+
		replicaSet("", hostSpec))
	judge := ofPods("a", "Validator", oldPods, noHostPID)
	expect(t, decide(t, validate, copied, judge), false, "a=denied")
	expect(t, decide(t, validate, copied, ofPods("a", "Validator", "podTemplates: Enforce", noHostPID)), true, "")
	expect(t, decide(t, validate, copied, down(judge, "shop")), true, "a=unavailable")
	expect(t, decide(t, validate, copied, judge, down(ofPods("m", "Mutator", "", nil), "shop")), true,
		"a=mutator_failed")
	byPerson := reviewOf(t, replicaSets+"object: "+replicaSet("", hostSpec))
	expect(t, decide(t, validate, byPerson, down(judge, "shop")), false, "a=unavailable")
}

// oldViolatorWrites are requests for the properties of all features, by a name that captured takes.
var oldViolatorWrites = map[string]string{
	"pod-replacement":    replacement("", hostSpec),
	"replicaset-restart": replicaSets + update(replicaSet("", hostSpec), replicaSet(restarted, hostSpec)),
}
