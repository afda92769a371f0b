package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/cases"
	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Suite is the result of some cases.
type Suite struct {
	report *Report
	// trials has one for each item of the report.
	trials []trial
	// untested has the validators, and the validations in their params, that no case made deny.
	untested []string
}

// trial is a case, and how it failed if it did.
type trial struct {
	*cases.Case
	// result is the object that the case's own result is compared with.
	result *jsondoc.Value
	err    error
	// leftOut has a line for each backend that was not called although its rules cover the case.
	leftOut []string
}

// Test takes each case through all the backends, alone. An error means that the cases could not be run.
func Test(ctx context.Context, backends []*backend.Backend, all []*cases.Case, options Options) (*Suite, error) {
	options.OmitSkipped = false
	in := newInput(options)
	if err := in.prepare(backends); err != nil {
		return nil, err
	}
	s := &Suite{report: in.Report}
	for _, c := range all {
		if err := in.stage(ctx, c); err != nil {
			return nil, fmt.Errorf("%s: %w", c.Document.Source, err)
		}
		p, err := in.newReplay(c)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Document.Source, err)
		}
		in.replay = p
		item, err := in.decide(ctx, c.Document, c.Review)
		if err != nil {
			return nil, err
		}
		in.add(item)
		result := in.resultOf(c, &item)
		s.trials = append(s.trials, trial{c, result, in.compare(c, &item, result), in.leftOut(ctx, &item)})
	}
	s.untested = untested(in.backends, in.Items)
	return s, nil
}

// Note adds to what is printed after the cases.
func (s *Suite) Note(texts ...string) {
	s.report.Note(texts...)
}

// Failed returns the number of cases that failed.
func (s *Suite) Failed() (n int) {
	for _, t := range s.trials {
		if t.err != nil {
			n++
		}
	}
	return n
}

// stage vets a case, and makes its Namespace, its parent and its other objects all that there is.
func (in *input) stage(ctx context.Context, c *cases.Case) error {
	if c.Backend != "" && !slices.ContainsFunc(in.backends, func(b *backend.Backend) bool {
		return b.Name() == c.Backend
	}) {
		return fmt.Errorf("backend: there is no Backend %q", c.Backend)
	}
	request := c.Review.Request
	if !isReview(&c.Document) {
		if err := in.decodeCase(ctx, c); err != nil {
			return err
		}
	}
	namespace, err := caseNamespace(c)
	if err != nil {
		return err
	}
	parent, err := named("parent", c.Want.GetParent(), keyOf(request).name)
	if err != nil {
		return err
	}
	in.forget()
	in.objects[keyOf(request)] = parent
	in.objects[namespaceKey(request.GetNamespace())] = namespace
	return in.stageObjects(ctx, c, namespace)
}

// stageObjects stores a case's other objects, and then what its own fields say is stored.
func (in *input) stageObjects(ctx context.Context, c *cases.Case, namespace *jsondoc.Value) error {
	for _, object := range c.Objects {
		in.Simulation.Learn(object)
	}
	for i := range c.Objects {
		other, err := in.decode(ctx, &c.Document, fmt.Sprint("objects.", i))
		if err != nil {
			return fmt.Errorf("objects[%d]: %w", i, err)
		}
		in.remember(other)
	}
	if c.Want.GetNamespaceObject() != nil {
		namespace = namespace.WithDefaults(jsondoc.Format(`{"apiVersion":"v1","kind":"Namespace"}`))
		in.publish(&backendv1.Request{Resource: &backendv1.GroupVersionResource{Resource: "namespaces"}}, namespace)
	}
	if c.Review.Request.GetSubResource() == "" {
		in.publish(c.Review.Request, c.Review.OldObject)
	}
	return nil
}

// caseNamespace returns the Namespace that a case gives, or is about, or else a plain one.
func caseNamespace(c *cases.Case) (*jsondoc.Value, error) {
	name := c.Review.Request.GetNamespace()
	namespace, err := named("namespaceObject", c.Want.GetNamespaceObject(), name)
	if err != nil {
		return nil, err
	}
	if keyOf(c.Review.Request) == namespaceKey(name) && c.Want.GetNamespaceObject() == nil {
		namespace = cmp.Or(c.Review.OldObject, namespace)
	}
	return namespace.With(jsondoc.Pointer{"metadata", "labels", corev1.LabelMetadataName}, jsondoc.NewString(name)), nil
}

