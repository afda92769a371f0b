package check

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// Item is the decision on one object. Secret values in it are blank.
type Item struct {
	*gatewayv1.Item

	document manifest.Document
	review   *review.Review
	// outcomes and mutated are as they came, with any secret values: they are to compare, and not to show.
	// The outcomes are in the order of Calls.
	outcomes []verdict.Outcome
	mutated  *jsondoc.Value

	refusal  *metav1.Status
	original []byte
	failed   bool // refused by failures alone
	withheld bool // the mutation may show secret values
}

func newItem(document manifest.Document, r *review.Review, results []*dispatch.Result) Item {
	request := r.Request
	item := Item{document: document, review: r, mutated: r.Object, Item: &gatewayv1.Item{
		Source: document.Source, Operation: rules.OperationName(request.GetOperation()),
		Kind: request.GetKind().GetKind(), Name: request.GetName(),
	}}
	if rules.Namespaced(request) {
		item.Namespace = request.GetNamespace()
	}
	var filter redact.Filter
	denied := false
	for _, result := range results {
		outcomes := filter.Outcomes(result.Outcomes)
		decision := result.Decision
		if slices.ContainsFunc(outcomes, func(o verdict.Outcome) bool { return o.SawSecrets }) {
			decision = verdict.Decide(result.Route.Role, outcomes)
		}
		if result.Route.Role == routing.Mutate {
			item.mutated = result.Object
		}
		item.outcomes = append(item.outcomes, result.Outcomes...)
		for _, warning := range decision.Warnings {
			if !slices.Contains(item.Warnings, warning) { // The apiserver sends each once.
				item.Warnings = append(item.Warnings, warning)
			}
		}
		if item.refusal == nil {
			item.refusal = decision.Refusal
		}
		for i := range outcomes {
			call := newCall(r, result.Route.Phase(), &outcomes[i])
			call.RanWith = ranWith(outcomes, i)
			item.Calls = append(item.Calls, call)
			denied = denied || call.GetEnforced() && outcomes[i].Result() == verdict.Denied
		}
	}
	item.Allowed = item.refusal == nil
	if !item.Allowed {
		status, _ := json.Marshal(item.refusal) // It holds only strings and numbers.
		item.Status = string(status)
		item.failed = !denied
	}

	before := r.View(r.Object, 0)
	after := r.View(item.mutated, 0)
	if patch := jsondoc.Diff(before, after); len(patch) > 0 && !filter.Tainted {
		item.Patch = operations(patch)
		item.original = before.Bytes()
		item.Object = string(after.Bytes())
	}
	item.withheld = filter.Tainted
	return item
}

func newCall(r *review.Review, phase string, o *verdict.Outcome) *gatewayv1.Call {
	call := &gatewayv1.Call{
		Backend: o.Backend, Phase: phase, Mode: string(o.Mode), Outcome: string(o.Result()),
		Enforced: o.Enforced(),
		Message:  o.Message(), Paths: o.Changes.Paths(), Milliseconds: float64(o.Took.Microseconds()) / 1000,
		Reads: o.View.Pointers(), ViewMissed: o.ViewMissed, PodTemplate: o.PodTemplate,
	}
	if !r.HoldsSecrets() {
		call.Patch = operations(o.Changes)
	}
	for _, f := range redact.Findings(o) {
		call.Findings = append(call.Findings, &gatewayv1.Finding{
			Rule: f.Rule, Severity: f.Severity, Message: f.Message, Field: f.Field,
		})
	}
	for _, w := range o.Waived {
		call.Waived = append(call.Waived, &gatewayv1.Waiver{Rule: redact.Name(w.Rule), Exception: w.Exception})
	}
	return call
}

// helpOf returns the spec.help of a backend that was called.
func (item *Item) helpOf(backend string) string {
	for i := range item.outcomes {
		if item.outcomes[i].Backend == backend {
			return item.outcomes[i].Help
		}
	}
	return ""
}

// ranWith returns the other mutators of an outcome's wave.
func ranWith(outcomes []verdict.Outcome, i int) (names []string) {
	for j := range outcomes {
		if j != i && outcomes[j].Wave > 0 && outcomes[j].Wave == outcomes[i].Wave {
			names = append(names, outcomes[j].Backend)
		}
	}
	return names
}

func operations(patch jsondoc.Patch) []*gatewayv1.PatchOperation {
	out := make([]*gatewayv1.PatchOperation, len(patch))
	for i, o := range patch {
		out[i] = &gatewayv1.PatchOperation{Op: string(o.Op), Path: o.Path.String(), Value: string(o.Value.Bytes())}
	}
	return out
}

// judges returns the backends that gave a verdict, each once.
func (item *Item) judges() (names []string) {
	for _, call := range item.Calls {
		if call.GetOutcome() != string(verdict.Failed) {
			names = append(names, call.GetBackend())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
