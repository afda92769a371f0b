package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestDemoShowsWhatItSays(t *testing.T) {
	var out strings.Builder
	run(t, &out)
	want := regexp.MustCompile(`(?s)\n1\..*ALLOWED.*patch .*MT_ENABLED` +
		`.*\n2\..*DENIED.*min-replicas: run at least 3 replicas; owner-label: add an owner label` +
		`.*\n3\..*ALLOWED.*audit .*pod-advice: timeout`)
	if !want.MatchString(out.String()) {
		t.Errorf("the demo printed:\n%s", &out)
	}
}

// The test above runs the program of `make demo`, and `make test` is what runs this test.
func TestTheREADMENamesTargetsOfMake(t *testing.T) {
	help := harness.Command{Path: "make", Args: []string{"help"}, Dir: harness.Path(t, ".")}.Run(t).OK(t)
	for line := range strings.Lines(harness.CodeBlocks(t, "README.md", "sh")[0]) {
		target, _, _ := strings.Cut(strings.TrimPrefix(line, "make "), " ")
		harness.WantText(t, "\n"+help, "\n  "+target+" ")
	}
}
