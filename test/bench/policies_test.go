//go:build linux

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/harness"
)

// rule is an entry of testdata/pod-rules.yaml.
type rule struct {
	Name       string         `json:"name"`
	Expression string         `json:"expression"`
	Message    string         `json:"message"`
	Violation  map[string]any `json:"violation"`
}

// manyPolicies has each engine enforce the same rules.
func (b *bench) manyPolicies() {
	c := b.startSite()
	all := b.readRules()
	rules := all[:b.size(len(all), 3)]

	none := c.creating("No policy", distinct, "")
	one := c.celBackends("One Backend with 50 rules", distinct, all, oneBackend)
	each := c.celBackends("50 Backends", distinct, rules, backendsForEach(1))
	eachRepeated := c.celBackends("50 Backends, one Deployment", repeated, rules, backendsForEach(1))
	tenfold := c.celBackends("500 Backends", distinct, rules, backendsForEach(b.size(10, 2)))
	setUps := []*setUp{none, one, each, eachRepeated, tenfold}
	running := map[string]*setUp{}
	for _, p := range peers {
		if *p.program != "" {
			running[p.name] = p.start(c, p, rules)
			setUps = append(setUps, running[p.name])
		}
	}

	got := b.explained(busy, setUps...)
	b.compare("Writes a second: 50 `cel` Backends, against one with the same 50 rules", rate, got[each], got[one])
	for _, p := range peers {
		measure := "Writes a second: 50 `cel` Backends, against " + p.name
		if s := running[p.name]; s != nil {
			b.compare(measure, rate, got[each], got[s])
		} else {
			b.figure(measure, "not run without `-"+strings.ToLower(p.name)+"`")
		}
	}
	b.compare("Writes a second: 50 `cel` Backends, against no policy", rate, got[each], got[none])
	b.compare("Writes a second: 50 `cel` Backends, with and without reuse", rate, got[eachRepeated], got[each])
	b.compare("Gateway CPU for a review: 500 `cel` Backends, against 50", serverCPU, got[tenfold], got[each])
	b.highest("Gateway's peak memory: one `cel` Backend", peak, got[one])
	b.highest("Gateway's peak memory: 50 `cel` Backends", peak, got[eachRepeated])

	// Native policies come last, since each one costs the writes of every namespace a little.
	native := c.nativePolicies(rules)
	last := b.interleave(busy, each, native)
	b.explain(native.name, last[native])
	b.highest("Gateway's peak memory: 50 `cel` Backends", peak, last[each])
	b.compare("Writes a second: 50 `cel` Backends, against 50 ValidatingAdmissionPolicies", rate, last[each],
		last[native])
}

func (b *bench) readRules() (rules []rule) {
	text, err := os.ReadFile("testdata/pod-rules.yaml")
	harness.Check(b, err)
	harness.Check(b, yaml.UnmarshalStrict(text, &rules))
	if len(rules) != 50 {
		b.Fatalf("there are %d rules, and the table says 50", len(rules))
	}
	return rules
}

// validation returns the rule as Kubernetes, Kyverno and Gatekeeper take it.
func (r rule) validation() string {
	return fmt.Sprintf("{expression: %q, message: %q}", r.Expression, r.Message)
}

// celValidation returns the rule as cel takes it. Its message names the application, so that each Backend reads a
// label in which distinct Pods differ. A rule such as that on hostPID would otherwise see the same in all of them.
func (r rule) celValidation(name string) string {
	message := fmt.Sprintf("object.metadata.labels['app.kubernetes.io/name'] + ': %s'", r.Message)
	return fmt.Sprintf("{name: %s, expression: %q, messageExpression: %q}", name, r.Expression, message)
}

// layout divides rules among Backends. It returns the validations of each Backend, by its name.
type layout func([]rule) map[string][]string

func oneBackend(rules []rule) map[string][]string {
	var validations []string
	for _, r := range rules {
		validations = append(validations, r.celValidation(r.Name))
	}
	return map[string][]string{"all": validations}
}

// backendsForEach gives each rule so many Backends, whose params differ in the validation's name.
func backendsForEach(copies int) layout {
	return func(rules []rule) map[string][]string {
		backends := map[string][]string{}
		for _, r := range rules {
			for i := range copies {
				name := fmt.Sprintf("%s-%d", r.Name, i)
				backends[name] = []string{r.celValidation(name)}
			}
		}
		return backends
	}
}

// celBackends returns a set-up with a gateway and a cel of its own, whose every Backend has refused a Pod.
func (c site) celBackends(name string, pods podKind, rules []rule, divide layout) *setUp {
	process := harness.Command{
		Path: harness.Binary(c, "cmd/admitgate-backend"),
		Args: append([]string{"cel", "--listen", anyPort}, c.transportFlags()...),
	}.Start(c)
	cel := &harness.Backend{Process: process, Address: process.WaitLog(c, "listening").Text("address")}
	backends := divide(rules)
	var manifests strings.Builder
	for backend, validations := range backends {
		manifests.WriteString(c.manifest(backend, cel, fmt.Sprintf(
			"params: {matchConstraints: {resourceRules: %s}, validations: [%s]}",
			podCreates, strings.Join(validations, ", "))))
	}
	g := c.startGateway(manifests.String())
	c.Cleanup(func() { c.wantNoMisses(g) })

	s := c.creating(name, pods, c.webhooks("Validating", namespaceOf(name), "/validate", g.Address))
	s.through(g)
	s.pids["backends"] = []int{cel.PID()}
	c.awaitRules(s, rules)
	g.WaitMetric(c, float64(len(backends)), "admitgate_backend_denials_total")
	return s
}

func (c site) nativePolicies(rules []rule) *setUp {
	const name = "50 ValidatingAdmissionPolicies"
	var manifests string
	for _, r := range rules {
		manifests += fmt.Sprintf(`---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %s}
spec:
  matchConstraints: {resourceRules: %s, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}}
  validations: [%s]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, r.Name, podCreates, namespaceOf(name), r.validation())
	}
	s := c.creating(name, distinct, manifests)
	c.awaitRules(s, rules)
	return s
}

// awaitRules waits until the set-up refuses the violation of each rule, so that no engine is measured before all its
// rules are in force. It then checks that the Pod of the load passes.
func (b *bench) awaitRules(s *setUp, rules []rule) {
	for _, r := range rules {
		bad := s.posts[0]
		bad.body = b.violate(r, bad.body)
		b.awaitRefusal(s, bad, r.Message)
	}
	harness.Check(b, s.operate(&bytes.Buffer{}))
}

func (b *bench) violate(r rule, pod []byte) []byte {
	var operations []map[string]any
	for path, value := range r.Violation {
		op := "add"
		if value == nil {
			op = "remove"
		}
		operations = append(operations, map[string]any{"op": op, "path": path, "value": value})
	}
	text, err := json.Marshal(operations)
	harness.Check(b, err)
	patch, err := jsonpatch.DecodePatch(text)
	harness.Check(b, err)
	pod, err = patch.Apply(pod)
	harness.Check(b, err)
	return pod
}
