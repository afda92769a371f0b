package registration

import (
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestWhoseTheConfigurationsAre(t *testing.T) {
	of := func(installation string, second int) string {
		return fmt.Sprintf("metadata: {uid: u, creationTimestamp: '2026-01-01T00:00:0%dZ', annotations: {%s: %q}}",
			second, installationAnnotation, installation)
	}
	options := Options{Namespace: "home", Owner: "gate"}
	for name, c := range map[string]struct{ mutating, validating, want string }{
		"none":                         {"", "", "ours"},
		"ours":                         {of("home/gate", 1), of("home/gate", 1), "ours"},
		"ours, before it had an owner": {of("home/", 1), "", "ours"},
		"another namespace's":          {of("away/gate", 1), of("away/gate", 1), "theirs"},
		"another release's":            {of("home/other", 1), "", "theirs, and the Lease"},
		"one of theirs is deleted":     {"", of("away/", 1), "theirs"},
		"theirs is older":              {of("home/gate", 2), of("away/", 1), "theirs"},
		"made by hand":                 {"metadata: {uid: u}", "", "ours"},
		"ours is older":                {of("home/gate", 1), of("away/", 2), "ours"},
	} {
		live := map[phase]*configuration{mutating: {}, validating: {}}
		harness.Check(t, yaml.Unmarshal([]byte(c.mutating), live[mutating]))
		harness.Check(t, yaml.Unmarshal([]byte(c.validating), live[validating]))
		got := "ours"
		if foreign := options.readRegistered(live).Foreign; foreign != nil {
			got = map[bool]string{false: "theirs", true: "theirs, and the Lease"}[foreign.SharesLease]
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	w := &Writer{Registration: &Registration{Options: testOptions}}
	backends := backendsOf("", "dedicated: true", "roles: [Validator], mode: Warn")
	live := map[phase]*configuration{}
	for _, p := range phases {
		live[p] = w.wanted(p, &configuration{}, testOptions.Plan(backends, served()), nil, nil)
	}
	r := testOptions.readRegistered(live)
	got := fmt.Sprint(r.InShared(backends[0]), r.HasOwnEntries(backends[1]), r.InShared(backends[2]), r.Shared.Len(),
		r.Dedicated.Len(), r.Err())
	if got != "true true true 3 2 <nil>" {
		t.Errorf("got %s", got)
	}
}
