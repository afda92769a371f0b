package e2e

import (
	"path/filepath"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestCheckExitCodes(t *testing.T) {
	t.Parallel()
	b, gone := harness.StartScripted(t), harness.StartScripted(t)
	injector := harness.StartBundled(t, "env-injector").Manifest("inject-env", patient, injectEnv)
	gone.Kill()
	const deployment = "testdata/deployment.yaml"
	for name, c := range map[string]struct {
		backends, file, stdin string
		code                  int
		says                  string
	}{
		"allowed":         {backends: injector, file: deployment, says: "MT_ENABLED"},
		"denied":          {backends: denying(b, "not today"), file: deployment, code: 1, says: "judge: denied: not today"},
		"captured review": {backends: denying(b, "not today"), file: harness.Path(t, "testdata/reviews/pod-delete.json"), code: 1, says: "judge: denied: not today"},
		"one of two denied": {
			backends: b.Manifest("judge", patient, only("bad"), "params: {deny: {message: not today}}"),
			file:     "-", stdin: "---\n" + configMap("team", "bad") + "\n---\n" + configMap("team", "good"), code: 1, says: "good",
		},
		"missing file":   {backends: injector, file: "absent.yaml", code: 2, says: "absent.yaml"},
		"not a manifest": {backends: injector, file: "-", stdin: "a: [", code: 2},
		"wrong config":   {backends: b.Manifest("judge", "timeout: 5"), file: deployment, code: 2, says: "timeout"},
		"refused params": {backends: harness.StartBundled(t, "cel").Manifest("trial", "mode: Warn"), file: deployment, code: 2, says: "params.validations"},
		"backend down":   {backends: gone.Manifest("gone"), file: deployment, code: 2, says: "gone"},
	} {
		t.Run(name, func(t *testing.T) {
			backends := harness.WriteFile(t, filepath.Join(t.TempDir(), "backends.yaml"), c.backends)
			result := harness.Command{
				Path: harness.Binary(t, "cmd/admitgate"), Args: []string{"check", "--backends", backends, c.file}, Stdin: c.stdin,
			}.Run(t)
			if result.Code != c.code {
				t.Errorf("got %+v, want exit code %d", result, c.code)
			}
			harness.WantText(t, result.Stdout+result.Stderr, c.says)
		})
	}
}
