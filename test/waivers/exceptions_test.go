package waivers

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

const expiryMetric = "admitgate_exception_expiry_timestamp_seconds"

func TestAnExceptionIsUsedAndRevoked(t *testing.T) {
	r := newRig(t)
	r.enforce(t, "use")
	r.apply(t, "---\n{apiVersion: v1, kind: Namespace, metadata: {name: neighbour, labels: {case: use}}}\n"+
		exception("big", "use", "findings: [replicas], namespaces: [use], resources: [deployments.apps]", lasting))
	r.Kubectl(t, "wait", "--for=condition=InForce", "--timeout=90s", "admissionexception/big").OK(t)
	harness.WantText(t, strings.Join(strings.Fields(r.Kubectl(t, "get", "admissionexceptions").OK(t)), " "),
		"NAME BACKEND NAMESPACES EXPIRES STATUS AGE", `big use ["use"] `+farOff+" InForce")

	created := r.KubectlWith(t, deployment("use", "web", 12, "x"), "create")
	created.OK(t)
	const waiver = "by the exception big until " + farOff + " (replicas)"
	harness.WantText(t, created.Stderr, "Warning: use: waived "+waiver+": too many replicas")
	r.awaitUse(t, `"rules":["replicas"],"waived":[{"exception":"big","rules":["replicas"]}]`, "use: "+waiver)
	if uses := r.metric(t, "admitgate_backend_waivers_total", "backend", "use", "exception", "big"); uses != 1 {
		t.Errorf("%v uses are counted", uses)
	}
	if !allows(t, r.leader, "use") || !allows(t, r.follower, "use") {
		t.Error("it is InForce, and a replica denies")
	}
	harness.WantRefusal(t, r.KubectlWith(t, deployment("neighbour", "web", 12, "x"), "create"), "too many replicas")
	harness.WantRefusal(t, r.KubectlWith(t, deployment("use", "other", 12, ""), "create"), "no team",
		"some findings are waived, but not: team")

	// A finalizer must not keep it in force.
	r.Kubectl(t, "patch", "admissionexception", "big", "--type=merge",
		`--patch={"metadata":{"finalizers":["example.com/hold"]}}`).OK(t)
	r.Kubectl(t, "delete", "admissionexception", "big", "--wait=false").OK(t)
	r.awaitBoth(t, "use", false)
	r.await(t, "big", "InForce=False", "it is being deleted")
	r.Kubectl(t, "patch", "admissionexception", "big", "--type=merge", `--patch={"metadata":{"finalizers":null}}`).OK(t)
	page, err := r.follower.Get("/metrics")
	if err != nil || strings.Contains(string(page), `exception="big"`) {
		t.Errorf("its series outlast it: %v", err)
	}
}

func TestAnExceptionEndsOnTime(t *testing.T) {
	r := newRig(t)
	r.enforce(t, "expiry")
	r.apply(t, exception("brief", "expiry", "namespaces: [expiry]", lasting))
	r.await(t, "brief", inForce)

	expires := time.Now().Add(5 * time.Second).Truncate(time.Second)
	r.apply(t, exception("brief", "expiry",
		"namespaces: [expiry], reason: r, expires: '"+expires.In(time.FixedZone("", -7*3600)).Format(time.RFC3339)+"'"))
	r.follower.WaitMetricAt(t, float64(expires.Unix()), expiryMetric, "exception", "brief")
	r.follower.Cut()
	defer r.follower.Mend()
	harness.Eventually(t, func() error {
		if allows(t, r.follower, "expiry") {
			return fmt.Errorf("it still waives at %v", time.Now())
		}
		return nil
	})
	if time.Now().Before(expires) {
		t.Error("it has ended early")
	}
	r.await(t, "brief", "InForce=False/Expired")
	harness.WantRefusal(t, r.KubectlWith(t, deployment("expiry", "web", 12, "x"), "create"), "too many replicas")

	r.apply(t, exception("brief", "expiry", "namespaces: [expiry]", lasting))
	r.await(t, "brief", "InForce=False/ReplicaBehind", r.follower.Address)
	r.follower.Mend()
	r.await(t, "brief", inForce)
	if !allows(t, r.follower, "expiry") {
		t.Error("it is InForce, and the follower denies")
	}
}

func TestTheStatusSaysWhy(t *testing.T) {
	r := newRig(t)
	longKey := strings.Repeat("k", 64)
	r.apply(t, exception("early", "status", "namespaces: [status], resources: [deployments, deployments.apps/status]",
		lasting)+
		exception("wrong", "status", "namespaces: [status], objectSelector: {matchLabels: {"+longKey+": x}}", lasting)+
		exception("patches", "mutator", "namespaces: [status]", lasting)+
		harness.StartScripted(t).Manifest("mutator", "mode: Warn", "params: {patch: [], rules: [{apiGroups: [''], "+
			"apiVersions: [v1], resources: [pods], operations: [CREATE]}]}"))
	defer r.Kubectl(t, "delete", "admissionexception/early", "admissionexception/wrong", "admissionbackend/mutator")
	r.await(t, "early", "InForce=False/NoSuchBackend")
	r.await(t, "patches", "InForce=False/NotAValidator")
	r.enforce(t, "status")
	r.await(t, "early", inForce, "UncoveredResources=True", "covers deployments, deployments.apps/status:")
	r.await(t, "wrong", "InForce=False/Invalid", "spec.objectSelector.matchLabels")
	harness.WantText(t, r.follower.WaitLog(t, "exception waives nothing", "exception", "wrong").Text("cause"),
		"spec.objectSelector.matchLabels")
	if allows(t, r.leader, "status") || allows(t, r.follower, "status") {
		t.Error("an exception waives what it does not cover")
	}
}

