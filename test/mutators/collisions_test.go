package mutators

import (
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestMutatorsThatCollide(t *testing.T) {
	w := newWorld(t)
	const (
		overwrite = "[{op: replace, path: /spec/template/spec/containers/0/env/1/value, value: other}]"
		conflict  = "overwrites /spec/template/spec/containers/0/env/1/value, which inject wrote"
	)
	only := func(name string) string { return "objectSelector: {matchLabels: {case: " + name + "}}" }
	w.configure(t, w.inject("six", "mutation: {reinvoke: true}")+
		w.patch("more", "[{op: add, path: /spec/template/spec/containers/0, value: {name: proxy, image: proxy}}]",
			only("again"))+
		w.patch("rude", overwrite, only("warned"))+
		w.patch("strict", overwrite, only("denied"), "mutation: {onConflict: Deny}")+
		w.patch("stray", "[{op: add, path: /spec/paused, value: true}]", only("strayed"),
			"mutation: {paths: [/metadata/labels]}"), "value: six")
	// Since inject is reinvoked, it has an entry of its own, which may answer before the shared one is registered.
	harness.Eventually(t, func() error {
		probe := deployment("probe", "mt: 'on', case: warned", "")
		return harness.Lacks(w.Objects.DryRun().Create(t, probe).Stderr, "rude: ")
	})
	for name, c := range map[string]struct {
		code int
		text string
	}{
		"again":  {0, ""},
		"warned": {0, "Warning: rude: " + conflict},
		"denied": {1, "strict: " + conflict},
		"strayed": {
			1, "stray: failed closed: illegal_reply: the patch changes /spec/paused, which is outside mutation.paths",
		},
	} {
		if result := w.KubectlWith(t, deployment(name, "mt: 'on', case: "+name, ""), "create"); result.Code != c.code ||
			harness.Lacks(result.Stderr, c.text) != nil {
			t.Errorf("%s: %+v", name, result)
		}
	}
	w.expect(t, "again", "proxy: MT_ENABLED=six POD app: --debug true OWN=own MT_ENABLED=six POD ~own")
	w.expect(t, "warned", "app: --debug true OWN=own MT_ENABLED=other POD ~own")
	harness.Eventually(t, func() error {
		const env = "/spec/template/spec/containers/0/env"
		return harness.Lacks(string(w.AuditLog(t)),
			`.admitgate.io/mutations":"inject: `+env+"/1, "+env+"/2; rude: "+env+`/1/value"`)
	})
}
