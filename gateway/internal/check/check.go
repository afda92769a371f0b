// Package check decides manifests and captured reviews with the real dispatcher and no cluster.
package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/backend"
	"github.com/admitgate/admitgate/gateway/internal/config"
	"github.com/admitgate/admitgate/gateway/internal/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
)

// Report is the result of a check. Its JSON form is that of -o json.
type Report struct {
	Allowed bool   `json:"allowed"`
	Items   []Item `json:"items"`
	// Notes say what the check could not know.
	Notes []string `json:"notes,omitempty"`
}

// Item is the decision on one object. Secret values in it are blank.
type Item struct {
	Source    string `json:"source"`
	Operation string `json:"operation"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`

	Allowed  bool            `json:"allowed"`
	Status   *metav1.Status  `json:"status,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	Calls    []Call          `json:"calls"`
	Patch    json.RawMessage `json:"patch,omitempty"`
	// Object is the object as mutated, if it was.
	Object json.RawMessage `json:"object,omitempty"`

	original []byte
	failed   bool // refused by failures alone
}

// Call is one backend's part in a decision.
type Call struct {
	Backend string         `json:"backend"`
	Phase   string         `json:"phase"`
	Outcome verdict.Result `json:"outcome"`
	// Enforced is false for an outcome that the mode or the failure policy sets aside.
	Enforced bool     `json:"enforced"`
	Message  string   `json:"message,omitempty"`
	Paths    []string `json:"paths,omitempty"`
}

// Run decides each document as a dry run.
func Run(ctx context.Context, backends []*backend.Backend, simulation review.Simulation, documents []manifest.Document) (*Report, error) {
	report := &Report{Allowed: true, Items: []Item{}}
	in := &input{simulation: &simulation, note: report.note}
	reviews, err := in.read(documents)
	if err != nil {
		return nil, err
	}
	for _, b := range backends {
		if !b.Known() {
			report.note(fmt.Sprintf("%s fails open and was not called, as its rules are not known: %v", b.Name(), b.Problem))
		}
	}
	dispatcher := dispatch.New(in)
	dispatcher.SetBackends(backends)
	for i, r := range reviews {
		results, err := dispatcher.Simulate(ctx, r, config.MaxTimeout)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		item := newItem(documents[i].Source, r, results)
		report.Items, report.Allowed = append(report.Items, item), report.Allowed && item.Allowed
	}
	return report, nil
}

func (r *Report) note(text string) {
	if !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

// Err returns an error if an object was refused for want of a verdict.
func (r *Report) Err() error {
	if i := slices.IndexFunc(r.Items, func(item Item) bool { return item.failed }); i >= 0 {
		return fmt.Errorf("%s: %s", r.Items[i].Source, r.Items[i].Status.Message)
	}
	return nil
}

func newItem(source string, r *review.Review, results []*dispatch.Result) Item {
	request := r.Request
	item := Item{
		Source: source, Operation: rules.OperationName(request.GetOperation()),
		Kind: request.GetKind().GetKind(), Name: request.GetName(), Calls: []Call{},
	}
	if rules.Namespaced(request) {
		item.Namespace = request.GetNamespace()
	}
	denied := false
	for _, result := range results {
		item.Warnings = append(item.Warnings, result.Decision.Warnings...)
		if item.Status == nil {
			item.Status = result.Decision.Refusal
		}
		for _, o := range result.Outcomes {
			enforced := o.Mode == config.Enforce && (o.Failure == nil || o.FailsClosed)
			denied = denied || enforced && o.Result() == verdict.Denied
			item.Calls = append(item.Calls, Call{
				Backend: o.Backend, Phase: result.Route.Phase(), Outcome: o.Result(),
				Enforced: enforced, Message: o.Message(), Paths: o.Changes.Paths(),
			})
		}
	}
	item.Allowed, item.failed = item.Status == nil, item.Status != nil && !denied

	before, after := r.View(r.Object, 0), r.View(results[len(results)-1].Object, 0)
	if item.Patch = jsondoc.Diff(before, after).Bytes(); item.Patch != nil {
		item.original, item.Object = before.Bytes(), after.Bytes()
	}
	return item
}
