package languages

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

// The commit goes into a repository of its own, so the source needs none, and
// its uncommitted edits count. A Git hook's variables must not lead elsewhere.
const cloneScript = `
unset $(git rev-parse --local-env-vars)
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
git init --quiet --bare "$ORIGIN"
git --git-dir="$ORIGIN" --work-tree=. add --all
git --git-dir="$ORIGIN" --work-tree=. -c user.name=test -c user.email=test@example.com commit --quiet --message=source
git clone --quiet "file://$ORIGIN" "$CLONE"
`

// clone returns a clone of a folder, outside the checkout. It holds nothing
// that Git ignores, and so nothing that was built or installed.
func clone(t *testing.T, source string) string {
	t.Helper()
	return cloneInto(t, source, t.TempDir())
}

// cloneInto is clone with an empty folder of the caller's, which it returns.
func cloneInto(t *testing.T, source, dir string) string {
	t.Helper()
	git, _ := exec.LookPath("git") // Need reports a missing one.
	harness.Need(t, "git", git)
	shell(source, cloneScript, "ORIGIN="+t.TempDir(), "CLONE="+dir).Run(t).OK(t)
	return dir
}

// stableDir is t.TempDir with the same path in each run. Go's build cache is keyed by the path of the source, so Go
// would compile the whole project again in a folder with a random name.
func stableDir(t *testing.T, name string) string {
	t.Helper()
	dir := harness.Path(t, "bin/.tests/"+name)
	harness.Check(t, errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)))
	t.Cleanup(func() { harness.Check(t, os.RemoveAll(dir)) })
	return dir
}

// quickLinks leaves out the symbols and the debugger's tables, which are about half of the linker's work.
const quickLinks = "GOFLAGS=-ldflags=-s"

func shell(dir, script string, env ...string) harness.Command {
	return harness.Command{Path: "sh", Args: []string{"-ec", script}, Dir: dir, Env: env}
}

func TestANewProjectPassesTheContractByItsREADME(t *testing.T) {
	t.Parallel()
	inPythonAndNode(t, func(t *testing.T, language string) {
		dir := filepath.Join(t.TempDir(), "my-backend")
		initCommand(t, language, dir).Run(t).OK(t)
		path := "PATH=" + dir + "/.venv/bin:" + filepath.Dir(harness.Binary(t, "cmd/admitgate")) + ":" +
			os.Getenv("PATH")
		env := slices.Concat([]string{path, "ADMITGATE=" + harness.Path(t, ".")}, npmQuiet, pipOffline)
		if language == "python" {
			makeVenv(t, dir)
			harness.Need(t, "the Python SDK's wheel", harness.Path(t, "bin/admitgate-0.1.0-py3-none-any.whl"))
		} else {
			harness.Need(t, "the Node SDK's tarball", harness.Path(t, "bin/admitgate-sdk-0.1.0.tgz"))
		}

		blocks := harness.CodeBlocksOf(read(t, dir+"/README.md"), "sh")
		if len(blocks) != 3 {
			t.Fatalf("want a block of commands for each of two terminals, and one to deploy, got %q", blocks)
		}
		// The virtual environment exists already, and takes pip from make's Python.
		offline := strings.NewReplacer("python3 -m venv .venv && . .venv/bin/activate\n", "",
			"pip install", "python -m pip install")
		steps := strings.Split(offline.Replace(blocks[0]), "\n")
		for _, step := range steps[:len(steps)-1] {
			shell(dir, step, env...).Run(t).OK(t)
		}

		// Only the port differs from the README, and the patience with a busy machine.
		const documented = "127.0.0.1:9000"
		serve := steps[len(steps)-1]
		check, test, _ := strings.Cut(blocks[1], "\n")
		harness.WantText(t, serve, documented)
		harness.WantText(t, check, documented)
		harness.WantText(t, read(t, harness.Path(t, "docs/deploying-a-server.md")), check)
		server := shell(dir, "exec "+strings.Replace(serve, documented, harness.AnyPort, 1), env...).Start(t)
		address := server.WaitLog(t, "listening").Text("address")
		check = strings.Replace(check, documented, address+" --timeout=60s", 1)
		want(t, shell(dir, check, env...).Run(t), 0, " 0 failed")
		backend := strings.Replace(read(t, dir+"/backend.yaml"), documented, address, 1) + "  timeout: 30s\n"
		harness.WriteFile(t, dir+"/backend.yaml", backend)
		want(t, shell(dir, test, env...).Run(t), 0, "Passed 3 of 3 cases.")
	})
}

func TestTheProgramsInstallFromAGitURLAndRun(t *testing.T) {
	t.Parallel()
	dir, gobin := cloneInto(t, harness.Path(t, "."), stableDir(t, "clone")), t.TempDir()
	// These fill the build cache, so that only this module's packages are left to compile.
	harness.Binary(t, "cmd/admitgate")
	harness.Binary(t, "cmd/admitgate-backend")
	for page, command := range map[string]string{
		"README.md": "make build", "docs/writing-a-server.md": "go install ./cmd/admitgate",
	} {
		harness.WantText(t, read(t, filepath.Join(dir, page)), "`"+command+"`")
		shell(dir, command, "GOBIN="+gobin, quickLinks).Run(t).OK(t)
	}
	b := harness.StartBackend(t, harness.Command{
		Path: dir + "/bin/admitgate-backend", Args: []string{"replica-limit", "--plaintext"},
	})
	check := harness.Command{
		Path: gobin + "/admitgate", Args: []string{"contract", b.Address, "--plaintext", "--timeout=60s"},
	}
	want(t, check.Run(t), 0, " 0 failed")
}
