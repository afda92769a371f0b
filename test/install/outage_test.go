package install

import (
	"context"
	"io"
	"net"
	"net/url"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/admitgate/admitgate/internal/harness"
)

// relay passes connections on to target until cut is called, and returns its address.
func relay(t *testing.T, address, target string) (_ string, cut func()) {
	listener, err := net.Listen("tcp", address)
	harness.Check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	pipe := func(to, from net.Conn) {
		context.AfterFunc(ctx, func() { _ = from.Close() })
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			if out, err := net.Dial("tcp", target); err == nil {
				go pipe(in, out)
				go pipe(out, in)
			}
		}
	}()
	return listener.Addr().String(), cancel
}

func TestALostApiserverKeepsTheLastGoodState(t *testing.T) {
	r := stopped(t)
	apiserver, err := url.Parse(r.Config.Host)
	harness.Check(t, err)
	address, cut := relay(t, harness.AnyPort, apiserver.Host)
	path := r.KubeconfigFor(t, r.name, r.name)
	kubeconfig, err := clientcmd.LoadFromFile(path)
	harness.Check(t, err)
	for _, c := range kubeconfig.Clusters {
		c.Server = "https://" + address
	}
	harness.Check(t, clientcmd.WriteToFile(*kubeconfig, path))
	r.start("--listen", r.serviceAddress(), "--kubeconfig", path)
	r.enforce(r.scripted("old", no+core("configmaps")))

	cut()
	harness.WantText(t, r.gateway.WaitLog(t, "cannot watch: keeping the last good state", "resource", "admissionbackends").Text("cause"), address)
	harness.WantRefusal(t, r.create("configmap", "a"), "old: refused")
	r.gateway.WaitReady(t)

	relay(t, address, apiserver.Host)
	r.enforce(r.scripted("new", no+core("secrets")))
	harness.WantRefusal(t, r.create("secret", "generic", "a"), "new: refused")
}

func TestALostRightKeepsTheLastGoodState(t *testing.T) {
	r := running(t)
	r.enforce(r.scripted("old", no+core("configmaps")))
	subjects := r.kubectl("get", "clusterrolebinding", r.name, "--output=jsonpath={.subjects}")
	bind := func(subjects string) {
		r.kubectl("patch", "clusterrolebinding", r.name, "--type=merge", "--field-manager=helm", `--patch={"subjects": `+subjects+`}`)
	}
	bind("[]")
	t.Cleanup(func() { bind(subjects) })
	r.apply(r.scripted("new", no+core("secrets")))
	harness.WantText(t, r.gateway.WaitLog(t, "Backend not applied", "backend", "new").Text("cause"), "forbidden")
	harness.WantText(t, r.gateway.WaitLog(t, "cannot write to the cluster: keeping the last good state").Text("cause"), "forbidden")
	harness.WantRefusal(t, r.create("configmap", "a"), "old: refused")
	r.gateway.WaitReady(t)

	bind(subjects)
	r.await("new", "Ready", "InForce")
	harness.WantRefusal(t, r.create("secret", "generic", "a"), "new: refused")
}
