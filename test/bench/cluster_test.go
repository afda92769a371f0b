//go:build linux

package bench

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
	"github.com/admitgate/admitgate/test/internal/release"
)

const auditPolicy = "--audit-policy-file=testdata/audit-policy.yaml"

// shared serves all the groups in TestSetUpsWork. In the benchmark each group has a control plane of its own, so
// that nothing which an earlier group has stored costs it any time.
var shared = release.Shared{Shared: cluster.Shared{Flags: []string{auditPolicy}}}

// install returns a control plane with the chart. The shared one must have the flags too.
func (b *bench) install(flags ...string) *release.Release {
	if b.quick {
		return shared.Get(b)
	}
	return release.Install(b, cluster.Start(b, flags...), "admitgate", release.Chart(b))
}

// pauses returns the environment of a replica. The benchmark keeps the real timings of the control loops.
func (b *bench) pauses() []string {
	if b.quick {
		return []string{harness.ShortPauses}
	}
	return []string{harness.RealPauses}
}

// ensure creates an object, unless it exists.
func ensure(r *release.Release, path, object string) error {
	if err := r.Create(path, object); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// service leads to every webhook. To a URL on loopback, even 127.0.0.2, the
// apiserver would speak HTTP/2, which it never does to a Service.
const service = "webhooks"

// site is one apiserver that serves several set-ups, each in a namespace of its own. So every write is matched
// against the same list of webhooks, and calls those that select its namespace.
type site struct {
	*bench
	*cluster.Cluster
}

func (b *bench) startSite() site {
	c := site{bench: b}
	if b.quick {
		c.Cluster = shared.Get(b).Cluster
	} else {
		c.Cluster = cluster.Start(b)
	}
	c.apply(fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: default}, "+
		"spec: {type: ExternalName, externalName: %s}}", service, host))
	return c
}

func (c site) apply(manifests string) {
	c.Objects.Apply(c, manifests).OK(c)
}

// namespaceOf returns the namespace of the set-up with that name.
func namespaceOf(name string) string {
	return strings.Trim(regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(name), "-"), "-")
}

func namespaceManifest(name string) string {
	return "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}\n"
}

const podCreates = `[{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}]`

// webhooks returns a configuration, Mutating or Validating, that sends a namespace's Pods to a path at each address.
func (c site) webhooks(kind, namespace, path string, addresses ...string) string {
	manifest := fmt.Sprintf("---\napiVersion: admissionregistration.k8s.io/v1\nkind: %sWebhookConfiguration\n"+
		"metadata: {name: %s}\nwebhooks:\n", kind, namespace)
	for i, address := range addresses {
		manifest += fmt.Sprintf(`  - name: hook-%d.%s.example.com
    clientConfig: {service: {namespace: default, name: %s, port: %s, path: %s}, caBundle: %s}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[2]s}}
    rules: %[7]s
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 30
`, i, namespace, service, portOf(address), path, c.caBundle(), podCreates)
	}
	return manifest
}

// creating applies the manifests, and returns a set-up that creates Pods, as dry runs, in the namespace of that name.
func (c site) creating(name string, pods podKind, manifests string) *setUp {
	namespace := namespaceOf(name)
	c.apply(namespaceManifest(namespace) + manifests)
	config, err := rest.TLSConfigFor(c.Config)
	harness.Check(c, err)
	return &setUp{
		name: name, pods: pods, client: c.newClient(config),
		pids: map[string][]int{"apiserver": {c.child("kube-apiserver")}, "etcd": {c.child("etcd")}},
		posts: []post{{
			url:  strings.TrimSuffix(c.Config.Host, "/") + "/api/v1/namespaces/" + namespace + "/pods?dryRun=All",
			body: c.pod(), want: []byte(`"kind":"Pod"`),
		}},
	}
}

// awaitRefusal waits until a request is refused with the message, since a configuration takes effect a moment after
// it is written.
func (b *bench) awaitRefusal(s *setUp, bad post, message string) {
	harness.Eventually(b, func() error {
		var reply bytes.Buffer
		if s.send(bad, &reply) == nil || !strings.Contains(reply.String(), message) {
			return fmt.Errorf("%s: want the refusal %q, got %.1000s", s.name, message, &reply)
		}
		return nil
	})
}

// wantHTTP1 checks what the apiserver speaks to a webhook that offers HTTP/2 as well.
func (c site) wantHTTP1() {
	dir := c.certDir()
	listener, err := net.Listen("tcp", anyPort)
	harness.Check(c, err)
	var spoken atomic.Value
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		spoken.Store(r.Proto)
		w.WriteHeader(http.StatusBadRequest)
	})}
	defer server.Close()
	go func() { _ = server.ServeTLS(listener, filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")) }()

	s := c.creating("protocol", distinct, c.webhooks("Validating", "protocol", "/", listener.Addr().String()))
	c.awaitRefusal(s, s.posts[0], "failed calling webhook")
	if spoken.Load() != "HTTP/1.1" {
		c.Fatalf("the apiserver speaks %v to webhooks, want HTTP/1.1", spoken.Load())
	}
}

// child returns the id of a program that this process runs, since envtest does not tell.
func (b *bench) child(name string) int {
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	harness.Check(b, err)
	for _, path := range stats {
		stat, _ := os.ReadFile(path) // It may have ended since.
		if fields := strings.Fields(string(stat)); len(fields) > 3 && fields[1] == "("+name+")" &&
			fields[3] == strconv.Itoa(os.Getpid()) {
			pid, err := strconv.Atoi(fields[0])
			harness.Check(b, err)
			return pid
		}
	}
	b.Fatalf("this process does not run %s", name)
	return 0
}
