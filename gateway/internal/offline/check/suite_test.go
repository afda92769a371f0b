package check_test

import (
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/offline/check"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/internal/cases"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/manifest"
)

func TestACaseSaysWhyABackendDidNotRefuseIt(t *testing.T) {
	const (
		pod = "name: c\nmanifest: {apiVersion: v1, kind: Pod, metadata: {name: a}}\n"
		set = "name: c\nmanifest: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: a}, " +
			"spec: {template: {spec: {containers: [{name: a, image: a}]}}}}\n"
		ofPods = "roles: [Validator], rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], " +
			"operations: [CREATE]}], "
		inProd  = "namespaceSelector: {matchLabels: {tier: prod}}"
		skipped = "judge: skipped: namespaceSelector does not match"
	)
	for name, c := range map[string]struct {
		fields, text string
		// accompanied adds a backend that allows everything.
		accompanied bool
		failed      int
		says        string
	}{
		"allowed by a backend": {fields: inProd, text: pod + "outcome: Allowed", accompanied: true, says: "ok    c\n"},
		"allowed without a call": {
			fields: inProd, text: pod + "outcome: Allowed", says: "ok    c (no backend was called; " + skipped + ")\n",
		},
		"an objectSelector": {
			fields: "objectSelector: {matchLabels: {a: b}}", text: pod + "outcome: Allowed",
			says: "judge: skipped: objectSelector does not match",
		},
		"not denied": {fields: inProd, text: pod + "outcome: Denied", failed: 1, says: skipped},
		"not denied beside another": {
			fields: inProd, text: pod + "outcome: Denied", accompanied: true, failed: 1, says: skipped,
		},
		"a template": {
			fields: inProd + ", podTemplates: Enforce", text: set + "outcome: Denied", failed: 1, says: skipped,
		},
		"Warn": {
			fields: "mode: Warn", text: pod + "outcome: Denied", failed: 1,
			says: `but it was allowed: judge denied it in the mode Warn. To expect that, add "enforced: false"`,
		},
		"Audit": {fields: "mode: Audit", text: pod + "outcome: Denied", failed: 1, says: "in the mode Audit"},
		"another backend warns": {
			fields: "mode: Warn", text: pod + "outcome: Denied\nbackend: other", accompanied: true, failed: 1,
			says: "but it was allowed\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			backends := []*backend.Backend{fake.New("judge", ofPods+c.fields, fake.Denying("no"))}
			if c.accompanied {
				backends = append(backends, fake.New("other", "", fake.Patching("")))
			}
			documents, err := manifest.Read("in", strings.NewReader(c.text))
			harness.Check(t, err)
			run := options
			all, err := cases.Parse(documents, &run.Simulation)
			harness.Check(t, err)
			suite, err := check.Test(t.Context(), backends, all, run)
			harness.Check(t, err)
			var text strings.Builder
			harness.Check(t, suite.WriteText(&text))
			harness.WantText(t, text.String(), c.says)
			if suite.Failed() != c.failed {
				t.Errorf("want %d failures, got\n%s", c.failed, &text)
			}
		})
	}
}
