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

func TestTheDocumentedJQTellsWhichWritesGotIn(t *testing.T) {
	text, err := os.ReadFile(harness.Path(t, "gateway/internal/offline/why/testdata/histories.yaml"))
	harness.Check(t, err)
	type write struct {
		Route    string `json:"route"`
		Revision string `json:"revision,omitempty"`
		At       int    `json:"at"`
	}
	var histories map[string]struct {
		Open, Refused                   []write
		Repeats, Admitted, MayBeRefused int
	}
	harness.Check(t, yaml.UnmarshalStrict(text, &histories))
	var log strings.Builder
	log.WriteString("not JSON\n42\n")
	for name, history := range histories {
		for verdict, writes := range map[string][]write{"allowed": history.Open, "refused": history.Refused} {
			for _, w := range writes {
				for range max(history.Repeats, 1) {
					line := map[string]any{"name": name, "user": name, "verdict": verdict, "write": w}
					harness.Check(t, json.NewEncoder(&log).Encode(line))
					w.At += 1000
				}
			}
		}
	}
	listed := failedOpenByJQ(t, log.String())
	for name, history := range histories {
		for word, want := range map[string]int{
			"admitted": history.Admitted, "may have been refused": history.MayBeRefused,
		} {
			if got := strings.Count(listed, "\t"+name+"\t"+word+"\n"); got != want {
				t.Errorf("%s: %d are listed as %q, want %d", name, got, word, want)
			}
		}
	}
}
