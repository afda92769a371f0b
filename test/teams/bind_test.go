package teams

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

func TestThePagesExample(t *testing.T) {
	r := newRig(t)
	shop, other := r.newTeam(t, "shop"), r.newTeam(t, "other")
	blocks := harness.CodeBlocks(t, "docs/teams.md", "yaml")
	offer := strings.Replace(blocks[0], "bundled: cel", "grpc: {address: '"+r.cel.Address+"', plaintext: true}", 1) +
		"\n  " + patient
	r.KubectlWith(t, offer, "apply").OK(t)
	defer r.Delete("cel-for-teams")
	r.KubectlWith(t, blocks[1], "apply", "--as=shop", "--namespace=shop").OK(t)
	shop.await("replicas", "Ready=False/NotOffered", "its labels do not match")
	r.Kubectl(t, "label", "namespace", "shop", "other", "example.com/own-policies=true").OK(t)
	shop.kubectl("wait", "--for=condition=Ready", "--timeout=90s", "namespacedadmissionbackend/replicas").OK(t)

	large := []string{"create", "deployment", "web", "--image=web", "--replicas=12"}
	harness.WantRefusal(t, shop.kubectl(large...), "shop/replicas: at most 10 replicas")
	shop.kubectl("create", "deployment", "web", "--image=web", "--replicas=10").OK(t)
	other.kubectl(large...).OK(t)
	harness.WantText(t, shop.kubectl("get", "namespacedadmissionbackends").OK(t), "replicas", "cel-for-teams",
		"Enforce", "Fail", "True", "InForce")
	harness.WantText(t, r.leader.Status(t), "offer, with 1 binding")
	r.leader.WaitMetricAt(t, 1, "admitgate_bindings", "backend", "cel-for-teams", "ready", "true")

	for _, forbidden := range [][]string{
		{"create", "namespacedadmissionbackends", "-n", "other"},
		{"patch", "namespacedadmissionbackends", "--subresource=status", "-n", "shop"},
		{"patch", "admissionbackends"}, {"create", "admissionexceptions"},
	} {
		if r.Kubectl(t, append([]string{"auth", "can-i", "--as=shop"}, forbidden...)...).Err() == nil {
			t.Errorf("a team may %v", forbidden)
		}
	}

	// The commands that stand in for the cluster agree with it.
	manifest := r.Kubectl(t, append(large, "-n", "shop", "--dry-run=client", "-o", "yaml")...).OK(t)
	check := harness.Command{
		Path: harness.Binary(t, "cmd/admitgate"), Args: []string{"check", "--kubeconfig", r.Kubeconfig, "-"},
		Stdin: manifest,
	}
	harness.WantText(t, check.Run(t).Stdout, "at most 10 replicas")
	check.Stdin = strings.Replace(manifest, "namespace: shop", "namespace: other", 1)
	check.Run(t).OK(t)
	object := r.Kubectl(t, append(large, "-n", "shop", "--dry-run=client", "-o", "json")...).OK(t)
	check.Stdin = `{"name": "captured", "outcome": "denied",
  "manifest": {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "u",
		"operation": "CREATE", "namespace": "shop", "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
		"resource": {"group": "apps", "version": "v1", "resource": "deployments"}, "object": ` + object + `}}}`
	harness.WantText(t, check.Run(t).Stdout, "at most 10 replicas")
	r.Kubectl(t, "scale", "deployment", "web", "-n", "shop", "--replicas=1").OK(t)
	r.KubectlWith(t, strings.ReplaceAll(blocks[1], "10", "0"), "apply", "--as=shop", "--namespace=shop").OK(t)
	shop.await("replicas", inForce)
	scan := harness.Command{Path: check.Path, Args: []string{"scan", "--kubeconfig", r.Kubeconfig, "-n", "shop"}}
	harness.WantText(t, scan.Run(t).Stdout, "shop/replicas", "web")
	scan.Args = append(scan.Args, "-o", "policyreport")
	harness.WantText(t, scan.Run(t).Stdout, "name: admitgate.shop.replicas.1", "admitgate.io/backend: replicas",
		"admitgate.io/bound-in: shop", "policy: shop/replicas")

	explained, err := http.Post("http://"+r.leader.APIAddress+"/v1/explain", "application/yaml",
		strings.NewReader(manifest))
	harness.Check(t, err)
	defer explained.Body.Close()
	text, err := io.ReadAll(explained.Body)
	harness.Check(t, err)
	if !strings.Contains(string(text), "shop/replicas") || strings.Contains(string(text), "cel-for-teams") {
		t.Errorf("Explain must name the binding, and not its offer: %s", text)
	}
}

