package links

import (
	"os"
	"path"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// TestEveryAlertNamesItsCure checks the name of each runbook. TestEveryLinkHasItsTarget checks that it exists.
func TestEveryAlertNamesItsCure(t *testing.T) {
	for _, name := range []string{"deploy/monitoring/rules.yaml", "deploy/helm/admitgate/generated/rules.yaml"} {
		text, err := os.ReadFile(path.Join(root, name))
		if err != nil {
			t.Fatal(err)
		}
		var file struct {
			Groups []struct {
				Rules []struct {
					Alert       string
					Annotations struct{ Runbook string }
				}
			}
		}
		if err := yaml.Unmarshal(text, &file); err != nil || len(file.Groups) == 0 {
			t.Fatalf("%s has no rules: %v", name, err)
		}
		for _, group := range file.Groups {
			for _, rule := range group.Rules {
				want := "docs/troubleshooting.md#" + strings.ToLower(rule.Alert)
				if got := rule.Annotations.Runbook; got != want {
					t.Errorf("%s: the runbook of %s is %q, want %q", name, rule.Alert, got, want)
				}
			}
		}
	}
}
