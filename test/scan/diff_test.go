package scan

import (
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

func TestADiffOfAnOfferCoversItsBindings(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "offered")
	f.create(configMap("plain", ""))
	with := func(name, fields, selector string) string {
		return strings.Replace(offer(name, "/v1/configmaps"), "offeredTo: {namespaceSelector: {}}",
			fields+", offeredTo: {namespaceSelector: {matchLabels: {"+selector+"}}}", 1)
	}
	f.install(with("mild", "mode: Warn", "") + with("narrow", "mode: Enforce", "tier: gold"))
	params := "{validations: [" + teamed + "]}"
	f.bind("capped", bindingSpec("mild", params))
	f.kubectl("patch", "namespacedadmissionbackend", "capped", "--subresource=status", "--type=merge",
		"--patch=status: {mode: Warn}")
	f.create(binding("waiting", bindingSpec("narrow", params)), binding("early", bindingSpec("future", params)),
		binding("wrong", bindingSpec("narrow", "{nonsense: 1}")))

	for name, c := range map[string]struct {
		overlay string
		code    int
		says    string
	}{
		"a stronger mode":  {with("mild", "mode: Enforce", ""), 1, "offered/capped Warn -> Enforce 1 0 0 0 0"},
		"a wider audience": {with("narrow", "mode: Enforce", ""), 1, "offered/waiting Enforce 1 0 0 0 0"},
		"a new offer":      {with("future", "mode: Enforce", ""), 1, "offered/early Enforce 1 0 0 0 0"},
		"another audience": {
			with("narrow", "mode: Enforce", "tier: silver") + with("mild", "mode: Warn", ""), 0,
			"offered/capped Warn 0 0 1 0 0",
		},
	} {
		t.Run(name, func(t *testing.T) { want(t, f.scanCluster("--diff", f.overlay(c.overlay)), c.code, c.says) })
	}
}

func TestADiffSaysWhatItCannotShow(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "unshown")
	f.create(configMap("plain", "team: a"))
	guard := func(expression string, fields ...string) string {
		return chartCEL.Manifest("guard", append(fields,
			validations(teamed, validation("keep", rule("/v1/configmaps", "DELETE"), expression)))...)
	}
	labeller := func(value string, fields ...string) string {
		return mutator("labeller", rule("/v1/configmaps"), label("team", "'"+value+"'"), fields...)
	}
	current := guard("true") + labeller("a")
	f.install(current + chartCEL.Manifest("templates", validations(noLatest), "podTemplates: Enforce"))

	for name, c := range map[string]struct {
		overlay string
		code    int
		says    string
	}{
		"nothing":            {current, 0, "guard Enforce 0 0 0 1 0"},
		"a mutator":          {labeller("b"), 2, "labeller: the overlay changes this mutator"},
		"a mutator stops":    {labeller("a", "mode: Warn"), 2, "--mutations"},
		"an exception":       {exception("spare", "labeller", "unshown", "2999"), 2, "--mutations"},
		"a rule for DELETE":  {guard("false"), 2, "DELETE configmaps"},
		"failurePolicy":      {guard("true", "failurePolicy: Ignore"), 2, "spec.failurePolicy"},
		"existingViolations": {guard("true", "existingViolations: Allow"), 2, "spec.existingViolations"},
		"exclude":            {guard("true", "exclude: {users: [alice]}"), 2, "spec.exclude"},
	} {
		t.Run(name, func(t *testing.T) { want(t, f.scanCluster("--diff", f.overlay(c.overlay)), c.code, c.says) })
	}
}

func TestConditionsAboutWhoWritesAreNotJudged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "conditional")
	f.create(configMap("plain", ""), configMap("spared", "spare: x"))
	when := func(expression string) string {
		return `matchConditions: [{name: user, expression: "` + expression + `"}, ` +
			`{name: object, expression: "object.metadata.name != 'spared'"}]`
	}
	notAlice := when("request.userInfo.username != 'alice'")
	developers := when("'devs' in request.userInfo.?groups.orValue([])")

	t.Run("validators", func(t *testing.T) {
		backends := chartCEL.Manifest("a", validations(teamed), notAlice) +
			chartCEL.Manifest("b", validations(teamed), developers) +
			chartCEL.Manifest("c", validations(teamed), when("authorizer.path('/a').check('get').allowed()"))
		wantResults(t, f.scan(backends, "-o=json"), 2, "a matchConditions ConfigMap/plain not-judged",
			"b matchConditions ConfigMap/plain not-judged", "c matchConditions ConfigMap/plain not-judged")
		wantResults(t, f.scan(backends, "-o=json", "--as=alice", "--as-group=devs"), 1,
			"b team ConfigMap/plain denied", "c team ConfigMap/plain denied")
	})
	t.Run("the mutators after it still run", func(t *testing.T) {
		backends := mutator("a", rule("/v1/configmaps"), label("a", "'a'"), notAlice) +
			mutator("b", rule("/v1/configmaps"), label("b", "'b'"))
		wantResults(t, f.scan(backends, "-o=json", "--mutations"), 1, "a matchConditions ConfigMap/plain not-judged",
			"b patch ConfigMap/plain changed", "b patch ConfigMap/spared changed")
	})
	t.Run("a diff", func(t *testing.T) {
		f.install(chartCEL.Manifest("conditional", validations(teamed)))
		overlay := f.overlay(chartCEL.Manifest("conditional", validations(teamed), developers))
		want(t, f.scanCluster("--diff", overlay), 2, "ConfigMap/plain denied not judged", "--as")
	})
}

func TestAReportHoldsNoMessageThatCouldQuoteOtherObjects(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "quoting")
	f.create(configMap("plain", ""))
	backends := chartCEL.Manifest("looks-up", validations(teamed), "include: [Cluster]")
	want(t, f.scan(backends), 1, "breaks team")
	reports := f.scan(backends, "-o=policyreport")
	wantAbsent(t, reports.Stdout, "breaks team")
	harness.WantText(t, reports.Stdout, "rule: team", "result: fail", "could quote other objects")
}
