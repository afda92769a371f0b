// Package sidecar puts haproxy where a mesh's proxy would be: it takes the gateway's
// HTTP/2, ends its mutual TLS, and calls the backend. Then it does what sidecars do.
package sidecar

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/admitgate/admitgate/internal/harness"
)

// The map "fault" says what the proxy does to a call.
const configuration = `global
  stats socket %[1]s/admin.sock level admin
defaults
  mode http
  timeout connect 5s
  timeout client 1m
  timeout server 1m
  retries 0
frontend mesh
  bind %[2]s ssl crt %[1]s/both.pem ca-file %[1]s/ca.crt verify required alpn h2
  http-request set-var(txn.fault) str(fault),map(%[1]s/fault.map)
  http-request return status 503 if { var(txn.fault) -m str 503 }
  http-request return status 404 if { var(txn.fault) -m str 404 }
  http-request reject if { var(txn.fault) -m str reset }
  default_backend app
backend app
  server app %[3]s proto h2
`

// mesh is a gateway whose Backends, "closed" and "open", lie behind a proxy that has not started.
type mesh struct {
	*testing.T
	dir     string
	backend *harness.Backend
	gateway *harness.Gateway
	review  []byte
}

func newMesh(t *testing.T, streaming bool, params string) *mesh {
	harness.Tool(t, "HAPROXY")
	t.Parallel()
	dir, err := os.MkdirTemp("", "sidecar") // short enough for a socket's path
	harness.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	m := &mesh{T: t, dir: dir, backend: harness.StartScripted(t), review: harness.Captured(t, "pod-create")}
	// The proxy comes and goes, so another test could take a port on 127.0.0.1. It listens on an address that no
	// other package uses, and this listener keeps the port from the other tests here.
	const proxyHost = "127.0.0.21"
	reserved, err := net.Listen("tcp", "127.0.0.20:0")
	harness.Check(t, err)
	t.Cleanup(func() { _ = reserved.Close() })
	_, port, _ := net.SplitHostPort(reserved.Addr().String())
	proxy := &harness.Backend{Address: net.JoinHostPort(proxyHost, port)}
	harness.NewCA(t).Issue(t, dir, proxyHost)
	both := harness.Command{Path: "cat", Args: []string{"tls.crt", "tls.key"}, Dir: dir}.Run(t).OK(t)
	harness.WriteFile(t, filepath.Join(dir, "both.pem"), both)
	harness.WriteFile(t, filepath.Join(dir, "fault.map"), "fault none\n")
	harness.WriteFile(t, filepath.Join(dir, "haproxy.cfg"),
		fmt.Sprintf(configuration, dir, proxy.Address, m.backend.Address))

	fields := []string{
		"dedicated: true", "timeout: 20s", "roles: [Validator]",
		`rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`, "params: " + params,
	}
	manifests := proxy.Manifest("closed", fields...) + proxy.Manifest("open",
		append(fields, "failurePolicy: Ignore")...)
	m.gateway = harness.StartGateway(t, harness.GatewayOptions{
		Streaming: streaming, Backends: strings.ReplaceAll(manifests, ", plaintext: true", ""),
		Args: []string{"--backend-cert-dir", dir},
	})
	return m
}

func (m *mesh) startProxy() *harness.Process {
	return harness.Command{
		Path: os.Getenv("HAPROXY"), Args: []string{"-db", "-f", filepath.Join(m.dir, "haproxy.cfg")},
	}.Start(m)
}

func (m *mesh) setFault(fault string) {
	conn, err := net.Dial("unix", filepath.Join(m.dir, "admin.sock"))
	harness.Check(m, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "set map %s/fault.map fault %s\n", m.dir, fault)
	harness.Check(m, err)
	_, _ = io.Copy(io.Discard, conn)
}

// answer returns "allowed", or the refusal's message. Any goroutine may call it.
func (m *mesh) answer(backend string) string {
	response, err := m.gateway.TryReview("/validate/"+backend+"?timeout=30s", m.review)
	switch {
	case err != nil:
		return err.Error()
	case response.Allowed:
		return "allowed"
	}
	return response.Result.Message
}

func (m *mesh) awaitHealthy() {
	m.Helper()
	m.gateway.WaitMetricAt(m, 2, "admitgate_backend_ready")
	harness.Eventually(m, func() error {
		return harness.Lacks(m.answer("closed")+m.answer("open"), "closed: refused", "open: refused")
	})
}

