package registration

import (
	"strings"
	"testing"
)

func TestRulesThatTheApiserverNeverCallsForAreListed(t *testing.T) {
	const admission = "admissionregistration.k8s.io"
	for rule, want := range map[string]string{
		on(admission, "v1", "*", "CREATE"):                                              "configuration of admission",
		on("*", "*", "mutatingwebhookconfigurations", "CREATE"):                         "configuration of admission",
		on("*", "*", "validatingadmissionpolicybindings", "DELETE"):                     "configuration of admission",
		on("", "v1", "pods/exec", "CREATE"):                                             "only ever CONNECT",
		on("apps", "v1", "deployments/scale", "CREATE"):                                 "only ever UPDATE",
		on("", "v1", "pods/log", "'*'"):                                                 "only ever a read",
		on("", "v1", "pods", "CONNECT"):                                                 "only a subresource",
		strings.Replace(on("x", "v1", "things", "CREATE"), "}", ", scope: Cluster}", 1): "other scope",
		on("*", "*", "*/*", "'*'"):                                                      "",
		on("", "v1", "pods/exec", "CONNECT"):                                            "",
		on("policies.kubewarden.io", "v1", "admissionpolicies", "'*'"):                  "",
	} {
		got := strings.Join(served().Uncalled(backendsOf(rule))["a"], "")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", rule, got, want)
		}
	}
}
