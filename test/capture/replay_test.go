package capture

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestAReplayGivesTheGatewaysVerdict(t *testing.T) {
	c := shared.Get(t)
	kubectl := func(args ...string) harness.Result { return c.Kubectl(t, append([]string{"-n", "bank"}, args...)...) }
	kubectl("create", "namespace", "bank").OK(t)
	kubectl("label", "namespace", "bank", "tier=gold").OK(t)
	kubectl("create", "deployment", "ledger", "--image=ledger").OK(t)
	kubectl("label", "deployment", "ledger", "owner=ann").OK(t)

	cel := harness.StartBundled(t, "cel")
	scripted := harness.StartScripted(t)
	quoting := func(name, rules, quote string, fields ...string) string {
		params := fmt.Sprintf(
			`params: {validations: [{name: never, matchRules: %s, expression: "false", messageExpression: %q}]}`, rules,
			quote)
		return cel.Manifest(name, append(fields, patient, params)...)
	}
	g := serve(t, c, strings.Join([]string{
		quoting("scale", rule("apps", "deployments/scale", "UPDATE"),
			"namespaceObject.metadata.labels.tier + ' ' + parent.metadata.labels.owner",
			"include: [Namespace, Parent]", "namespaceSelector: {matchExpressions: [{key: tier, operator: Exists}]}",
			"objectSelector: {matchLabels: {app: ledger}}"),
		// A second run of this mutator would change what the validator says.
		scripted.Manifest("append", patient, "rules: "+rule("", "pods", "CREATE"),
			"params: {patch: [{op: add, path: /spec/containers/0/args/-, value: more}]}"),
		quoting("args", rule("", "pods", "CREATE"), "object.spec.containers[0].args.join(' ')"),
		quoting("audit", rule("", "configmaps", "CREATE"), "'seen ' + object.metadata.name", "mode: Audit"),
		scripted.Manifest("broken", patient, "rules: "+rule("", "serviceaccounts", "CREATE"),
			"params: {error: {code: INTERNAL}}"),
		scripted.Manifest("secrets", patient, "rules: "+rule("", "secrets", "UPDATE"),
			"params: {deny: {message: frozen}}"),
	}, ""))
	awaitRefusal(t, c, "one more", "-n", "bank", "run", "a", "--image=a", "--dry-run=server", "--", "one")

	scale := []string{"-n", "bank", "scale", "deployment/ledger", "--replicas=2"}
	harness.WantRefusal(t, c.Kubectl(t, scale...), "gold ann")
	kubectl("label", "namespace", "bank", "tier=lead", "--overwrite").OK(t)
	kubectl("label", "deployment", "ledger", "owner=bob", "--overwrite").OK(t)
	harness.Eventually(t, func() error { return harness.Lacks(c.Kubectl(t, scale...).Stderr, "lead bob") })
	// The gateway audits no request of its own user.
	kubectl("create", "configmap", "notes", "--as=ann", "--as-group=system:masters").OK(t)
	harness.WantRefusal(t, kubectl("create", "serviceaccount", "robot"), "broken")
	const marker = "correct-horse-battery"
	secret := "{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: bank}, stringData: {password: " + marker +
		"%s}}"
	c.KubectlWith(t, fmt.Sprintf(secret, ""), "apply").OK(t)
	harness.WantRefusal(t, c.KubectlWith(t, fmt.Sprintf(secret, "-new"), "apply"), "frozen")
	harness.Eventually(t, func() error {
		return harness.Lacks(admitgate(t, "capture", g.APIAddress).OK(t), "seen notes")
	})

	all := fetch(t, g)
	denied := fetch(t, g, "--denied")
	audited := fetch(t, g, "--backend", "audit")
	g.Kill()
	replay := admitgate(t, append([]string{"check", "--backends", g.BackendsFile}, all...)...)
	harness.WantText(t, replay.Stdout, "gold ann\n", "lead bob\n", "one more\n", "audit: denied (not enforced): ",
		"FAILED CREATE ServiceAccount bank/robot",
		"secrets: denied: frozen", "its secret values and the values of its annotations are blank")
	harness.WantText(t, admitgate(t, append([]string{"test", "--backends", g.BackendsFile}, denied...)...).OK(t),
		fmt.Sprintf("Passed %d of", len(all)-1))
	if strings.Contains(replay.Stdout, "more more") || strings.Contains(replay.Stdout, "is not in the input") {
		t.Errorf("the replay differs:\n%s", replay.Stdout)
	}

	// No backend needed this one's Namespace, but one that is written later may.
	later := harness.WriteFile(t, filepath.Join(t.TempDir(), "later.yaml"),
		quoting("later", rule("", "configmaps", "CREATE"), "namespaceObject.metadata.labels.tier"))
	harness.WantText(t, admitgate(t, "check", "--backends", later, audited[0]).Stdout, "later: denied: ", "lead\n")

	for _, file := range all {
		text, err := os.ReadFile(file)
		harness.Check(t, err)
		if strings.Contains(string(text), marker) ||
			strings.Contains(string(text), base64.StdEncoding.EncodeToString([]byte(marker))) {
			t.Errorf("the Secret's value is in:\n%s", text)
		}
		info, err := os.Stat(file)
		harness.Check(t, err)
		if info.Mode() != 0o600 {
			t.Errorf("%s has the mode %v", file, info.Mode())
		}
	}
}