// named returns an object that a case may give, or else a plain one, with the name that the request needs.
func named(field string, data []byte, name string) (*jsondoc.Value, error) {
	object, err := jsondoc.ParseOptional(data)
	given := object.Get("metadata", "name").Text()
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", field, err)
	case object != nil && object.Get("metadata").Kind() != jsondoc.Object:
		return nil, fmt.Errorf("%s: must be an object with metadata", field)
	case given != "" && given != name:
		return nil, fmt.Errorf("%s: is named %q, but the request needs %q", field, given, name)
	}
	return cmp.Or(object, jsondoc.NewObject()).With(jsondoc.Pointer{"metadata", "name"}, jsondoc.NewString(name)), nil
}

// compare returns how a decision differs from what its case expects. A failed call never passes,
// whatever the failure policy.
func (in *input) compare(c *cases.Case, item *Item, result *jsondoc.Value) error {
	var denials []*verdict.Outcome
	for i := range item.outcomes {
		o := &item.outcomes[i]
		if o.Failure != nil || len(o.FailedRules()) > 0 {
			return fmt.Errorf("%s could not judge all of it", o.Backend)
		}
		if o.Result() == verdict.Denied && o.Refuses() != c.Unenforced && (c.Backend == "" || c.Backend == o.Backend) {
			denials = append(denials, o)
		}
	}
	switch {
	case !in.covers(c.Review.Request): // A case may show that an exempt namespace is spared.
		return errors.New("no Backend's rules cover it")
	case c.Unenforced && !item.GetAllowed():
		return errors.New("expected a denial that is not enforced, but the request was refused")
	case len(denials) == 0 && !item.GetAllowed():
		return fmt.Errorf("expected a denial by %s, but only others refused it", c.Backend)
	case len(denials) == 0:
		return withUnenforcedDenial(c.Compare(nil, result), c, item)
	}
	var err error
	for _, o := range denials {
		standing := &backendv1.Verdict{Result: o.Verdict.GetResult(), Findings: unwaived(o)}
		err = c.Compare(standing, result)
		if err == nil {
			break
		}
	}
	return err
}

// withUnenforcedDenial adds advice to the error of a case that expects a refusal, if a backend denied without refusing.
func withUnenforcedDenial(err error, c *cases.Case, item *Item) error {
	if err == nil || c.Want.GetOutcome() != backendv1.Outcome_OUTCOME_DENIED {
		return err
	}
	for i := range item.outcomes {
		if o := &item.outcomes[i]; o.Result() == verdict.Denied && (c.Backend == "" || c.Backend == o.Backend) {
			return fmt.Errorf(`%w: %s denied it in the mode %s. To expect that, add "enforced: false" to the case`,
				err, o.Backend, o.Mode)
		}
	}
	return err
}

func unwaived(o *verdict.Outcome) (findings []*backendv1.Finding) {
	waived := map[int]bool{}
	for _, w := range o.Waived {
		waived[w.Finding] = true
	}
	for i, finding := range o.Verdict.GetFindings() {
		if !waived[i] {
			findings = append(findings, finding)
		}
	}
	return findings
}

// untested names each validator that denied none of the items, and each such validation in a Backend's params.
func untested(backends []*backend.Backend, items []Item) (names []string) {
	denied := map[string]bool{}
	for _, item := range items {
		for i := range item.outcomes {
			o := &item.outcomes[i]
			if o.Result() != verdict.Denied {
				continue
			}
			denied[o.Backend] = true
			for _, finding := range unwaived(o) {
				denied[o.Backend+"/"+finding.GetRule()] = true
			}
		}
	}
	for _, b := range backends {
		var all []string
		if b.Plays(routing.Validate) {
			all = append(all, b.Name())
		}
		params, _ := jsondoc.ParseOptional(b.Params) // The Backend was decoded from JSON.
		for _, validation := range params.Get("validations").Items() {
			if name := validation.Get("name").Text(); name != "" {
				all = append(all, b.Name()+"/"+name)
			}
		}
		names = append(names, slices.DeleteFunc(all, func(name string) bool { return denied[name] })...)
	}
	return names
}
