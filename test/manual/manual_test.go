// Package manual runs pages of the manual from top to bottom, as a reader would, with real helm, kubectl, admitgate,
// kube-apiserver and controllers. The pages take turns on one installation. CONTRIBUTING.md describes the comments with
// which a page says how its code blocks are run.
package manual

import (
	"flag"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

var patience = flag.Duration("patience", harness.Patience, "how long a page waits for a condition or an output")

// pages are the parts Start and Policies. The page about installing is last, since it ends with an uninstall.
var pages = []string{
	"README.md", "docs/concepts.md", "docs/tutorial.md", "docs/cookbook.md", "docs/cel.md", "docs/mutators.md",
	"docs/rollout.md", "docs/exceptions.md", "docs/testing-policies.md", "docs/teams.md", "docs/migrating.md",
	"docs/install.md",
}

func TestPages(t *testing.T) {
	site := startSite(t)
	for _, page := range pages {
		t.Run(strings.TrimSuffix(path.Base(page), ".md"), func(t *testing.T) {
			source, err := os.ReadFile(harness.Path(t, page))
			harness.Check(t, err)
			steps, err := parse(page, withFutureDates(string(source)))
			harness.Check(t, err)
			site.reset(t)
			r := newReader(t, site)
			for _, s := range steps {
				r.follow(s)
			}
		})
	}
}
