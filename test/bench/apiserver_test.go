//go:build linux

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// service leads to every webhook. To a URL on loopback, even 127.0.0.2, the
// apiserver would speak HTTP/2, which it never does to a Service.
const service = "webhooks"

// throughAPIServer has one apiserver serve all set-ups, each in a namespace of
// its own. So every write is matched against the same list of webhooks, and
// calls those that select its namespace.
func (b *bench) throughAPIServer() {
	c := cluster.Start(b)
	c.Kubectl(b, "create", "service", "externalname", service, "--external-name", host).OK(b)
	b.wantHTTP1(c)
	hooks, typed := b.startNative(10), b.startTyped(10)
	native := func(pairs int) *setUp {
		var addresses []string
		for _, hook := range hooks[:pairs] {
			addresses = append(addresses, hook.Address)
		}
		s := b.register(c, fmt.Sprintf("native-%d", pairs), addresses, pairs, 1) // The apiserver reports the first refusal.
		s.name, s.pids["backends"] = fmt.Sprintf("Native, %d + %[1]d", pairs), pids(hooks[:pairs])
		return s
	}
	gateway := func(pairs int) *setUp {
		g := b.startGateway(b.manifests(typed[:pairs], "Mutator", "Validator"))
		s := b.register(c, fmt.Sprintf("gateway-%d", pairs), []string{g.Address}, pairs, pairs)
		s.name, s.pids["backends"], s.pids["gateway"] = fmt.Sprintf("Gateway, %d + %[1]d", pairs), pids(typed[:pairs]), []int{g.PID()}
		return s
	}
	native1, gateway1, native10, gateway10 := native(1), gateway(1), native(10), gateway(10)
	none := b.register(c, "none", nil, 0, 0)
	none.name = "No webhook"

	measure := func(clients int, setUps ...*setUp) map[*setUp][]sample {
		got := b.interleave(clients, setUps...)
		for _, s := range setUps {
			b.explain(s.name, clients, got[s])
		}
		return got
	}
	got := measure(busy, none, native1, gateway1, native10, gateway10)
	b.compare("Dry-run Pod creates a second through kube-apiserver, 16 clients, 10 mutators + 10 validators, against 20 native webhooks",
		rate, got[gateway10], got[native10], atLeast(3))
	b.compare("The same with 1 + 1", rate, got[gateway1], got[native1], atLeast(1.2))
	got = measure(1, none, native10, gateway10)
	b.compare("Median latency there, 1 client, 10 + 10, against native", latency, got[gateway10], got[native10], atMost(0.35))
}

// registration makes a namespace whose Pods go to /mutate and /validate at each address.
func (b *bench) registration(namespace string, addresses []string) string {
	manifests := "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + namespace + "}}\n"
	for kind, path := range map[string]string{"Mutating": "mutate", "Validating": "validate"} {
		manifests += fmt.Sprintf("---\napiVersion: admissionregistration.k8s.io/v1\nkind: %sWebhookConfiguration\nmetadata: {name: %s}\nwebhooks:\n", kind, namespace)
		for i, address := range addresses {
			manifests += fmt.Sprintf(`  - name: hook-%d.%s.example.com
    clientConfig: {service: {namespace: default, name: %s, port: %s, path: /%s}, caBundle: %s}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[2]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
`, i, namespace, service, strings.TrimPrefix(address, host+":"), path, b.caBundle())
		}
	}
	return manifests
}

// wantHTTP1 checks what the apiserver speaks to a webhook that offers HTTP/2 as well.
func (b *bench) wantHTTP1(c *cluster.Cluster) {
	dir := b.certDir()
	listener, err := net.Listen("tcp", anyPort)
	harness.Check(b, err)
	var spoken atomic.Value
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		spoken.Store(r.Proto)
		w.WriteHeader(http.StatusBadRequest)
	})}
	defer server.Close()
	go func() { _ = server.ServeTLS(listener, filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")) }()

	c.KubectlWith(b, b.registration("protocol", []string{listener.Addr().String()}), "create").OK(b)
	harness.Eventually(b, func() error {
		if said := c.Kubectl(b, "run", "probe", "--image=probe", "--namespace=protocol", "--dry-run=server").Stderr; spoken.Load() == nil {
			return fmt.Errorf("the webhook was not called: %s", said)
		}
		return nil
	})
	if spoken.Load() != "HTTP/1.1" {
		b.Fatalf("the apiserver speaks %s to webhooks, want HTTP/1.1", spoken.Load())
	}
	c.Kubectl(b, "delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "protocol").OK(b)
}

// register returns a set-up whose Pods have been seen to gain the label of each pair, and to be refused.
func (b *bench) register(c *cluster.Cluster, namespace string, addresses []string, pairs, refusals int) *setUp {
	c.KubectlWith(b, b.registration(namespace, addresses), "create").OK(b)
	config, err := rest.TLSConfigFor(c.Config)
	harness.Check(b, err)
	pod, err := json.Marshal(b.pod())
	harness.Check(b, err)
	create := post{url: strings.TrimSuffix(c.Config.Host, "/") + "/api/v1/namespaces/" + namespace + "/pods?dryRun=All", body: pod, want: []byte(`"kind":"Pod"`)}
	if pairs > 0 {
		create.want = fmt.Appendf(nil, `%q:"yes"`, label(pairs-1))
	}
	s := &setUp{name: namespace, client: b.newClient(config), posts: []post{create},
		pids: map[string][]int{"apiserver": {b.child("kube-apiserver")}, "etcd": {b.child("etcd")}}}

	// The two configurations take effect a moment after they are written, each in its own time.
	var reply bytes.Buffer
	harness.Eventually(b, func() error { return s.send(create, &reply) })
	b.wantLabels(s, reply.Bytes(), labels(pairs))
	if refusals > 0 {
		harness.Eventually(b, func() error {
			if s.send(create.withImage(badImages[0]), &reply) == nil {
				return fmt.Errorf("%s admits a bad image", namespace)
			}
			return nil
		})
		b.wantRefusals(s, create, "denied the request", refusals)
	}
	return s
}

// child returns the id of a program that this process runs, since envtest does not tell.
func (b *bench) child(name string) int {
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	harness.Check(b, err)
	for _, path := range stats {
		stat, _ := os.ReadFile(path) // It may have ended since.
		if fields := strings.Fields(string(stat)); len(fields) > 3 && fields[1] == "("+name+")" && fields[3] == strconv.Itoa(os.Getpid()) {
			pid, err := strconv.Atoi(fields[0])
			harness.Check(b, err)
			return pid
		}
	}
	b.Fatalf("this process does not run %s", name)
	return 0
}
