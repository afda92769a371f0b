package install

import (
	"errors"
	"net/url"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestALostApiserverKeepsTheLastGoodState(t *testing.T) {
	r := stopped(t)
	apiserver, err := url.Parse(r.Config.Host)
	harness.Check(t, err)
	relay := harness.StartRelay(t, harness.AnyPort, apiserver.Host)
	path := r.KubeconfigFor(t, r.name, r.name)
	kubeconfig, err := clientcmd.LoadFromFile(path)
	harness.Check(t, err)
	for _, c := range kubeconfig.Clusters {
		c.Server = "https://" + relay.Address
	}
	harness.Check(t, clientcmd.WriteToFile(*kubeconfig, path))
	r.start("--listen", r.serviceAddress(), "--kubeconfig", path)
	r.enforce(r.scripted("old", no+core("configmaps")))

	relay.Reset()
	r.gateway.WaitLog(t, "cannot watch: keeping the last good state", "resource", "admissionbackends")
	harness.WantRefusal(t, r.try("ConfigMap", "a"), "old: refused")
	r.gateway.WaitReady(t)

	relay.Route(apiserver.Host)
	r.enforce(r.scripted("new", no+core("secrets")))
	harness.WantRefusal(t, r.try("Secret", "a"), "new: refused")
}

func TestALostRightKeepsTheLastGoodState(t *testing.T) {
	r := running(t)
	r.enforce(r.scripted("old", no+core("configmaps")), r.scripted("spare", core("services")))
	subjects := r.kubectl("get", "clusterrolebinding", r.name, "--output=jsonpath={.subjects}")
	bind := func(subjects string) {
		r.kubectl("patch", "clusterrolebinding", r.name, r.name+":cleanup:"+r.name, "--type=merge",
			"--field-manager=helm", `--patch={"subjects": `+subjects+`}`)
	}
	bind("[]")
	t.Cleanup(func() { bind(subjects) })
	harness.Eventually(t, func() error {
		if r.Can(t, "system:serviceaccount:admitgate:admitgate", authorizationv1.ResourceAttributes{
			Verb: "create", Group: "admissionregistration.k8s.io", Resource: "validatingwebhookconfigurations",
		}) {
			return errors.New("the gateway still has its rights")
		}
		return nil
	})
	r.apply(r.scripted("new", no+core("secrets")))
	harness.WantText(t, r.gateway.WaitLog(t, "Backend not applied", "backend", "new").Text("cause"), "forbidden")
	harness.WantText(t, r.gateway.WaitLog(t, "cannot write to the cluster: keeping the last good state").Text("cause"),
		"forbidden")
	harness.WantRefusal(t, r.try("ConfigMap", "a"), "old: refused")
	r.gateway.WaitReady(t)

	// This needs no dry run, so it is the write of the entries that fails.
	r.kubectl("delete", "admissionbackend", "spare")
	r.gateway.WaitMetricAt(t, 0, "admitgate_registration_current")

	bind(subjects)
	r.gateway.WaitMetricAt(t, 1, "admitgate_registration_current")
	r.await("new", "Ready", "InForce")
	harness.WantRefusal(t, r.try("Secret", "a"), "new: refused")
}
