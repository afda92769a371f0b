package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

// refusingPods is a Backend on a bundled backend that takes cel's params.
func refusingPods(bundled string) string {
	return fmt.Sprintf(`---
{apiVersion: admitgate.io/v1, kind: AdmissionBackend, metadata: {name: no-pods},
 spec: {bundled: %s, %s, reuseAnswers: 0s,
  params: {validations: [{name: never, expression: "false", message: no Pods here,
  matchRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}]}}}
`, bundled, patient)
}

func awaitDenial(t *testing.T, g *harness.Gateway) {
	t.Helper()
	harness.Eventually(t, func() error {
		response := g.Review(t, "/validate", harness.Captured(t, "pod-create"))
		return harness.Lacks(fmt.Sprint(response.Result), "no Pods here")
	})
}

// admitgateAlone returns a copy of the program in a folder of its own, with no admitgate-rego beside it.
func admitgateAlone(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "admitgate")
	harness.Command{Path: "cp", Args: []string{harness.Binary(t, "cmd/admitgate"), path}}.Run(t).OK(t)
	return path
}

// writeRego puts a script with that name into a folder. Another process writes it: a script that this one had open
// while a parallel test forks could not be run.
func writeRego(t *testing.T, dir, body string) {
	t.Helper()
	harness.Command{
		Path: "sh", Args: []string{"-c", "cat > admitgate-rego && chmod +x admitgate-rego"}, Dir: dir,
		Stdin: "#!/bin/sh\n" + body + "\n",
	}.Run(t).OK(t)
}

// writeRegoStandIn makes cel stand for admitgate-rego. It returns the function that gives its latest process id.
func writeRegoStandIn(t *testing.T, dir string) (pid func() int) {
	t.Helper()
	file := filepath.Join(dir, "pid")
	backend := harness.Binary(t, "cmd/admitgate-backend")
	writeRego(t, dir, fmt.Sprintf(`echo $$ > '%s'; exec '%s' cel "$@"`, file, backend))
	return func() int {
		text, err := os.ReadFile(file)
		harness.Check(t, err)
		id, err := strconv.Atoi(strings.TrimSpace(string(text)))
		harness.Check(t, err)
		return id
	}
}

func TestServeFromFilesRunsWhatIsNotInstalled(t *testing.T) {
	t.Parallel()
	g := harness.StartGateway(t, harness.GatewayOptions{Backends: refusingPods("cel")})
	awaitDenial(t, g)

	// The flag says where pod-security is, and the gateway's own would refuse these params.
	installed := fmt.Sprintf("--bundled-backend=pod-security={address: %q, plaintext: true, streaming: true}",
		harness.StartBundled(t, "cel").Address)
	awaitDenial(t, harness.StartGateway(t, harness.GatewayOptions{
		Backends: refusingPods("pod-security"), Args: []string{installed},
	}))
}

func TestRegoIsAProgramBesideAdmitgateOrInPath(t *testing.T) {
	t.Parallel()
	program, inPath := admitgateAlone(t), t.TempDir()
	backends := harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"), refusingPods("rego"))
	check := func() harness.Result {
		return harness.Command{Path: program, Env: []string{"PATH=" + inPath}, Args: []string{
			"check", "--backends", backends, harness.Path(t, "testdata/reviews/pod-create.json"),
		}}.Run(t)
	}
	wantExit(t, check(), 2, "admitgate-rego is neither beside admitgate nor in PATH")

	writeRego(t, inPath, "echo out of order >&2; exit 3")
	wantExit(t, check(), 2, "admitgate-rego does not start: exit status 3: out of order")

	pid := writeRegoStandIn(t, filepath.Dir(program))
	wantExit(t, check(), 1, "no Pods here")
	if err := syscall.Kill(pid(), 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("admitgate-rego has outlived check: %v", err)
	}

	g := harness.StartGateway(t, harness.GatewayOptions{Program: program, Backends: refusingPods("rego")})
	awaitDenial(t, g)
	first := pid()
	harness.Check(t, syscall.Kill(first, syscall.SIGKILL))
	awaitDenial(t, g)
	if pid() == first {
		t.Error("a process that was killed has answered")
	}
}