func TestARefusedEditANewReplicaAndTheOffSwitch(t *testing.T) {
	r := newRig(t)
	m := r.newTeam(t, "last-good")
	cel := harness.StartBundled(t, "cel")
	r.offer(t, cel, "last-good", toAll, "rules: "+configMaps, "timeout: 3s")
	for _, name := range []string{"a", "b", "c"} {
		m.bind("names", "last-good", refusing(name))
		for _, replica := range []*release.Replica{r.leader, r.follower} {
			if replica.Review(t, "/validate", m.review(name, 0)).Allowed {
				t.Errorf("it is Ready, and a replica allows %s", name)
			}
		}
	}
	m.apply(binding("names", "last-good", "params: {validations: [{name: v, expression: '1 +'}]}")).OK(t)
	m.await("names", "Ready=False/ParamsRefused", "generation 3 stays in force", "Stalled=True")
	m.wantDenied("c", "not c")

	r.Apply(cel.Manifest("last-good", toAll, "rules: "+configMaps, "timeout: 3s",
		"matchConditions: [{name: c, expression: '1 +'}]"))
	r.Await("last-good", "EntryRefused", "generation 1 stays in force")

	// A server that hangs holds back no start, and the new replica fails closed without it.
	cel.Freeze(t)
	fresh := r.Start(r.options())
	fresh.WaitReady(t)
	r.Trust(fresh)
	if response := fresh.Review(t, "/validate", m.review("d", 0)); response.Allowed {
		t.Error("a new replica allows what it cannot ask about")
	}
	cel.Thaw(t)
	harness.Eventually(t, func() error {
		return harness.Lacks(fmt.Sprint(fresh.Review(t, "/validate", m.review("c", 0)).Result), "not c")
	})
	fresh.Stop(t)

	m.apply(binding("names", "last-good", "mode: Warn", "params: {validations: [{name: v, expression: '1 +'}]}")).OK(t)
	m.await("names", "Warn Ready=False/ParamsRefused")
	m.awaitBoth("c", true)
}

func TestTheOfferRulesItsBindings(t *testing.T) {
	r := newRig(t)
	m := r.newTeam(t, "ruled")
	m.apply(binding("names", "ruling", refusing("bad"))).OK(t)
	m.await("names", "Ready=False/NoSuchBackend")
	r.offer(t, r.cel, "not-an-offer", patient, refusing("worse"))
	m.apply(binding("plain", "not-an-offer", refusing("bad"))).OK(t)
	m.await("plain", "Ready=False/NotOffered", "it has no offeredTo")

	// Its own params are a default, and decide nothing by themselves.
	terms := []string{patient, "rules: " + configMaps, refusing("default")}
	r.offer(t, r.cel, "ruling", append(terms, toAll)...)
	m.await("names", inForce)
	m.wantDenied("bad", "ruled/names: not bad")
	harness.Check(t, m.write("default"))
	m.bind("by-default", "ruling")
	m.wantDenied("default", "ruled/by-default: not default")

	r.Apply(r.cel.Manifest("ruling", append(terms, toAll, "mode: Warn")...))
	m.await("names", "Warn "+inForce)
	m.awaitBoth("bad", true)
	r.Apply(r.cel.Manifest("ruling", append(terms, toAll, "dedicated: true",
		"matchConditions: [{name: c, expression: \"object.metadata.name != 'default'\"}]")...))
	r.Await("ruling", "InForce")
	m.wantDenied("bad", `"ruling.admitgate.io"`, "ruled/names: not bad")
	harness.Check(t, m.write("default"))

	r.Apply(r.cel.Manifest("ruling", append(terms, "offeredTo: {namespaceSelector: {matchLabels: {a: b}}}")...))
	m.await("names", "Ready=False/NotOffered")
	m.awaitBoth("bad", true)
	r.Kubectl(t, "label", "namespace", "ruled", "a=b").OK(t)
	m.await("names", inForce)
	m.wantDenied("bad", "not bad")

	exempt := r.KubectlWith(t, binding("names", "ruling", refusing("bad")), "apply", "-n", "kube-system")
	exempt.OK(t)
	harness.Eventually(t, func() error {
		return harness.Lacks(r.Kubectl(t, "get", "namespacedadmissionbackend", "names", "-n", "kube-system", "-o",
			"yaml").OK(t), "NotOffered", "exempt")
	})
}

func TestTheCRDRefusesWhatCannotBeMeant(t *testing.T) {
	r := newRig(t)
	r.offer(t, r.cel, "fixed", toAll, "rules: "+configMaps)
	r.offer(t, r.cel, "ordinary", patient, refusing("never"))
	for manifest, want := range map[string]string{
		r.cel.Manifest("fixed", "rules: "+
			configMaps): "offeredTo can be added only at creation",
		r.cel.Manifest("ordinary", toAll,
			"rules: "+configMaps): "offeredTo can be added only at creation",
		r.cel.Manifest("ordinary",
			"shadowOf: fixed"): "shadowOf can be set only at creation",
		r.cel.Manifest("a",
			toAll): "an offer needs rules",
		r.cel.Manifest("a", "offeredTo: {}",
			"rules: "+configMaps): "namespaceSelector: Required",
		(&harness.Backend{Address: "a.{namespace}.svc:9000"}).Manifest("a", toAll,
			"rules: "+configMaps): "an address with {namespace} needs offeredTo, and TLS",
	} {
		harness.WantRefusal(t, r.KubectlWith(t, manifest, "apply", "--server-side", "--force-conflicts",
			"--field-manager=test"), want)
	}
}

func TestTheLastReplicaWithdrawsReady(t *testing.T) {
	r := newRig(t)
	m := r.newTeam(t, "stopped")
	r.offer(t, r.cel, "stopping", toAll, "rules: "+configMaps)
	m.bind("names", "stopping", refusing("bad"))
	r.Route(r.leader)
	r.follower.Stop(t)
	m.await("names", inForce)
	r.leader.Stop(t)
	m.await("names", "Ready=Unknown/GatewayStopped")

	// A Pod leaves its Service before it stops, and its probe may notice.
	unrouted := r.Start(r.options())
	m.await("names", "Ready=False/GatewayUnreachable")
	unrouted.Stop(t)
	r.Await("stopping", "GatewayStopped")
	m.await("names", "Ready=Unknown/GatewayStopped")
	m.kubectl("delete", "namespacedadmissionbackend", "names").OK(t)
}
