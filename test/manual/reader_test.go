package manual

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/admitgate/admitgate/internal/harness"
)

// reader follows the steps of one page. It has its own home, its own kubeconfig, and a folder with a copy of deploy/.
type reader struct {
	t    *testing.T
	site *site
	home string
	// printed is the output of the last script or command.
	printed string
}

// prelude starts every script. It carries the variables and the working directory from one script to the next.
const prelude = `exec 2>&1
set -a -e -o pipefail
source "$HOME/.state"
trap '{ export -p; echo "cd ${PWD@Q}"; } > "$HOME/.state"' EXIT
# A busy machine can need more than kubectl's 30 s.
kubectl() {
	case " $* " in *" wait "* | *" rollout status "*) set -- "$@" --timeout="$PATIENCE" ;; esac
	command kubectl "$@"
}
# The gateway's Service moves to a port that needs no privilege. test/install runs with the costly validation.
helm() {
	case $1 in install | upgrade) set -- "$@" --set service.port=8443 --disable-openapi-validation ;; esac
	command helm "$@"
}
`

func newReader(t *testing.T, site *site) *reader {
	r := &reader{t: t, site: site, home: t.TempDir()}
	kubeconfig, err := os.ReadFile(site.Kubeconfig)
	harness.Check(t, err)
	harness.WriteFile(t, filepath.Join(r.home, ".kube/config"), string(kubeconfig))
	harness.WriteFile(t, filepath.Join(r.home, ".state"), `cd "$HOME/work"`)
	harness.Check(t, os.CopyFS(filepath.Join(r.home, "work/deploy"), os.DirFS(harness.Path(t, "deploy"))))
	raiseDefaultTimeout(t, filepath.Join(r.home, "work/deploy/helm/admitgate/generated/crd.yaml"))
	return r
}

// raiseDefaultTimeout edits a copy of the CRD, since a busy machine can need more than a backend's default of 2 s.
func raiseDefaultTimeout(t *testing.T, crd string) {
	const field = "\n              timeout:\n"
	schema, err := os.ReadFile(crd)
	harness.Check(t, err)
	harness.WantText(t, string(schema), field)
	harness.WriteFile(t, crd, strings.Replace(string(schema), field, field+"                default: 20s\n", 1))
}

func (r *reader) follow(s step) {
	r.t.Helper()
	check := func(err error) {
		r.t.Helper()
		if err != nil {
			r.t.Fatalf("%v: %v", s, err)
		}
	}
	if s.has("test") {
		check(checkOtherTest(harness.Path(r.t, "."), s))
	}
	if s.has("from") {
		check(checkExcerpt(harness.Path(r.t, s.directives["from"]), s.Text))
	}
	if s.has("installed") && squeeze(s.Text) != squeeze(installCommand) {
		check(fmt.Errorf("the pages' installation was made with:\n%s", installCommand))
	}
	if s.has("output") && !matches(s.Text, r.printed) {
		check(fmt.Errorf("the last command printed:\n%s", r.printed))
	}
	if s.has("file") {
		check(r.shell(`mkdir -p "$(dirname "$1")"; cat > "$1"`, s.Text, s.directives["file"]).Err())
	}
	if s.has("apply") {
		check(r.shell("kubectl apply -f -", s.Text).Err())
		check(r.site.awaitInForce(s.Text))
	}
	if s.isTyped() {
		check(r.typeIn(s))
	}
}

// typeIn runs a sh block as one script, or each command of a console block.
func (r *reader) typeIn(s step) (err error) {
	all := []command{{script: s.Text}}
	if s.Language == "console" {
		if all, err = commands(s.Text); err != nil {
			return err
		}
	}
	for i, c := range all {
		code := ""
		if i == len(all)-1 {
			code = s.directives["exit"]
		}
		try := func() error { return r.try(c, code) }
		if s.has("retry") || c.shown != "" && onlyReads.MatchString(c.script) {
			err = retry(try)
		} else {
			err = try()
		}
		if err != nil {
			return err
		}
		if strings.Contains(c.script, "helm ") {
			r.site.runPods(r.t)
		}
	}
	return nil
}

// onlyReads matches a command that shows the cluster's state, which may still be catching up with an earlier command.
var onlyReads = regexp.MustCompile(
	`^(kubectl( -n \S+)? (get|describe|events)|(kubectl )?admitgate (scan|status|why|check|test))\b`)

// try runs a command, and compares its output and its exit code. Without a given code it must succeed, unless the page
// shows how it fails.
func (r *reader) try(c command, code string) error {
	result := r.shell(c.script, "")
	r.printed = result.Stdout
	if c.shown != "" && !matches(c.shown, r.printed) {
		return fmt.Errorf("%s\nprinted:\n%s\nbut the page shows:\n%s", c.script, r.printed, c.shown)
	}
	showsOutput := strings.Trim(c.shown, ". \n") != ""
	if (code != "" || !showsOutput) && strconv.Itoa(result.Code) != cmp.Or(code, "0") {
		return fmt.Errorf("%s\nhas the exit code %d:\n%s", c.script, result.Code, r.printed)
	}
	return nil
}

// retry is harness.Eventually with longer pauses, since each try starts programs.
func retry(try func() error) error {
	deadline := time.Now().Add(*patience)
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 3*time.Second) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

func (r *reader) shell(script, stdin string, args ...string) harness.Result {
	r.t.Helper()
	bash := r.site.Command("bash", append([]string{"-c", prelude + script, "bash"}, args...)...)
	bash.Stdin = stdin
	bash.Env = append(bash.Env, "HOME="+r.home, "KUBECONFIG="+filepath.Join(r.home, ".kube/config"),
		"KUBECACHEDIR="+r.site.kubectlCache, "PATH="+r.site.path, "PATIENCE="+patience.String(),
		"REPO="+harness.Path(r.t, "."), "TESTDATA="+harness.Path(r.t, "test/manual/testdata"),
		"HELM_MAX_HISTORY=0") // The reset between pages goes back to the first revision.
	return bash.Run(r.t)
}

// checkOtherTest verifies "test: FOLDER NAME": the package in the folder must have that test, and name the page.
func checkOtherTest(root string, s step) error {
	folder, name, _ := strings.Cut(s.directives["test"], " ")
	files, err := filepath.Glob(filepath.Join(root, folder, "*_test.go"))
	if err != nil {
		return err
	}
	var source []byte
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		source = append(source, content...)
	}
	for _, wanted := range []string{"func " + name + "(t *testing.T)", strconv.Quote(s.page)} {
		if !strings.Contains(string(source), wanted) {
			return fmt.Errorf("the tests in %s do not have %s", folder, wanted)
		}
	}
	return nil
}

// checkExcerpt verifies "from: FILE": the block must be a part of that file, which other tests run.
func checkExcerpt(file, excerpt string) error {
	content, err := os.ReadFile(file)
	if err == nil && !matches("..."+excerpt+"...", withFutureDates(string(content))) {
		return fmt.Errorf("this is not a part of %s", file)
	}
	return err
}
