package languages

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
)

const module = "github.com/admitgate/admitgate"

// project is what `admitgate init` writes in one language, and how its author works on it.
type project struct {
	// install gets the SDK from a package that was built here.
	install func(t *testing.T, dir, origin string)
	// The author adds a rule to the source, before the anchor.
	source, anchor, rule string
	test, run            string
}

var projects = map[string]project{
	"go": {
		install: installGo, source: "policy.go", anchor: "\tvar faults ",
		rule: "\tif pod.Spec.HostPID {\n\t\treturn sdk.Forbidden(\"no hostPID\"), nil\n\t}\n",
		test: "go test -vet=off ./... && go build -o backend .", run: "./backend",
	},
	"python": {
		install: installPython, source: "policy.py", anchor: "    faults = {}",
		rule: "    if pod.get(\"spec\", {}).get(\"hostPID\"):\n        return admitgate.deny(\"no hostPID\")\n",
		test: ".venv/bin/python -m unittest", run: ".venv/bin/python policy.py",
	},
	"node": {
		install: installNode, source: "src/policy.ts", anchor: "  const faults:",
		rule: "  if (pod.spec?.hostPID) return invalid({ \"spec.hostPID\": \"no hostPID\" });\n",
		test: "npm test", run: "node dist/main.js",
	},
}

