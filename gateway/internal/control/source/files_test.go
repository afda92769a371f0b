package source_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/internal/harness"
)

const grpc = "grpc: {address: 'a:1'}, "

func manifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: admitgate.io/v1\nkind: AdmissionBackend\nmetadata: {name: %s}\nspec: {%s}\n---\n",
		name, spec)
}

func TestAWrongConfigNamesFileBackendAndField(t *testing.T) {
	rule := func(fields string) string {
		return grpc + "rules: [{apiGroups: [''], apiVersions: [v1], " + fields + "}]"
	}
	for spec, want := range map[string]string{
		"":                              "spec.grpc: Required",
		"grpc: {address: 'http://a:1'}": "spec.grpc.address",
		"grpc: {address: a}":            "spec.grpc.address",
		grpc + "failurepolicy: Ignore":  `unknown field "spec.failurepolicy"`,
		grpc + "failurePolicy: ignore":  `spec.failurePolicy: Unsupported value: "ignore"`,
		grpc + "timeout: 2": `spec.timeout: Invalid value: "2": ` +
			`must be a duration with a unit`,
		grpc + "timeout: 0s":                             "spec.timeout",
		grpc + "reuseAnswers: 11m":                       "at most 10m",
		grpc + "reuseAnswers: -1s":                       "spec.reuseAnswers",
		grpc + "reuseAnswers: soon":                      "spec.reuseAnswers",
		grpc + "timeout: 1m":                             "at most 30s",
		grpc + "includeExempt: true":                     "spec.includeExempt: Forbidden",
		grpc + "matchConditions: [{name: a}]":            "spec.matchConditions[0].expression: Required",
		grpc + "matchConditions: [{name: a}, {name: a}]": "spec.matchConditions[1].name: Duplicate",
		grpc + "order: first":                            "spec.order: must be a whole number, got string",
		grpc + "roles: Validator":                        "spec.roles: must be a list, got string",
		grpc + "dedicated: always":                       "spec.dedicated: must be true or false, got string",
		grpc + "mutation: []":                            "spec.mutation: must be an object, got array",
		grpc + "objectSelector: {matchLabels: {mt: on}}": "spec.objectSelector.matchLabels: " +
			"must be a string (put it in quotes), got bool",
		strings.Replace(rule("resources: [pods], operations: [CREATE]"), "''", "core",
			1): `the core group is "", not "core"`,
		grpc + "mode: Off":                             "spec.mode",
		grpc + "roles: [Checker]":                      "spec.roles[0]",
		grpc + "include: [Everything]":                 "spec.include[0]",
		grpc + "objectSelector: {a: b}":                `unknown field "spec.objectSelector.a"`,
		rule("resources: [pods]"):                      "spec.rules[0].operations",
		rule("resources: [Pod], operations: [CREATE]"): "spec.rules[0].resources",
		grpc + "namespaceSelector: " + noValues:        "spec.namespaceSelector.matchExpressions[0].values",
	} {
		path := harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"),
			manifest("good", grpc)+manifest("bad", spec))
		err := (&source.Files{Path: path}).Load()
		if text := fmt.Sprint(err); !strings.HasPrefix(text, path+`, document 2: Backend "bad": `) ||
			!strings.Contains(text, want) {
			t.Errorf("%s: got %v, want %s", spec, err, want)
		}
	}
}

func TestAFolder(t *testing.T) {
	dir := t.TempDir()
	files := &source.Files{Path: dir}
	for name, content := range map[string]string{
		"a.yaml": manifest("a", grpc), "b.YML": manifest("b", grpc), ".a.yaml": "[", "README.md": "[",
	} {
		harness.WriteFile(t, filepath.Join(dir, name), content)
	}
	if err := files.Load(); err != nil || len(files.Desired().Backends) != 2 {
		t.Fatalf("got %+v", files.Desired())
	}
	for content, want := range map[string]string{
		manifest("a", grpc): `Backend "a": metadata.name: duplicate of the Backend in ` + filepath.Join(dir,
			"a.yaml"),
		manifest("a/b", grpc): "metadata.name: Invalid",
		"kind: Pod":           "expected apiVersion admitgate.io/v1",
		"":                    "holds no object",
	} {
		harness.WriteFile(t, filepath.Join(dir, "c.yaml"), content)
		if err := files.Load(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAFileThatIsBeingWrittenIsSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := &source.Files{Path: harness.WriteFile(t, filepath.Join(t.TempDir(), "a.yaml"), manifest("a", grpc))}
		harness.Check(t, files.Load())
		counts := make(chan int, 10)
		files.Changed = func() { counts <- len(files.Desired().Backends) }
		go files.Run(t.Context())

		time.Sleep(time.Second + 100*time.Millisecond)
		content := ""
		for _, name := range []string{"x", "w", "z"} {
			content += manifest(name, grpc)
			harness.Check(t, os.WriteFile(files.Path, []byte(content), 0o600))
			time.Sleep(250 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		if len(counts) != 1 || <-counts != 3 {
			t.Error("want one change, with three Backends")
		}
	})
}

func TestAWrongOfferOrShadowNamesItsField(t *testing.T) {
	const (
		pods    = "rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}], "
		offered = "offeredTo: {namespaceSelector: {}}, "
		own     = offered + pods + "grpc: {address: 'a.{namespace}.svc:1', "
	)
	for spec, want := range map[string]string{
		own + "}": "",
		own + "tls: {spiffeID: 'spiffe://a/ns/{namespace}/sa/b'}}": "",
		own + "plaintext: true}":                                   "needs TLS",
		own + "tls: {serverName: a.shop.svc}}":                     "that holds {namespace} too",
		own + "tls: {spiffeID: 'spiffe://a/b'}}":                   "that holds {namespace} too",
		own + "streaming: true}":                                   "spec.grpc.streaming: Forbidden",
		"grpc: {address: 'a.{namespace}.svc:1'}":                   "only for an offer",
		offered + pods + "grpc: {address: 'unix:///{namespace}', tls: {serverName: '{namespace}'}}": "not for a socket",
		offered + grpc: "spec.rules: Required",
		offered + grpc + strings.Replace(pods, "CREATE", "DELETE", 1):                 "spec.rules: Required",
		offered + grpc + strings.Replace(pods, "[pods]", "[pods], scope: Cluster", 1): "spec.rules: Required",
		offered + grpc + pods +
			"roles: [Mutator]": "only a validator can be offered",
		offered + grpc + pods + "includeExempt: true, mode: Warn":          "spec.includeExempt: Forbidden",
		offered + grpc + pods + "shadowOf: b":                              "spec.shadowOf: Forbidden",
		offered + pods + "roles: [Validator], webhook: {url: 'https://a'}": "spec.webhook: Forbidden",
		grpc + pods + "offeredTo: {}":                                      "{} for all namespaces",
		grpc + "shadowOf: a":                                               "must name another Backend",
	} {
		err := (&source.Files{
			Path: harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"), manifest("a", spec)),
		}).Load()
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", spec, err, want)
		}
	}
}
