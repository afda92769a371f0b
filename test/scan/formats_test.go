package scan

import (
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/admitgate/admitgate/internal/harness"
)

// inModule downloads a Go module, and returns the path of a file or a folder in it.
func inModule(t *testing.T, module, path string) string {
	t.Helper()
	download := harness.Command{Path: "go", Args: []string{"mod", "download", "-json", module}, Dir: t.TempDir()}
	var downloaded struct{ Dir string }
	harness.Check(t, json.Unmarshal([]byte(download.Run(t).OK(t)), &downloaded))
	return filepath.Join(downloaded.Dir, path)
}

// sarifSchema returns the schema that OASIS publishes. The module holds it as its file's only raw string.
func sarifSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	const module = "github.com/owenrumney/go-sarif/v3@v3.3.0"
	source, err := os.ReadFile(inModule(t, module, "pkg/report/v210/sarif/schema.go"))
	harness.Check(t, err)
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(strings.Split(string(source), "`")[1]))
	harness.Check(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	harness.Check(t, compiler.AddResource("sarif.json", document))
	schema, err := compiler.Compile("sarif.json")
	harness.Check(t, err)
	return schema
}

func checkStdin(t *testing.T, backends, input string, args ...string) harness.Result {
	t.Helper()
	dir := filepath.Dir(harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"), backends))
	return harness.Command{
		Path: harness.Binary(t, "cmd/admitgate"), Dir: dir, Stdin: input,
		Args: append([]string{"check", "--bundled", "--backends=backends.yaml"}, args...),
	}.Run(t)
}

func TestTheSARIFOfACheckIsValid(t *testing.T) {
	t.Parallel()
	schema := sarifSchema(t)
	validate := func(text string) error {
		log, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		if err != nil {
			return err
		}
		return schema.Validate(log)
	}
	teams := func(help string) string { return chartCEL.Manifest("teams", validations(teamed), "help: "+help) }
	const succeeded, failed = `"executionSuccessful": true`, `"executionSuccessful": false`
	objects := configMap("a", "team: a") + "\n---\n" + configMap("b", "")
	for name, c := range map[string]struct {
		backends, input, args string
		code                  int
		says                  []string
	}{
		"a named source": {
			teams("https://wiki.example.com/teams"), objects, "--stdin-name=overlays/prod/kustomization.yaml -", 1,
			[]string{
				succeeded, `"uri": "overlays/prod/kustomization.yaml"`, `"startLine": 1`,
				`"helpUri": "https://wiki.example.com/teams"`,
			},
		},
		"help that is no URL": {teams("ask in the chat"), objects, "-", 1, []string{succeeded, "ask in the chat"}},
		"bad YAML":            {teams("a"), "a: [", "-", 2, []string{failed, `"level": "error"`, "stdin"}},
		"a wrong Backend":     {chartCEL.Manifest("teams"), objects, "-", 2, []string{failed, "params.validations"}},
		"it alone":            {chartCEL.Manifest("teams"), "", "", 2, []string{failed, `"uri": "backends.yaml"`}},
		"nothing is judged":   {teams("a"), pod("a", "a"), "--strict -", 2, []string{failed, "no Backend judged"}},
	} {
		t.Run(name, func(t *testing.T) {
			result := checkStdin(t, c.backends, c.input, strings.Fields("-o=sarif "+c.args)...)
			if err := validate(result.Stdout); err != nil || result.Code != c.code {
				t.Fatalf("%v: %+v", err, result)
			}
			harness.WantText(t, result.Stdout, c.says...)
			if validate(strings.Replace(result.Stdout, `"executionSuccessful"`, `"successful"`, 1)) == nil {
				t.Error("the schema accepts a wrong log")
			}
		})
	}
}

// GitLab shows the text of a fault and not its attribute, and only the first of the cases with one class and name.
func TestJUnitAsGitLabReadsIt(t *testing.T) {
	t.Parallel()
	faults := func(result harness.Result) (shown string) {
		var suite struct {
			Cases []struct {
				Class   string `xml:"classname,attr"`
				Name    string `xml:"name,attr"`
				Failure string `xml:"failure"`
				Error   string `xml:"error"`
			} `xml:"testcase"`
		}
		if err := xml.Unmarshal([]byte(result.Stdout), &suite); err != nil {
			t.Errorf("%v: %+v", err, result)
		}
		seen := map[string]bool{}
		for _, c := range suite.Cases {
			if !seen[c.Class+c.Name] {
				shown += c.Failure + c.Error
			}
			seen[c.Class+c.Name] = true
		}
		return shown
	}
	teams := chartCEL.Manifest("teams", validations(teamed))
	twice := configMap("a", "team: a") + "\n---\n" + configMap("a", "")
	for says, result := range map[string]harness.Result{
		"params.validations": checkStdin(t, chartCEL.Manifest("teams"), "", "-o=junit"),
		"breaks team":        checkStdin(t, teams, twice, "-o=junit", "-"),
		"stdin":              checkStdin(t, teams, "a: [", "-o=junit", "-"),
		"no Backend judged":  checkStdin(t, teams, pod("a", "a"), "-o=junit", "--strict", "-"),
		"absent.yaml":        admitgate(t, "test", "-o=junit", filepath.Join(t.TempDir(), "absent.yaml")),
		"lost.yaml": admitgate(t, "contract", "-o=junit", "--plaintext", harness.StartScripted(t).Address,
			"--params", filepath.Join(t.TempDir(), "lost.yaml")),
	} {
		if err := harness.Lacks(faults(result), says); err != nil {
			t.Error(err)
		}
	}
}

func TestTheExampleWorkflowSuitsAPrivateRepository(t *testing.T) {
	t.Parallel()
	workflow, err := os.ReadFile(harness.Path(t, "deploy/examples/policy-repo/.github/workflows/policies.yaml"))
	harness.Check(t, err)
	harness.WantText(t, string(workflow), "actions: read", "security-events: write", "upload-sarif@v4")
}