// fromOrigin makes Git take the project's address for a local repository, and reach no other.
func fromOrigin(origin string) []string {
	return []string{
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
}

// installGo has Go make the module's package from a Git URL, in a module cache of its own, which keeps
// this commit out of the real one. The other modules come from the real one, so none is compiled again.
func installGo(t *testing.T, dir, origin string) {
	cache := stableDir(t, "modules")
	env := append(fromOrigin(origin), "GOPRIVATE="+module, "GOMODCACHE="+cache, "GOFLAGS=-modcacherw")
	var downloaded struct{ Dir, Version string }
	output := shell(t.TempDir(), "go mod download -json "+module+"@HEAD", env...).Run(t).OK(t)
	harness.Check(t, json.Unmarshal([]byte(output), &downloaded))
	source := filepath.Join(cache, "source") // The download's path has the commit in it.
	harness.Check(t, os.Rename(downloaded.Dir, source))
	harness.WriteFile(t, dir+"/go.sum", read(t, harness.Path(t, "go.sum")))
	shell(dir, fmt.Sprintf("go mod edit -require %[1]s@%[2]s -replace %[1]s=%[3]s && go mod tidy", module,
		downloaded.Version, source)).Run(t).OK(t)
}

// pipOffline makes pip use the libraries of make's Python, which may have come without access to PyPI.
// To pip, the second variable means that there is no build isolation.
var pipOffline = []string{"PIP_NO_INDEX=1", "PIP_NO_BUILD_ISOLATION=0", "PIP_DISABLE_PIP_VERSION_CHECK=1"}

// makeVenv returns once dir/.venv has those libraries, and not the SDK.
func makeVenv(t *testing.T, dir string) {
	const script = `"$PYTHON" -m venv --without-pip .venv
site='import site; print(site.getsitepackages()[0])'
"$PYTHON" -c "$site" > "$(.venv/bin/python -c "$site")/libraries.pth"
! .venv/bin/python -c 'import admitgate'`
	shell(dir, script, "PYTHON="+pythonPath(t)).Run(t).OK(t)
}

// installPython installs from a Git URL. TestANewProjectPassesTheContractByItsREADME installs the wheel.
func installPython(t *testing.T, dir, origin string) {
	makeVenv(t, dir)
	const install = "pip install 'admitgate @ git+https://" + module + "#subdirectory=services/python'"
	harness.WantText(t, read(t, harness.Path(t, "docs/writing-a-server.md")), install)
	shell(dir, ".venv/bin/python -m "+install+" && test -f .venv/lib/*/site-packages/admitgate/py.typed",
		append(fromOrigin(origin), pipOffline...)...).Run(t).OK(t)
}

// npmQuiet lets npm use the cache that make has filled, and ask for nothing but packages.
var npmQuiet = []string{
	"npm_config_prefer_offline=true", "npm_config_audit=false", "npm_config_fund=false",
	"npm_config_update_notifier=false",
}

func installNode(t *testing.T, dir, _ string) {
	harness.Need(t, "the Node SDK's tarball", harness.Path(t, "bin/admitgate-sdk-0.1.0.tgz"))
	const steps = "cp \"$ADMITGATE\"/bin/admitgate-sdk-0.1.0.tgz .\nnpm install\n"
	harness.WantText(t, read(t, dir+"/README.md"), steps)
	shell(dir, steps, append(npmQuiet, "ADMITGATE="+harness.Path(t, "."))...).Run(t).OK(t)
}

// initCommand returns the command that writes a project into dir.
func initCommand(t *testing.T, language, dir string) harness.Command {
	return harness.Command{Path: harness.Binary(t, "cmd/admitgate"), Args: []string{"init", "--lang", language, dir}}
}

// newProject makes a project, adds a rule to it, and runs its tests.
func newProject(t *testing.T, language, origin string) string {
	p := projects[language]
	dir := filepath.Join(t.TempDir(), language+"-policy")
	initialize := initCommand(t, language, dir)
	want(t, initialize.Run(t), 0, "README.md")
	p.install(t, dir, origin)

	source := read(t, filepath.Join(dir, p.source))
	harness.WantText(t, source, p.anchor)
	harness.WriteFile(t, filepath.Join(dir, p.source), strings.Replace(source, p.anchor, p.rule+p.anchor, 1))
	want(t, initialize.Run(t), 2, "nothing was written")
	shell(dir, p.test, append(npmQuiet, quickLinks)...).Run(t).OK(t)
	return dir
}

// There is no kubelet, so each backend runs here on the arguments that the chart gives it, behind
// its Service's address.
func TestANewcomerGoesFromInitToADenialInEachLanguage(t *testing.T) {
	c := shared.Get(t)
	origin := clone(t, harness.Path(t, "."))
	ca := harness.NewCA(t)
	dns := harness.StartDNS(t)
	gate := gateway(t)
	t.Cleanup(func() {
		c.Kubectl(t, "delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "admitgate").OK(t)
	})
	clientCerts := ca.Issue(t, t.TempDir(), "admitgate.admitgate.svc")
	gate.Route(gate.Start(harness.GatewayOptions{
		Args: []string{"--backend-cert-dir", clientCerts, "--dns-server", dns.Address},
	}))

	inEachLanguage(t, func(t *testing.T, language string) {
		t.Parallel()
		dir := newProject(t, language, origin)
		name := filepath.Base(dir)
		host := name + "." + name + ".svc"
		team := language + "-team"
		// The label keeps the three backends apart. The backend's own namespace has it too.
		for _, namespace := range []string{name, team} {
			c.Objects.Create(t,
				fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {language: %s}}}",
					namespace, language)).OK(t)
		}
		c.Helm(t, "install", name, backendChart(t), "--namespace", name, "--values", dir+"/values.yaml", "--set",
			"backendTLS.mode=files,backend.spec.mode=Enforce,backend.spec.timeout=20s,"+
				"backend.spec.namespaceSelector.matchLabels.language="+language).OK(t)
		t.Cleanup(func() { c.Helm(t, "uninstall", name, "--namespace", name).OK(t) })

		deployment, err := gate.Client.AppsV1().Deployments(name).Get(t.Context(), name, metav1.GetOptions{})
		harness.Check(t, err)
		service, err := gate.Client.CoreV1().Services(name).Get(t.Context(), name, metav1.GetOptions{})
		harness.Check(t, err)
		address := fmt.Sprintf("%s:%d", service.Spec.ClusterIP, service.Spec.Ports[0].Port)
		local := strings.NewReplacer("/etc/admitgate/tls", ca.Issue(t, t.TempDir(), host), "--listen=:9000",
			"--listen="+address)
		args := local.Replace(strings.Join(deployment.Spec.Template.Spec.Containers[0].Args, " "))
		harness.WantText(t, args, address)
		b := &harness.Backend{Process: shell(dir, "exec "+projects[language].run+" "+args).Start(t), Address: address}
		b.WaitLog(t, "listening")
		dns.Set(host, b)

		secure := []string{
			"--tls-ca-file", clientCerts + "/ca.crt", "--tls-cert-file", clientCerts + "/tls.crt", "--tls-key-file",
			clientCerts + "/tls.key", "--tls-server-name", host,
		}
		want(t, contract(t, address, append(secure, "--params", dir+"/backend.yaml", "--cases", dir+"/cases.yaml")...),
			0, " 0 failed")
		c.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=80s", "admissionbackend/"+name).OK(t)

		run := func(namespace, pod, image string, args ...string) harness.Result {
			return c.Kubectl(t, append([]string{"run", pod, "--namespace", namespace, "--image", image}, args...)...)
		}
		const good = "registry.example.com/web:1"
		// The apiserver learns of a new entry a moment after it is written.
		harness.Eventually(t, func() error {
			result := run(team, "probe", "example.org/web:1", "--dry-run=server", "--output=yaml")
			return harness.Lacks(result.Stderr, "spec.containers[0].image", "must come from registry.example.com/")
		})
		harness.WantRefusal(t, run(team, "edited", good, `--overrides={"spec": {"hostPID": true}}`), "no hostPID")
		want(t, run(team, "web", good, "--output=jsonpath={.metadata.labels.team}"), 0, "unassigned")
		harness.WantRefusal(t, c.Kubectl(t, "debug", "web", "--namespace", team, "--image=example.org/shell:1",
			"--profile=general"), "spec.ephemeralContainers[0].image")

		// While it is down it refuses all Pods, but those that would bring it back.
		b.Kill()
		harness.WantRefusal(t, run(team, "late", good), name)
		run(name, "own", good).OK(t)
	})
}
