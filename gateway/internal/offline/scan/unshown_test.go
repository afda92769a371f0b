package scan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
)

func TestWhatADiffCannotShow(t *testing.T) {
	rule := func(operations, resources string) string {
		return fmt.Sprintf("{apiGroups: [''], apiVersions: [v1], operations: [%s], resources: [%s]}", operations,
			resources)
	}
	covering := func(rules ...string) string { return "roles: [Validator], rules: [" + strings.Join(rules, ",") + "]" }
	create := rule("CREATE", "pods")
	pods := rule("CREATE, UPDATE", "pods, pods/ephemeralcontainers")
	exec := rule("CONNECT", "pods/exec")
	mutator := "roles: [Mutator], rules: [" + create + "]"
	const edited = ", params: {a: 1}"

	for name, c := range map[string]struct{ before, after, gap, note string }{
		"only creations": {before: covering(create), after: covering(create) + edited},
		"defaults and the order of keys": {
			before: covering(exec) + ", params: {a: 1, b: 2}",
			after:  covering(exec) + ", params: {b: 2, a: 1}, mode: Enforce, failurePolicy: Fail, help: ask",
		},
		"another rule":         {before: covering(exec), after: covering(exec, create)},
		"a creation stands in": {before: covering(pods), after: covering(pods) + edited, note: "UPDATE pods, pods/eph"},
		"a new validator":      {after: covering(pods), note: "UPDATE pods"},
		"a rule about the old object": {
			before: covering(pods), after: covering(pods) + ", params: {a: object == oldObject}", gap: "UPDATE pods",
		},
		"a message about an operation": {
			before: covering(pods), after: covering(pods) + ", params: {a: no such operation}", note: "UPDATE pods",
		},
		"a condition on the operation": {
			before: covering(pods) + ", matchConditions: [{name: a, expression: request.operation == 'CREATE'}]",
			after:  covering(pods), gap: "UPDATE pods",
		},
		"CONNECT":            {before: covering(exec), after: covering(exec) + edited, gap: "pods/exec"},
		"a removed rule":     {before: covering(create, exec), after: covering(create), gap: "pods/exec"},
		"an added operation": {before: covering(create), after: covering(pods), gap: "UPDATE pods, pods/eph"},
		"a rule for updates": {after: covering(create, rule("UPDATE", "pods")), gap: "UPDATE pods"},
		"nothing is stored":  {after: covering(rule("CREATE", "bindings")), gap: "CREATE bindings"},
		"not enforced":       {after: covering(exec) + ", mode: Audit", note: "pods/exec"},
		"subresources": {
			before: covering(create), after: covering(create) + ", subresources: Exact", gap: "spec.subresources",
		},
		"the same mutator":   {before: mutator, after: mutator},
		"a changed mutator":  {before: mutator, after: mutator + edited, gap: "--mutations"},
		"a mutator in Audit": {after: mutator + ", mode: Audit", note: "--mutations"},
	} {
		t.Run(name, func(t *testing.T) {
			versionOf := func(fields string) *version {
				if fields == "" {
					return nil
				}
				config := fake.Config("a", fields)
				return &version{Backend: backend.New(config, nil, nil), spec: &config.Spec}
			}
			var d Diff
			d.addUnshown("a", edit{before: versionOf(c.before), after: versionOf(c.after)})
			if err := d.Err(); (err != nil) != (c.gap != "") || !strings.Contains(fmt.Sprint(err), c.gap) {
				t.Errorf("got the error %v, want %q", err, c.gap)
			}
			notes := strings.Join(d.Notes, " ")
			if (notes != "") != (c.note != "") || !strings.Contains(notes, c.note) {
				t.Errorf("got the notes %q, want %q", notes, c.note)
			}
		})
	}
}
