package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"net"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	chart "github.com/admitgate/admitgate/test/internal/release"
)

var realTime = flag.Bool("real-time", false, "rotate the backends' CA with the default overlap and the real pauses")

var caFlags = []string{"--backend-ca-secret=ca", "--backend-client-secret=client"}

func issueTo(address, namespace, name string) string {
	return fmt.Sprintf("{address: %q, tls: {issueTo: {namespace: %q, name: %s}}}", address, namespace, name)
}

// startIssued runs the marker on a mounted Secret, as the charts run a backend. It may not listen yet.
func (i *installation) startIssued(dir, address string) *harness.Process {
	return harness.Command{Path: harness.Binary(i.t, marker), Args: []string{
		"--listen", address, "--tls-cert-file", dir + "/tls.crt", "--tls-key-file", dir + "/tls.key",
		"--tls-client-ca-file", dir + "/ca.crt", "--tls-client-name", i.host(),
	}}.Start(i.t)
}

// provide does for a Secret in the team's namespace what the backend chart does.
func (i *installation) provide(name string, data map[string][]byte) {
	i.t.Helper()
	_, err := i.Client.CoreV1().Secrets(i.team()).Create(i.t.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}, metav1.CreateOptions{})
	harness.Check(i.t, err)
	i.grant(i.team(), name,
		fmt.Sprintf(`{apiGroups: [""], resources: [secrets], resourceNames: [%s], verbs: [get, update]}`, name))
}

// callAs makes one call on a new connection, with a certificate and the CAs of a Secret.
func callAs(pair *tls.Certificate, cas []byte, address string) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cas)
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{
		InsecureSkipVerify:   true, // The certificate has no host name.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair, nil },
		VerifyConnection: func(state tls.ConnectionState) error {
			_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: roots})
			return err
		},
	})))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	_, err = healthv1.NewHealthClient(conn).Check(ctx, &healthv1.HealthCheckRequest{})
	return err
}

// A replica is replaced after each step, since only a new connection would meet a wrong certificate.
func TestARotationOfTheBackendsCAFailsNoWrite(t *testing.T) {
	t.Parallel()
	overlap, late, pauses := 20*time.Second, 6*time.Second, harness.ShortPauses
	if *realTime {
		overlap, late, pauses = 5*time.Minute, 90*time.Second, harness.RealPauses
	}
	// The two Pods of a headless Service share a port, which this listener keeps from other tests.
	reserved, err := net.Listen("tcp", "127.0.0.10:0")
	harness.Check(t, err)
	defer reserved.Close()
	_, port, _ := net.SplitHostPort(reserved.Addr().String())
	pods := []*harness.Backend{{Address: "127.0.0.11:" + port}, {Address: "127.0.0.12:" + port}}
	dns := harness.StartDNS(t)
	dns.Set("cel.rotation.test", pods...)
	i := newInstallation(t, "rotation", append(caFlags, "--dns-server", dns.Address, "--shutdown-delay", "5s",
		"--cert-overlap", overlap.String(),
		"--bundled-backend=cel="+issueTo("cel.rotation.test:"+port, "rotation", "cel"))...)
	for n, delay := range []time.Duration{0, late} {
		pods[n].Process = i.startIssued(i.MountSecret(t, i.name, "cel", delay), pods[n].Address)
		pods[n].WaitLog(t, "waiting for the TLS files")
	}
	// await allows for a step of the rotation besides the harness's patience.
	await := func(what string, holds func() bool) {
		t.Helper()
		for end := time.Now().Add(2*overlap + harness.Patience); !holds(); time.Sleep(250 * time.Millisecond) {
			if time.Now().After(end) {
				t.Fatalf("still waiting for %s", what)
			}
		}
	}

	replicas := []*harness.Gateway{i.start(pauses), i.start(pauses)}
	i.route(replicas...)
	i.await(i.apply("mark", "bundled: cel"), "InForce")
	await("the late Pod to listen", func() bool { return len(pods[1].Log.Find("listening")) > 0 })
	client := func() map[string][]byte { return i.secret(i.name, "client") }
	connect := func() error {
		data := client()
		return errors.Join(callAs(pairOf(data), data["ca.crt"], pods[0].Address),
			callAs(pairOf(data), data["ca.crt"], pods[1].Address))
	}
	writer := i.keepWriting()
	connector := harness.Repeat(t, 250*time.Millisecond, connect)

	first := client()
	cas := func() int { return bytes.Count(client()["ca.crt"], []byte("BEGIN")) }
	i.Kubectl(t, "annotate", "secret", "ca", "--namespace", i.name, "admitgate.io/rotate=now").OK(t)
	for n, step := range []func() bool{
		func() bool { return cas() == 2 },
		func() bool { return !bytes.Equal(client()["tls.crt"], first["tls.crt"]) },
		func() bool { return cas() == 1 },
	} {
		await([]string{"trust", "switch", "drop"}[n], step)
		old := replicas[n%2]
		replicas[n%2] = i.start(pauses)
		i.route(replicas...)
		old.Signal(t, syscall.SIGTERM)
		old.Wait(t)
	}
	await("the late Pod to refuse the first client certificate", func() bool {
		return callAs(pairOf(first), client()["ca.crt"], pods[1].Address) != nil
	})
	harness.Check(t, errors.Join(connect(), i.write()))
	writes, connections := writer.Stop(), 2*connector.Stop()
	calls := []int{len(pods[0].Log.Find("called")), len(pods[1].Log.Find("called"))}
	t.Logf("%d writes and %d new connections; the Pods got %v calls", writes, connections, calls)
	if min(calls[0], calls[1]) < int(writes)/5 {
		t.Errorf("the calls are not balanced: %v", calls)
	}
	if replicas[0].Metric(t, expiry, "certificate", "backend-ca") == 0 {
		t.Error("the CA has no expiry")
	}
}

