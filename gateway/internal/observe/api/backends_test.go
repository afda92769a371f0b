package api

import (
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/observe/status"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/internal/harness"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

func TestStatusShowsWhatAFailureWouldDoInEnforce(t *testing.T) {
	for fields, want := range map[string]string{
		"":                                  "Enforce Fail Mutator",
		"failurePolicy: Ignore":             "Enforce Ignore Mutator",
		"mode: Warn":                        "Warn Ignore (Fail in Enforce) Mutator",
		"mode: Audit, failurePolicy: Fail":  "Audit Ignore (Fail in Enforce) Mutator",
		"mode: Warn, failurePolicy: Ignore": "Warn Ignore Mutator",
		"shadowOf: b":                       "Audit Ignore Mutator",
	} {
		report := &gatewayv1.StatusReport{Backends: []*gatewayv1.Backend{describe(fake.New("a", fields, nil))}}
		var text strings.Builder
		harness.Check(t, status.WriteText(&text, report))
		harness.WantText(t, strings.Join(strings.Fields(text.String()), " "), want)
	}
}
