package capture

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/release"
)

const page = "docs/capture.md"

func TestThePageLeadsFromADenialToAPassingCase(t *testing.T) {
	c := shared.Get(t)
	policy := harness.CodeBlocks(t, page, "yaml")[0]
	c.Kubectl(t, "create", "namespace", "shop").OK(t)
	c.Kubectl(t, "label", "namespace", "shop", "env=prod", "max-replicas=5").OK(t)
	c.Kubectl(t, "-n", "shop", "create", "deployment", "web", "--image=web").OK(t)
	g := serve(t, c, policy+"\n  "+patient)
	awaitRefusal(t, c, "too many replicas", "-n", "shop", "create", "deployment", "probe", "--image=web",
		"--replicas=9", "--dry-run=server")
	// The probe's own capture would be replayed beside that of the page.
	g.Restart(t)
	g.WaitReady(t)

	dir := t.TempDir()
	harness.WriteFile(t, filepath.Join(dir, "replicas.yaml"), policy)
	shell := c.Command("sh")
	shell.Dir = dir
	shell.Env = append(shell.Env, "PATH="+filepath.Dir(harness.Binary(t, "cmd/admitgate"))+":"+
		os.Getenv("KUBEBUILDER_ASSETS")+":"+os.Getenv("PATH"))
	local := harness.StartBundled(t, "cel")
	addresses := strings.NewReplacer("admitgate capture -n admitgate", "admitgate capture "+g.APIAddress,
		"127.0.0.1:9000", local.Address)
	var last string
	for _, block := range harness.CodeBlocks(t, page, "(?:sh|console)") {
		// The gateway and the backend run already.
		if strings.HasPrefix(block, "helm upgrade") || strings.HasSuffix(block, "&") {
			continue
		}
		last = run(t, shell, addresses.Replace(block))
		if strings.HasPrefix(block, "$ admitgate capture") {
			g.Kill()
			shell.Env = append(shell.Env, "KUBECONFIG="+os.DevNull)
		}
	}
	harness.WantText(t, last, "passed         example.outcome")
	before := admitgate(t, "contract", local.Address, "--plaintext", "--params",
		filepath.Join(dir, "replicas.yaml.old"), "--cases", filepath.Join(dir, "at-the-limit.yaml"))
	harness.WantText(t, before.Stdout, "expected allowed, but it was denied")
}

// run wants a script to succeed, and a command after "$ " to print the lines that follow it, where ... is any text.
func run(t *testing.T, shell harness.Command, block string) string {
	t.Helper()
	session, isSession := strings.CutPrefix(block, "$ ")
	if !isSession {
		shell.Args = []string{"-ec", block}
		return shell.Run(t).OK(t)
	}
	script, output, _ := strings.Cut(session, "\n")
	shell.Args = []string{"-ec", "exec 2>&1; " + script}
	result := shell.Run(t)
	for line := range strings.SplitSeq(output, "\n") {
		pattern := "(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*") + "$"
		if !regexp.MustCompile(pattern).MatchString(result.Stdout) {
			t.Fatalf("%s\ndoes not print %q, but:\n%s", script, line, result.Stdout)
		}
	}
	want := 0
	if strings.Contains(output, "denied") && !strings.HasPrefix(script, "admitgate capture") {
		want = 1
	}
	if result.Code != want {
		t.Fatalf("%s\nhas the exit code %d:\n%s", script, result.Code, result.Stdout)
	}
	return result.Stdout
}

func TestTheChartSetsTheFlag(t *testing.T) {
	template := func(flags ...string) harness.Result {
		return shared.Get(t).Helm(t,
			append([]string{"template", "gate", release.Chart(t), "--namespace=gate", "--set=crd.install=false",
				"--set", release.Image}, flags...)...)
	}
	harness.WantText(t, template("--set=gateway.captureBytes=16Mi").OK(t), "- --capture-bytes=16Mi\n")
	harness.WantText(t, template("--set-json=gateway.captureBytes=16777216").OK(t), "- --capture-bytes=16777216\n")
	for _, off := range []string{"gateway.replicas=2", "gateway.captureBytes=0", "gateway.captureBytes=null"} {
		if strings.Contains(template("--set="+off).OK(t), "--capture-bytes") {
			t.Errorf("capture is on with %s", off)
		}
	}
	harness.WantRefusal(t, template("--set=gateway.captureBytes=16"), "captureBytes")
	harness.WantRefusal(t, template("--set=gateway.captureBytes=16Mi,gateway.hostNetwork=true"),
		"every process on the node")
}
