package check_test

import (
	"bytes"
	"strings"
	"testing"

	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestAReinvokedMutatorSeesASidecarsTokenAndIsReportedOnce(t *testing.T) {
	const again = "roles: [Mutator], mutation: {reinvoke: true}, "
	var seen []*backendv1.Request
	report := run(t, "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}",
		fake.New("a", again+"dedicated: true, mode: Warn", fake.Recording(&seen, fake.Denying("no"))),
		fake.New("b", again+"order: 1, objectSelector: {matchLabels: {absent: here}}", fake.Patching("")),
		fake.New("c", "roles: [Mutator], order: 2",
			fake.Patching(`[{"op":"add","path":"/spec/containers/-","value":{"name":"sidecar","image":"b"}}]`)))
	if len(seen) != 2 || strings.Count(string(seen[1].GetObject()), `"mountPath"`) != 2 {
		t.Errorf("the mutator was sent %v", seen)
	}

	var sarif bytes.Buffer
	harness.Check(t, report.WriteSARIF(&sarif))
	item := report.Items[0]
	if len(item.Skipped) != 1 || len(item.Warnings) != 1 || strings.Count(sarif.String(), `"ruleId"`) != 1 {
		t.Errorf("got the skips %v, the warnings %q and %s", item.Skipped, item.Warnings, &sarif)
	}
}