func TestTheCRDRefusesWhatCannotBeMeant(t *testing.T) {
	r := newStoppedRig(t)
	for fields, want := range map[string]string{
		"names: [a], " + lasting:                                        "give namespaces",
		"namespaces: [], " + lasting:                                    "spec.namespaces",
		"namespaces: ['*'], " + lasting:                                 "spec.namespaces[0]",
		"namespaces: [a], findings: [], " + lasting:                     "spec.findings",
		"namespaces: [a], resources: [Pod], " + lasting:                 "spec.resources[0]",
		"namespaces: [a], names: ['web-*'], " + lasting:                 "spec.names[0]",
		"namespaces: [a], reason: r":                                    "spec.expires: Required",
		"namespaces: [a], reason: r, expires: '2999-01-01'":             "spec.expires",
		"namespaces: [a], reason: ' ', expires: '2999-01-01T00:00:00Z'": "spec.reason",
	} {
		harness.WantRefusal(t, r.Objects.Create(t, exception("a", "a", fields)), want)
	}
	both := r.policy.Manifest("a", "existingViolations: Allow", "matchConditions: [{name: a, expression: 'true'}]")
	harness.WantRefusal(t, r.Objects.Create(t, both), "existingViolations cannot go with matchConditions")
}

// The test grants the exception that ends a lock-out.
func TestExceptionsAreExempt(t *testing.T) {
	r := newRig(t)
	r.apply(t, harness.StartScripted(t).Manifest("everything", patient, "params: {deny: {message: refused}}"))
	defer r.Kubectl(t, "delete", "admissionbackend", "everything")
	create := []string{"create", "configmap", "a", "--dry-run=server"}
	harness.Eventually(t, func() error { return harness.Lacks(r.Kubectl(t, create...).Stderr, "everything: refused") })
	r.apply(t, exception("way-out", "everything", "namespaces: [default]", lasting))
	r.await(t, "way-out", inForce)
	harness.WantText(t, r.Kubectl(t, create...).Stderr, "Warning: everything: waived by the exception way-out")
	r.Kubectl(t, "delete", "admissionexception", "way-out").OK(t)
}

// The test deletes the CRD, and with it every exception.
func TestTheCRDIsDeletedAndRestored(t *testing.T) {
	r := newRig(t)
	granted := exception("kept", "unreadable", "namespaces: [unreadable]", lasting)
	r.enforce(t, "unreadable")
	r.apply(t, granted)
	r.awaitBoth(t, "unreadable", true)

	r.Kubectl(t, "delete", "crd", "admissionexceptions.admitgate.io").OK(t)
	r.awaitBoth(t, "unreadable", false)
	r.follower.WaitMetricAt(t, 0, "admitgate_apiserver_connected")
	r.enforce(t, "meanwhile")

	// A new replica cannot start meanwhile. It must leave the lead to one that can do the leader's work.
	late := r.Start(harness.GatewayOptions{})
	late.WaitLog(t, "cannot watch: keeping the last good state", "resource", "admissionexceptions")
	r.follower.Freeze(t)
	r.leader.Stop(t)
	harness.Eventually(t, func() error {
		if len(late.Log.Find("Successfully acquired lease"))+len(late.Log.Find("not standing for leader")) == 0 {
			return errors.New("the new replica has neither taken the lead nor left it")
		}
		return nil
	})
	r.follower.Thaw(t)
	r.follower.AwaitLead(t)
	r.leader, r.follower = r.follower, late

	r.Helm(t, "upgrade", r.Name, release.Chart(t), "--namespace", r.Namespace, "--reuse-values").OK(t)
	harness.Eventually(t, func() error { return r.KubectlWith(t, granted, "apply").Err() })
	r.Route(r.leader, late)
	r.Trust(late)
	r.await(t, "kept", inForce)
	r.awaitBoth(t, "unreadable", true)
}

// The only gateway selects no Backend.
func TestAnotherGatewaysBackend(t *testing.T) {
	r := newStoppedRig(t)
	r.apply(t, r.policy.Manifest("theirs", "mode: Audit"))
	r.apply(t, exception("a-theirs", "theirs", "namespaces: [a]", lasting)+exception("b-nobodys", "nobodys",
		"namespaces: [a]", lasting))
	harness.StartGateway(t, harness.GatewayOptions{Args: []string{
		"--kubeconfig", r.Kubeconfig, "--namespace", r.Namespace, "--registration-name", "canary", "--backend-selector",
		"track=canary",
	}})
	r.await(t, "b-nobodys", "NoSuchBackend")
	if status := r.Kubectl(t, "get", "admissionexception", "a-theirs",
		"--output=jsonpath={.status}").OK(t); status != "" {
		t.Errorf("it has written %s", status)
	}
}
