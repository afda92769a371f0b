package main

import (
	"regexp"
	"strings"
	"testing"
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