func TestTheContractTestsDoNotMutateAnObjectTwice(t *testing.T) {
	both := harness.StartScripted(t)
	params := "{roles: [Mutator, Validator], rules: " + rule("", "configmaps", "CREATE") +
		", patch: [{op: add, path: /immutable, value: true}]}"
	for phase, want := range map[string]string{
		"validate": "passed         example.outcome", "": "expected allowed, but it was patched",
	} {
		file := harness.WriteFile(t, filepath.Join(t.TempDir(), "case.yaml"),
			fmt.Sprintf("{phase: %q, outcome: Allowed, manifest: %s}", phase, configMap("a", 1)))
		harness.WantText(t, admitgate(t, "contract", both.Address, "--plaintext", "--params", params, "--cases",
			file).Stdout, want)
	}
}

func TestAShadowThatDiffersIsCaptured(t *testing.T) {
	b := harness.StartScripted(t)
	const denies = "params: {deny: {message: never}}"
	g := harness.StartGateway(t, harness.GatewayOptions{Args: []string{"--capture-bytes", "256Ki"},
		Backends: b.Manifest("current", patient, denies) +
			b.Manifest("lenient", patient, "shadowOf: current", "params: {}") +
			b.Manifest("narrow", patient, "shadowOf: current", denies, "rules: "+rule("", "pods", "CREATE")) +
			b.Manifest("same", patient, "shadowOf: current", denies),
	})
	harness.Eventually(t, func() error {
		if strings.Contains(g.Status(t), " false ") {
			return errors.New("a shadow is not ready")
		}
		return nil
	})
	g.Review(t, "/validate", configMap("a", 1))
	for shadow, want := range map[string]string{
		"lenient": "lenient: allowed", "narrow": "narrow: skipped (not enforced): no rule covers the request",
	} {
		harness.Eventually(t, func() error {
			return harness.Lacks(admitgate(t, "capture", g.APIAddress, "--backend", shadow).OK(t), want,
				"differs from current, which denied it")
		})
	}
	files := fetch(t, g, "--backend", "current")
	if len(files) != 3 {
		t.Errorf("want the denial and two differences, but got %q", files)
	}
	file := fetch(t, g, "--backend", "narrow")[0]
	harness.WantText(t, admitgate(t, "check", "--backends", g.BackendsFile, file).Stdout, "current: denied: never")
	harness.WantRefusal(t, admitgate(t, "test", "--backends", g.BackendsFile, file), "needs an outcome")
}