// wantFailure checks that each Backend follows its policy at once, and that both come to say why.
func (m *mesh) wantFailure(cause string) {
	m.Helper()
	harness.WantText(m, m.answer("closed"), "closed: failed closed")
	harness.WantText(m, m.answer("open"), "allowed")
	m.gateway.WaitMetricAt(m, 0, "admitgate_backend_ready")
	harness.Eventually(m, func() error { return harness.Lacks(m.gateway.Status(m), cause) })
}

const denying = "{deny: {message: refused}}"

func TestASidecarThatStartsLateAndStopsEarly(t *testing.T) {
	harness.BothWays(t, func(t *testing.T, streaming bool) {
		m := newMesh(t, streaming, denying)
		m.wantFailure("nothing listens")
		proxy := m.startProxy()
		m.awaitHealthy()
		proxy.Kill()
		m.wantFailure("nothing listens")
		m.startProxy()
		m.awaitHealthy()
	})
}

func TestASidecarThatAnswersOrResetsByItself(t *testing.T) {
	harness.BothWays(t, func(t *testing.T, streaming bool) {
		for fault, cause := range map[string]string{"503": "503", "404": "404", "reset": "cannot get its description"} {
			t.Run(fault, func(t *testing.T) {
				m := newMesh(t, streaming, denying)
				m.startProxy()
				m.awaitHealthy()
				m.setFault(fault)
				if streaming { // The proxy lets the streams that are open run their course.
					harness.Eventually(t, func() error {
						return harness.Lacks(m.answer("closed")+m.answer("closed"), "failed closed: ")
					})
				}
				m.wantFailure(cause)
				m.setFault("none")
				m.awaitHealthy()
			})
		}
	})
}

func TestASidecarThatDrainsLosesNoCall(t *testing.T) {
	harness.BothWays(t, func(t *testing.T, streaming bool) {
		m := newMesh(t, streaming, "{deny: {message: refused}, delay: 20ms}")
		proxy := m.startProxy()
		m.awaitHealthy()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var clients errgroup.Group
		for range 8 {
			clients.Go(func() error {
				for ctx.Err() == nil {
					if err := harness.Lacks(m.answer("open"), "open: refused"); err != nil {
						return err
					}
				}
				return nil
			})
		}
		const calls = "admitgate_backend_calls_total"
		for range 3 {
			// As in a hot restart: the next proxy shares the port, and the last finishes its calls.
			harness.Check(t, os.Remove(filepath.Join(m.dir, "admin.sock")))
			next := m.startProxy()
			harness.Eventually(t, func() error {
				_, err := os.Stat(filepath.Join(m.dir, "admin.sock"))
				return err
			})
			m.setFault("none") // it answers once it listens
			proxy.Signal(t, syscall.SIGUSR1)
			proxy.Wait(t)
			proxy = next
			m.gateway.WaitMetric(t, m.gateway.Metric(t, calls)+50, calls)
		}
		stop()
		harness.Check(t, clients.Wait())
	})
}

func TestABackendBesideTheGatewayIsReachedByItsSocket(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "sidecar")
	harness.Check(t, err)
	defer os.RemoveAll(dir)
	address := "unix://" + filepath.Join(dir, "cel.sock")
	program := harness.Binary(t, "cmd/admitgate-backend")
	probe := func() error { return harness.Command{Path: program, Args: []string{"probe", address}}.Run(t).Err() }
	cel := harness.Command{Path: program, Args: []string{"cel", "--plaintext", "--listen", address}}.Start(t)
	g := harness.StartGateway(t, harness.GatewayOptions{
		Backends: (&harness.Backend{Address: address}).Manifest("beside", "timeout: 20s", `params: {validations: [
  {name: never, expression: "false", matchRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods],
   operations: [CREATE]}]}]}`)})
	denies := func() error {
		return harness.Lacks(g.Review(t, "/validate", harness.Captured(t, "pod-create")).Result.String(),
			"failed the validation")
	}
	harness.Check(t, denies())
	harness.Check(t, probe())

	cel.Kill() // which leaves the socket behind
	harness.Eventually(t, func() error { return harness.Lacks(g.Status(t), "nothing listens at "+address) })
	if probe() == nil {
		t.Error("the probe passes while the backend is dead")
	}
	cel.Restart(t)
	harness.Eventually(t, denies)
}
