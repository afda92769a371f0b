package replicas

import (
	"fmt"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

func TestASecondInstallationWithTheSameNameStandsBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, release.Chart(t))
	r.Upgrade(release.Chart(t), "registration.backendSelector=!second")
	r.Route(r.Start(harness.GatewayOptions{}))
	r.Apply(r.denying("guard", "g1"))
	r.Await("guard", "InForce")
	denied := repeat(t, func() error { return r.denies("guard", "g1") })

	second := release.Install(t, r.Cluster, "second", release.Chart(t), "crd.install=false",
		"registration.name=admitgate")
	late := second.Start(harness.GatewayOptions{})
	late.AwaitLead(t)
	const why = "belong to the installation admitgate/admitgate"
	r.Apply(strings.Replace(r.denying("theirs", "g1"), "name: theirs", "name: theirs, labels: {second: x}", 1))
	r.Await("theirs", "RegistrationConflict", why)
	_, unready := late.Get("/readyz")
	harness.WantText(t, fmt.Sprint(unready), why)
	harness.WantText(t, late.WaitLog(t, "admission is switched off").Text("cause"), why)
	late.WaitMetricAt(t, 0, "admitgate_registration_current")

	// Both select this one, and the first has the last word.
	r.Apply(r.denying("later", "g1"))
	r.Await("later", "InForce")
	r.Await("guard", "InForce")
	denied.Pass(10)
	if writes := late.Log.Find("registered"); len(writes) > 0 {
		t.Errorf("the second installation wrote: %v", writes)
	}
}

func TestAnApiserverRestartRefusesNoWriteAfterwards(t *testing.T) {
	t.Parallel()
	r := newRig(t, release.Chart(t))
	r.Objects.Apply(t,
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
spec: {group: example.com, scope: Cluster, names: {plural: widgets, kind: Widget}, versions: [
  {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}},
  {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}]}}`).OK(t)
	leader, follower := r.StartPair(harness.GatewayOptions{})
	// Each has an entry of its own only for as long as the gateway knows of both versions.
	for _, version := range []string{"v1", "v2"} {
		r.Apply(r.backend.Manifest(version, "timeout: 20s",
			"params: {rules: [{apiGroups: [example.com], apiVersions: ["+version+
				"], resources: [widgets], operations: [CREATE]}]}"))
	}
	r.Await("v1", "InForce")
	r.Await("v2", "InForce")
	entries := func() string {
		return r.Kubectl(t, "get", "validatingwebhookconfiguration", "admitgate",
			"--output=jsonpath={.webhooks[*].name}").OK(t)
	}
	harness.Eventually(t, func() error { return harness.Lacks(entries(), "v1.admitgate.io v2.admitgate.io") })
	write := func(version string) error {
		return r.Client.RESTClient().Post().AbsPath("/apis/example.com", version, "widgets").Param("dryRun",
			"All").SetHeader("Content-Type", "application/json").
			Body([]byte(`{"apiVersion": "example.com/` + version + `", "kind": "Widget", "metadata": {"name": "a"}}`)).
			Do(t.Context()).Error()
	}

	r.RestartAPIServer(t)
	harness.Eventually(t, func() error {
		err := write("v1")
		if strings.Contains(fmt.Sprint(err), "admitgate") {
			t.Fatal(err)
		}
		return err
	})
	first := repeat(t, func() error { return write("v1") })
	second := repeat(t, func() error { return write("v2") })
	// A change that reaches both replicas shows that they have read everything afresh.
	r.Apply(r.denying("later", "g1"))
	r.Await("later", "InForce")
	first.Pass(100)
	second.Pass(100)
	harness.WantText(t, entries(), "v1.admitgate.io v2.admitgate.io")
	for _, replica := range []*release.Replica{leader, follower} {
		if failed := replica.Metric(t, "admitgate_backend_failures_total"); failed > 0 {
			t.Errorf("%v calls failed", failed)
		}
	}
}
