//go:build linux

package bench

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/admitgate/admitgate/internal/harness"
)

const (
	host    = "127.0.0.2"
	anyPort = host + ":0"
)

// freeAddress is for a program that does not tell which port it got.
func (b *bench) freeAddress() string {
	free, err := net.Listen("tcp", anyPort)
	harness.Check(b, err)
	harness.Check(b, free.Close())
	return free.Addr().String()
}

func portOf(address string) string { return strings.TrimPrefix(address, host+":") }

// certDir returns a folder with a certificate for any server of the benchmark.
func (b *bench) certDir() string {
	return b.ca.Issue(b, b.TempDir(), host, service+".default.svc")
}

// label is the key of the label that the mutator of a pair adds.
func label(pair int) string { return fmt.Sprintf("pair-%d", pair) }

func labels(pairs int) []string {
	keys := make([]string, pairs)
	for i := range keys {
		keys[i] = label(i)
	}
	return keys
}

// startPairs runs a program once for each pair of a mutator and a validator.
func (b *bench) startPairs(pairs int, pkg string, args ...string) []*harness.Backend {
	started := make([]*harness.Backend, pairs)
	for i := range started {
		p := harness.Command{
			Path: harness.Binary(b, pkg),
			Args: slices.Concat(args, []string{"--listen", anyPort, "--label", label(i) + "=yes"}),
		}.Start(b)
		started[i] = &harness.Backend{Process: p, Address: p.WaitLog(b, "listening").Text("address")}
	}
	return started
}

func (b *bench) startNative(pairs int, args ...string) []*harness.Backend {
	return b.startPairs(pairs, "test/nativehook", append(args, "--cert-dir", b.certDir())...)
}

// startSmall runs backends that decode small structs, and declare their reads and that answers can be reused.
func (b *bench) startSmall(pairs int, args ...string) []*harness.Backend {
	return b.startBackends(pairs, "test/bench/small", args...)
}

func (b *bench) startTyped(pairs int, args ...string) []*harness.Backend {
	return b.startBackends(pairs, "test/bench/typed", args...)
}

func (b *bench) startBackends(pairs int, pkg string, args ...string) []*harness.Backend {
	return b.startPairs(pairs, pkg, append(args, b.transportFlags()...)...)
}

func (b *bench) transportFlags() []string {
	if *plaintextFlag {
		return []string{"--plaintext"}
	}
	dir := b.certDir()
	return []string{"--tls-cert-file", filepath.Join(dir, "tls.crt"), "--tls-key-file", filepath.Join(dir, "tls.key")}
}

func (b *bench) caBundle() string { return base64.StdEncoding.EncodeToString(b.ca.PEM) }

// patient lets a call outlast the stalls of a busy machine.
const patient = "timeout: 20s"

// manifest binds a typed backend. It fails closed, so any failed call fails the
// benchmark. Only its timeout is not the default, for the sake of a slow machine.
func (b *bench) manifest(name string, to *harness.Backend, fields ...string) string {
	manifest := to.Manifest(name, append(fields, patient)...)
	if *plaintextFlag {
		return manifest
	}
	return strings.Replace(manifest, "plaintext: true", "tls: {caBundle: "+b.caBundle()+"}", 1)
}

// manifests has one Backend for each of the native webhooks that it stands for.
func (b *bench) manifests(pairs []*harness.Backend, roles ...string) (all string) {
	for i, pair := range pairs {
		for _, role := range roles {
			all += b.manifest(backendName(role, i), pair, "roles: ["+role+"]")
		}
	}
	return all
}

// smallManifests is manifests for startSmall, where the params choose the role and so the reads.
func (b *bench) smallManifests(pairs []*harness.Backend, roles ...string) (all string) {
	for i, pair := range pairs {
		for _, role := range roles {
			all += b.manifest(backendName(role, i), pair, "params: {role: "+role+"}")
		}
	}
	return all
}

func streaming(manifests string) string {
	return strings.ReplaceAll(manifests, "grpc: {", "grpc: {streaming: true, ")
}

// wantNoMisses checks that what was measured were views.
func (b *bench) wantNoMisses(g *harness.Gateway) {
	if misses := g.Metric(b, "admitgate_backend_view_misses_total"); misses > 0 {
		b.Errorf("%v calls were made again with the whole object", misses)
	}
}

func backendName(role string, pair int) string {
	return fmt.Sprintf("%s-%d", strings.ToLower(role), pair)
}

// startGateway returns once every Backend is ready.
func (b *bench) startGateway(manifests string) *harness.Gateway {
	return b.startProgram("", manifests)
}

// startProgram is startGateway for any build of admitgate, or with "" for this tree's.
func (b *bench) startProgram(program, manifests string) *harness.Gateway {
	g := harness.StartGateway(b, harness.GatewayOptions{
		Program: program, Backends: manifests, CA: b.ca, Args: []string{"--listen", anyPort, "--cert-dir", b.certDir()},
	})
	g.WaitMetric(b, float64(strings.Count(manifests, "kind: AdmissionBackend")), "admitgate_backend_ready")
	return g
}

// startOPA returns a server that decides the reviews posted to "/". It does not
// log each request, as the others do not, and asks nobody for its latest version.
func (b *bench) startOPA() *harness.Backend {
	address, dir := b.freeAddress(), b.certDir()
	p := harness.Command{Path: *opaFlag, Args: []string{
		"run", "--server", "--skip-version-check", "--log-level", "error", "--addr", address,
		"--tls-cert-file", filepath.Join(dir, "tls.crt"), "--tls-private-key-file", filepath.Join(dir, "tls.key"),
		"testdata/tags.rego",
	}}.Start(b)
	harness.Eventually(b, func() error {
		conn, err := tls.Dial("tcp", address, b.ca.ClientConfig())
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return &harness.Backend{Process: p, Address: address}
}

func pids(backends []*harness.Backend) (all []int) {
	for _, backend := range backends {
		all = append(all, backend.PID())
	}
	return all
}
