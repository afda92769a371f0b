package teams

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/harness"
)

// failedOpenByJQ gives a decision log to the jq command with which the docs find the writes that failed open.
func failedOpenByJQ(t *testing.T, log string) string {
	t.Helper()
	_, command, _ := strings.Cut(strings.Join(harness.CodeBlocks(t, "docs/monitoring.md", "sh"), "\n"), " jq ")
	parts := strings.Split(command, "'")
	flags, program := strings.TrimSpace(parts[0]), parts[1]
	return harness.Command{Path: harness.Tool(t, "JQ"), Args: []string{flags, program}, Stdin: log}.Run(t).OK(t)
}

func TestTheDocumentedJQListsOnlyTheWritesThatGotIn(t *testing.T) {
	text, err := os.ReadFile(harness.Path(t, "gateway/internal/offline/why/testdata/histories.yaml"))
	harness.Check(t, err)
	var histories map[string]struct {
		Open, Refused []any
		GotIn         int
	}
	harness.Check(t, yaml.UnmarshalStrict(text, &histories))
	var log strings.Builder
	log.WriteString("not JSON\n42\n")
	for name, history := range histories {
		for verdict, writes := range map[string][]any{"allowed": history.Open, "refused": history.Refused} {
			for _, write := range writes {
				line := map[string]any{"user": name, "verdict": verdict, "write": write}
				harness.Check(t, json.NewEncoder(&log).Encode(line))
			}
		}
	}
	listed := failedOpenByJQ(t, log.String())
	for name, history := range histories {
		if got := strings.Count(listed, "\t"+name+"\t"); got != history.GotIn {
			t.Errorf("%s: %d are listed, want %d", name, got, history.GotIn)
		}
	}
}
