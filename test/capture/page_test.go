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

const page = "docs/running-a-server.md"

// pageParts returns the text of the page before its section on capture, and the rest.
func pageParts(t *testing.T) (tryOut, capture string) {
	text, err := os.ReadFile(harness.Path(t, page))
	harness.Check(t, err)
	tryOut, capture, _ = strings.Cut(string(text), "## Capture and replay")
	return tryOut, capture
}

// readerShell returns a shell in dir that has the cluster, admitgate and kubectl.
func readerShell(t *testing.T, dir string) harness.Command {
	shell := shared.Get(t).Command("sh")
	shell.Dir = dir
	shell.Env = append(shell.Env, "PATH="+filepath.Dir(harness.Binary(t, "cmd/admitgate"))+":"+
		os.Getenv("KUBEBUILDER_ASSETS")+":"+os.Getenv("PATH"))
	return shell
}

func TestThePageTriesANewProjectOfflineAndAgainstACluster(t *testing.T) {
	text, _ := pageParts(t)
	dir := filepath.Join(t.TempDir(), "image-policy")
	admitgate(t, "init", "--lang", "python", dir).OK(t)
	harness.WriteFile(t, dir+"/pod.yaml", harness.CodeBlocksOf(text, "yaml")[0])
	harness.WantText(t, text, "python policy.py --listen 127.0.0.1:9000 --plaintext")
	server := harness.StartBackend(t, harness.Command{
		Path: harness.Need(t, "Python", harness.Path(t, ".tools/python-3.12/bin/python")),
		Args: []string{"policy.py", "--plaintext"}, Dir: dir,
		Env: []string{"PYTHONPATH=" + harness.Path(t, "services/python/src"), "PYTHONDONTWRITEBYTECODE=1"},
	})
	backend, err := os.ReadFile(dir + "/backend.yaml")
	harness.Check(t, err)
	harness.WriteFile(t, dir+"/backend.yaml",
		strings.Replace(string(backend), "127.0.0.1:9000", server.Address, 1)+"  "+patient)

	shell := readerShell(t, dir)
	run(t, shell, "kubectl create namespace demo && kubectl create -n demo -f pod.yaml")
	sessions := harness.CodeBlocksOf(text, "console")
	if len(sessions) != 3 {
		t.Fatalf("want check, test and scan, got %q", sessions)
	}
	for _, session := range sessions {
		run(t, shell, session)
	}
}

func TestThePageLeadsFromADenialToAPassingCase(t *testing.T) {
	c := shared.Get(t)
	_, text := pageParts(t)
	policy := harness.CodeBlocksOf(text, "yaml")[0]
	c.Objects.CreateNamespaces(t, "shop")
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
	shell := readerShell(t, dir)
	for _, block := range harness.CodeBlocksOf(text, "(?:sh|console)") {
		// The gateway runs already.
		if strings.HasPrefix(block, "helm upgrade") {
			continue
		}
		run(t, shell, strings.Replace(block, "admitgate capture -n admitgate", "admitgate capture "+g.APIAddress, 1))
		if strings.HasPrefix(block, "$ admitgate capture") {
			g.Kill()
			shell.Env = append(shell.Env, "KUBECONFIG="+os.DevNull)
		}
	}

	local := harness.StartBundled(t, "cel")
	contract := func(params string) harness.Result {
		return admitgate(t, "contract", local.Address, "--plaintext", "--params", filepath.Join(dir, params),
			"--cases", filepath.Join(dir, "at-the-limit.yaml"))
	}
	harness.WantText(t, contract("replicas.yaml").OK(t), "passed         example.outcome")
	before := contract("replicas.yaml.old")
	harness.WantText(t, before.Stdout, "expected allowed, but it was denied")
}

// run wants a script to succeed, and a command after "$ " to print the lines that follow it, where ... is any text.
func run(t *testing.T, shell harness.Command, block string) {
	t.Helper()
	session, isSession := strings.CutPrefix(block, "$ ")
	if !isSession {
		shell.Args = []string{"-ec", block}
		shell.Run(t).OK(t)
		return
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
