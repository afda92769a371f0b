package certs

import (
	"encoding/base64"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

const (
	gatewayID = "spiffe://cluster.test/ns/admitgate/sa/admitgate"
	backendID = "spiffe://cluster.test/ns/team/sa/policy"
)

func startTLS(t *testing.T, dir string, args ...string) *harness.Backend {
	t.Helper()
	return harness.StartBackend(t, harness.Command{Path: harness.Binary(t, "cmd/admitgate-backend"),
		Args: append([]string{
			"cel", "--tls-cert-file", filepath.Join(dir, "tls.crt"), "--tls-key-file", filepath.Join(dir, "tls.key"),
		}, args...)})
}

func startMutual(t *testing.T, dir, client string) *harness.Backend {
	t.Helper()
	return startTLS(t, dir, "--tls-client-ca-file", filepath.Join(dir, "ca.crt"), "--tls-client-name", client)
}

// unusedAddress is one where nothing listens. It is not on 127.0.0.1, where another test could be given the port.
func unusedAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.3:0")
	harness.Check(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func TestMutualTLSRefusesAWrongPeerInEachDirection(t *testing.T) {
	t.Parallel()
	ca, stranger := harness.NewCA(t), harness.NewCA(t)
	dir := ca.Issue(t, t.TempDir(), "policy.team.svc", backendID)
	good, picky, plain := startMutual(t, dir, gatewayID).Address, startMutual(t, dir,
		"someone.else").Address, harness.StartBundled(t, "cel").Address
	cases := []struct{ name, address, fields, cause string }{
		{"by-id", good, "tls: {spiffeID: '" + backendID + "'}", ""},
		{"by-name", good, "tls: {serverName: policy.team.svc}", ""},
		{"wrong-id", good, "tls: {spiffeID: '" + gatewayID + "'}", "is not valid for " + gatewayID},
		{"wrong-name", good, "tls: {serverName: other.team.svc}", "is not valid for other.team.svc"},
		{"wrong-host", good, "", "is not valid for 127.0.0.1"},
		{"wrong-ca", good, "tls: {serverName: policy.team.svc, " + caBundle(stranger) + "}", "unknown authority"},
		{
			"wrong-client", picky, "tls: {serverName: policy.team.svc}",
			picky + " refuses the gateway's handshake or its client certificate",
		},
		{"plaintext-to-tls", good, "plaintext: true", good + " speaks TLS, but spec.grpc.plaintext is set"},
		{"tls-to-plaintext", plain, "", plain + " does not speak TLS, but spec.grpc.plaintext is not set"},
		{"nobody", unusedAddress(t), "", "nothing listens at 127.0.0.3:"},
		{"no-cluster", good, "tls: {caBundleFrom: {kind: Secret, name: ca}}", "caBundleFrom needs a cluster"},
	}
	var backends string
	for _, c := range cases {
		backends += bound(c.name, fmt.Sprintf("address: %q, %s", c.address, c.fields))
	}
	g := harness.StartGateway(t, harness.GatewayOptions{
		Backends: backends, Args: []string{"--backend-cert-dir", ca.Issue(t, t.TempDir(), gatewayID)},
	})
	for _, c := range cases[2:] {
		awaitCause(t, g, c.name, c.cause)
	}
	awaitReached(t, g, "by-id by-name")
	if g.Metric(t, expiry, "certificate", "backend-client") == 0 {
		t.Error("the client certificate has no expiry")
	}

	// The right name from the wrong CA, and no certificate at all.
	trusting := bound("b", fmt.Sprintf("address: %q, tls: {serverName: policy.team.svc, %s}", good, caBundle(ca)))
	for _, args := range [][]string{{"--backend-cert-dir", stranger.Issue(t, t.TempDir(), gatewayID)}, nil} {
		g := harness.StartGateway(t, harness.GatewayOptions{Backends: trusting, Args: args})
		awaitCause(t, g, "b", "client certificate")
		awaitReached(t, g, "")
	}
}

func TestBothSidesReloadTheirCertificates(t *testing.T) {
	t.Parallel()
	theirs, ours := harness.NewCA(t).Issue(t, t.TempDir()), harness.NewCA(t).Issue(t, t.TempDir(), gatewayID)
	b := startMutual(t, theirs, gatewayID)
	g := harness.StartGateway(t, harness.GatewayOptions{
		Backends: bound("b", fmt.Sprintf("address: %q", b.Address)), Args: []string{"--backend-cert-dir", ours},
	})
	awaitCause(t, g, "b", "unknown authority")

	// They meet only if each takes both its new certificate and its new CA.
	next := harness.NewCA(t)
	next.Issue(t, ours, gatewayID)
	next.Issue(t, theirs)
	awaitReached(t, g, "b")
}

func TestCABundleFromFollowsARotation(t *testing.T) {
	t.Parallel()
	c, old, next := shared.Get(t), harness.NewCA(t), harness.NewCA(t)
	publish := func(ca *harness.CA) {
		c.Objects.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: List, items: [
{apiVersion: v1, kind: ConfigMap, metadata: {name: ca, namespace: team}, data: {roots: %q}},
{apiVersion: v1, kind: Secret, metadata: {name: ca, namespace: team}, data: {ca.crt: %s}}]}`, ca.PEM,
			base64.StdEncoding.EncodeToString(ca.PEM))).OK(t)
	}
	for _, command := range []string{
		"namespace team", "serviceaccount gateway -n team",
		"role reader -n team --verb=get --resource=configmaps,secrets --resource-name=ca",
		"rolebinding reader -n team --role=reader --serviceaccount=team:gateway",
	} {
		c.Kubectl(t, strings.Fields("create "+command)...).OK(t)
	}
	publish(old)
	dir := old.Issue(t, t.TempDir())
	b := startTLS(t, dir)
	from := func(name, source string) string {
		return bound(name, fmt.Sprintf("address: %q, tls: {caBundleFrom: {%s}}", b.Address, source))
	}
	g := harness.StartGateway(t, harness.GatewayOptions{
		Args: []string{"--kubeconfig", c.KubeconfigFor(t, "team", "gateway"), "--namespace", "team"},
		Backends: from("configmap", "kind: ConfigMap, namespace: team, name: ca, key: roots") + from("secret",
			"kind: Secret, name: ca") +
			from("no-key", "kind: ConfigMap, name: ca") + from("no-right", "kind: Secret, name: other"),
	})
	awaitCause(t, g, "no-key", "caBundleFrom: the ConfigMap team/ca has no key ca.crt")
	awaitCause(t, g, "no-right", `caBundleFrom: secrets "other" is forbidden`)
	awaitReached(t, g, "configmap secret")

	next.Issue(t, dir)
	b.Restart(t)
	awaitCause(t, g, "secret", "unknown authority")
	publish(next)
	awaitReached(t, g, "configmap secret")
}

// nginx stands for a sidecar: the gateway speaks plain HTTP/2 to it, and it speaks mutual TLS to the backend.
func TestThroughASidecarThatStartsLate(t *testing.T) {
	t.Parallel()
	nginx, ca, address := harness.Tool(t, "NGINX_PROGRAM"), harness.NewCA(t), unusedAddress(t)
	b, dir := startMutual(t, ca.Issue(t, t.TempDir()), gatewayID), ca.Issue(t, t.TempDir(), gatewayID)
	closed := strings.Replace(bound("b", fmt.Sprintf("address: %q, plaintext: true", address)), "Ignore", "Fail", 1)
	g := harness.StartGateway(t, harness.GatewayOptions{Backends: closed, Unready: true})
	awaitCause(t, g, "b", "nothing listens")
	if _, err := g.Get("/readyz"); err == nil {
		t.Error("ready without the sidecar")
	}
	_, err := g.Get("/healthz")
	harness.Check(t, err)

	config := harness.WriteFile(t, filepath.Join(dir, "nginx.conf"),
		strings.NewReplacer("DIR", dir, "FROM", address, "UPSTREAM", b.Address).Replace(`
daemon off; user root root; master_process off; pid DIR/pid; events {}
http {
  access_log off; client_max_body_size 0;
  client_body_temp_path DIR/t; proxy_temp_path DIR/t; fastcgi_temp_path DIR/t;
  scgi_temp_path DIR/t; uwsgi_temp_path DIR/t;
  server {
    listen FROM http2;
    location / {
      grpc_pass grpcs://UPSTREAM;
      grpc_ssl_certificate DIR/tls.crt; grpc_ssl_certificate_key DIR/tls.key;
      grpc_ssl_trusted_certificate DIR/ca.crt; grpc_ssl_verify on; grpc_ssl_name localhost;
    }
  }
}`))
	harness.Command{Path: nginx, Args: []string{"-e", "stderr", "-c", config}}.Start(t)
	g.WaitReady(t)
	awaitReached(t, g, "b")

	// The proxy keeps its connection while the backend is gone, and answers for it.
	b.Kill()
	if response := g.Review(t, "/validate", harness.Captured(t, "pod-create")); response.Allowed ||
		response.Result.Code != 503 {
		t.Errorf("without the backend: got %v", response)
	}
	b.Restart(t)
	awaitReached(t, g, "b")
}