// It is not parallel, because it writes bindings. Every installation in a cluster guards those, and one whose test has
// ended would refuse the write.
func TestIssueTo(t *testing.T) {
	installed, _ := startPlain(t)
	i := newInstallation(t, "issue",
		append(caFlags, fmt.Sprintf("--bundled-backend=cel={address: %q, plaintext: true}", installed.Address))...)
	g := i.start()
	i.route(g)
	// The server of a Secret is behind a relay, since a Backend must name it before it can listen.
	startServer := func(secret string) (relay *harness.Relay, connect func()) {
		relay = harness.StartRelay(t, harness.AnyPort)
		server := i.startIssued(i.MountSecret(t, i.team(), secret, 0), harness.AnyPort)
		return relay, func() { relay.Route(server.WaitLog(t, "listening").Text("address")) }
	}

	// A Backend moves from a plaintext server, which decides until the new one answers.
	plain, toPlain := startPlain(t)
	a := i.apply("a", toPlain)
	i.await(a, "InForce")
	writer := i.keepWriting()
	serverA, connectA := startServer("a")
	i.apply("a", "grpc: "+issueTo(serverA.Address, i.team(), "a"))
	i.await(a, "BackendNotReady", "generation 1 stays in force", "issue-team/a cannot be filled", "is forbidden")
	i.provide("a", nil)
	connectA()
	i.await(a, "InForce")
	writer.Stop()
	plain.Kill()
	harness.Check(t, i.write())

	t.Run("a bundled backend that is not installed", func(t *testing.T) {
		i := i.in(t)
		i.await(i.apply("rego", "bundled: rego"), "NotInstalled", "backends.rego.enabled=true")
		i.await(i.apply("rego-offer", "bundled: rego", "offeredTo: {namespaceSelector: {}}"), "NotInstalled",
			"backends.rego.enabled=true")
	})

	t.Run("a certificate is good for one Secret's server alone", func(t *testing.T) {
		i := i.in(t)
		// b has the address of a, and asks for a certificate in a Secret of its own.
		i.provide("b", nil)
		b := i.apply("b", "grpc: "+issueTo(serverA.Address, i.team(), "b"), "mode: Audit")
		i.await(b, "BackendNotReady", "is not valid for spiffe://admitgate/ns/issue-team/secret/b")
		harness.Eventually(t, func() error {
			return harness.Lacks(string(i.secret(i.team(), "b")["tls.crt"]), "BEGIN")
		})
		client := i.secret(i.name, "client")
		harness.Check(t, callAs(pairOf(client), client["ca.crt"], serverA.Address))
		for who, pair := range map[string]*tls.Certificate{
			"b": pairOf(i.secret(i.team(), "b")), "a": pairOf(i.secret(i.team(), "a")), "nobody": {},
		} {
			if callAs(pair, client["ca.crt"], serverA.Address) == nil {
				t.Errorf("%s can call a", who)
			}
		}
	})

	t.Run("no other Secret is written", func(t *testing.T) {
		i := i.in(t)
		i.provide("password", map[string][]byte{"password": []byte("kept")})
		for name, c := range map[string]struct{ namespace, cause string }{
			"password": {i.team(), "holds data that the gateway did not write"},
			"client":   {i.name, "keeps its own keys"},
			"ca":       {i.name, "keeps its own keys"},
			"cel":      {i.name, `"cel" not found`},
		} {
			before := fmt.Sprint(i.secret(c.namespace, name))
			i.await(i.apply(name, "grpc: "+issueTo(serverA.Address, c.namespace, name), "mode: Audit"),
				"BackendNotReady", c.cause)
			if fmt.Sprint(i.secret(c.namespace, name)) != before {
				t.Errorf("the Secret %s has changed", name)
			}
		}
	})

	t.Run("the servers of offers", func(t *testing.T) {
		i := i.in(t)
		const toAll, allowing = "offeredTo: {namespaceSelector: {}}", "params: {validate: true}"
		i.provide("shared", nil)
		shared, connectShared := startServer("shared")
		i.apply("shared", toAll, "grpc: "+issueTo(shared.Address, i.team(), "shared"), allowing)
		connectShared() // before there is a binding

		i.provide("own", nil)
		own, connectOwn := startServer("own")
		i.apply("own", toAll, "grpc: "+issueTo(own.Address, "{namespace}", "own"), allowing)
		binding := chart.Binding(i.team(), "own")
		i.applyManifest(binding, "backendName: issue-own")
		connectOwn()
		i.await(binding, "InForce")

		i.apply("bundled", toAll, "bundled: cel", allowing)
		binding = chart.Binding(i.team(), "bundled")
		i.applyManifest(binding, "backendName: issue-bundled")
		i.await(binding, "InForce")
	})

	t.Run("check", func(t *testing.T) {
		i := i.in(t)
		manifest := harness.WriteFile(t, filepath.Join(t.TempDir(), "map.yaml"),
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: m, namespace: issue-team, labels: {issue: covered}}}`)
		check := func(address string, args ...string) harness.Result {
			backends := harness.WriteFile(t, filepath.Join(t.TempDir(), "a.yaml"),
				a.Manifest("grpc: "+issueTo(address, i.team(), "a"), "timeout: 20s"))
			return harness.Command{Path: harness.Binary(t, "cmd/admitgate"), Args: append([]string{
				"check", "--backends", backends, "--gateway-namespace", i.name, manifest,
			}, args...)}.Run(t)
		}
		inCluster := []string{"--kubeconfig", i.Kubeconfig, "--backend-client-secret=client"}
		harness.WantText(t, check(serverA.Address, inCluster...).OK(t), "seen")
		harness.WantText(t, check(plain.Address, append(inCluster, "--use=issue-a="+serverA.Address)...).OK(t), "seen")
		harness.WantRefusal(t, check(serverA.Address, inCluster[:2]...), "--backend-client-secret", "not found")
		harness.WantRefusal(t, check(serverA.Address), "issueTo needs a cluster")
		local, _ := startPlain(t)
		harness.WantText(t, check(serverA.Address, "--use=issue-a="+local.Address).OK(t), "seen")
	})

	t.Run("the CA's Secret is deleted, and its replacement waits for a filled Secret", func(t *testing.T) {
		i := i.in(t)
		awaitBlocked := func(want float64) {
			harness.Eventually(t, func() error {
				if got := g.Metric(t, "admitgate_backend_ca_rotation_blocked"); got != want {
					return fmt.Errorf("the gauge is %v", got)
				}
				return nil
			})
		}
		before := i.secret(i.name, "client")
		i.Kubectl(t, "delete", "secret", "ca", "--namespace", i.name).OK(t)
		harness.Eventually(t, func() error {
			return harness.Lacks(string(i.secret(i.name, "ca")["filled"]), "issue-team/a")
		})
		after := i.secret(i.name, "client")
		if bytes.Count(after["ca.crt"], []byte("BEGIN")) != 2 || !bytes.Equal(after["tls.crt"], before["tls.crt"]) {
			t.Error("the gateway must keep its certificate, and trust both CAs")
		}
		harness.Check(t, callAs(pairOf(after), after["ca.crt"], serverA.Address))

		// The Secrets of the Backends password and cel were never filled, and block nothing.
		awaitBlocked(0)
		i.Kubectl(t, "delete", "rolebindings", "--all", "--namespace", i.team()).OK(t)
		awaitBlocked(1)
	})
}
