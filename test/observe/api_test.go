package observe

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/admitgate/admitgate/internal/harness"
)

const bigPod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"},` +
	`"spec":{"activeDeadlineSeconds":9007199254740993}}`

func TestTheAPI(t *testing.T) {
	t.Parallel()
	b, gone, alerts := harness.StartScripted(t), harness.StartScripted(t), startReceiver(t)
	gone.Kill()
	g := harness.StartGateway(t, harness.GatewayOptions{Args: []string{"--alert-url", alerts.URL},
		Backends: b.Manifest("add", patient,
			"params: {patch: [{op: add, path: /spec/big, value: 9007199254740995}]}", creating("pods")) +
			b.Manifest("judge", patient, "params: {deny: {message: not today}}", creating("pods"),
				"exclude: {users: [root]}") +
			b.Manifest("picky", patient, "objectSelector: {matchLabels: {tier: db}}") +
			b.Manifest("watch", patient, "mode: Audit", "params: {deny: {message: seen}}") +
			b.Manifest("broken", patient, "failurePolicy: Ignore", "params: {error: {code: INTERNAL, message: quoted}}",
				creating("secrets")) +
			gone.Manifest("gone", "failurePolicy: Ignore")})
	base := "http://" + g.APIAddress
	g.Review(t, "/validate", harness.Captured(t, "secret-create"))
	waitFor(t, &alerts.Log, "alert", "backend", "watch", "resource", "secrets")

	t.Run("curl", func(t *testing.T) {
		list := curl(t, "", base+"/v1/backends")
		harness.WantText(t, list, `"name":"add"`, `"roles":["Mutator"]`, `"apiGroups":[""]`,
			`"resources":["pods"],"operations":["CREATE"]`,
			`"objectSelector":"tier=db"`, `"ready":false,"problem":"`,
			`"lastError":{"cause":"error","reason":"gRPC status Internal; secret values were withheld`, "\n200")
		if strings.Contains(list, "quoted") {
			t.Errorf("a backend's error text is in %s", list)
		}
		harness.WantText(t, explain(t, g, "", bigPod), `{"allowed":false`, `"activeDeadlineSeconds":9007199254740993`,
			`"patch":[{"op":"add","path":"/spec/big","value":9007199254740995}]`, `"message":"judge: not today"`,
			`"milliseconds":`,
			`{"backend":"picky","phase":"validate","reason":"objectSelector does not match"}`,
			`"mode":"Audit","outcome":"denied","enforced":false`)
		harness.WantText(t, explain(t, g, "?user=root&namespace=shop", bigPod), `{"allowed":true`, `"namespace":"shop"`,
			"the user is excluded")
		harness.WantText(t, explain(t, g, "", string(harness.Captured(t, "pod-delete"))), `"operation":"DELETE"`,
			"\n200")
		harness.WantText(t, curl(t, "", base+"/openapi.json"), `"/v1/explain"`, `"/v1/backends"`)
	})
	t.Run("grpcurl", func(t *testing.T) {
		call := func(method, request string) string {
			args := []string{"-plaintext", "-d", request, g.APIAddress, "admitgate.gateway.v1.GatewayService/" + method}
			return harness.Command{Path: harness.Tool(t, "GRPCURL"), Args: args}.Run(t).OK(t)
		}
		harness.WantText(t, call("ListBackends", "{}"), `"name": "judge"`)
		harness.WantText(t, call("Explain", fmt.Sprintf(`{"manifest": %q}`, bigPod)), "not today", "9007199254740993",
			`"value": "9007199254740995"`)
	})
	t.Run("status", func(t *testing.T) {
		table := regexp.MustCompile(` +`).ReplaceAllString(g.Status(t), " ")
		harness.WantText(t, table, `add true Enforce Fail Mutator CREATE ""/v1 pods -`, "error: gRPC status Internal",
			"gone false Enforce Ignore - unknown nothing listens")
		if out := admitgate(t, "", "status", "-o", "json", g.APIAddress).OK(t); !json.Valid([]byte(out)) {
			t.Errorf("not JSON: %s", out)
		}
		harness.WantText(t, admitgate(t, "", "status", gone.Address).Stderr,
			"no answer from a gateway's API at "+gone.Address)
	})
	t.Run("check is Explain", func(t *testing.T) {
		harness.WantText(t, admitgate(t, bigPod, "check", "--explain", "--backends", g.BackendsFile, "-").Stdout,
			"  mutate:\n    add [Enforce, ", "ms]: patched: /spec/big\n      sees the whole object\n"+
				"      add /spec/big 9007199254740995\n      its answers are not reused: the backend does not declare",
			"picky: skipped: objectSelector does not match")
		steady := func(text string) string {
			return regexp.MustCompile(`\s|"milliseconds": ?[\d.]+|"source": ?"\w+"|(?s)"notes".*`).
				ReplaceAllString(text, "")
		}
		if diff := cmp.Diff(steady(explain(t, g, "", bigPod)),
			steady(admitgate(t, bigPod, "check", "-o", "json", "--backends", g.BackendsFile, "-").Stdout)); diff != "" {
			t.Error(diff)
		}
	})
	t.Run("refusals", func(t *testing.T) {
		harness.WantText(t, curl(t, "", "-H", "Host: rebound.example", base+"/v1/backends"), "\n403")
		harness.WantText(t, curl(t, "", "-H", "Origin: null", base+"/v1/backends"), "\n403")
		harness.WantText(t, curl(t, "", "-H", "Host: localhost:9091", base+"/v1/backends"), "\n200")
		for _, contentType := range []string{
			"", "text/plain", "text/plain; application/json", "application/x-www-form-urlencoded", "application/grpc",
		} {
			harness.WantText(t, curl(t, "", "-H", "Content-Type: "+contentType, "-d", bigPod, base+"/v1/explain"),
				"\n415")
		}
		harness.WantText(t, curl(t, "", base+"/v1/nothing"), "\n404")
		for input, says := range map[string]string{
			"":                                   "holds no object",
			"a: [":                               "document 1",
			"a: b":                               "apiVersion and kind",
			"\xff":                               "apiVersion and kind",
			strings.Repeat(bigPod, 501):          "limit of 500 objects",
			"a: " + strings.Repeat("x", 2<<20+1): "above 2 MiB",
		} {
			harness.WantText(t, explain(t, g, "", input), says, "\n400")
		}
		harness.WantText(t, explain(t, g, "", strings.Repeat(" ", 16<<20+1)), "limit of 16 MiB", "\n413")
	})
	if reviews, findings := g.Metric(t, "admitgate_reviews_total"), g.Metric(t,
		"admitgate_findings_total"); reviews != 1 || findings != 1 {
		t.Errorf("%v reviews and %v findings: neither Explain nor a call in Audit mode is a review, "+
			"and Explain raises nothing", reviews, findings)
	}
}
