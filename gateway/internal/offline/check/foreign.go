package check

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/cases"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// ForeignCase is a case from the test file of another policy engine.
type ForeignCase struct {
	Name string
	// Document is the test file's.
	Document manifest.Document
	// Request is an AdmissionReview. Its object gets no defaults, since the other engine's tests add none.
	Request *jsondoc.Value
	// Objects are all the other objects that the cluster has.
	Objects []*jsondoc.Value
	// Check returns how a decision differs from the expected one.
	Check func(Decision) error
}

// Decision is what the backends made of a ForeignCase.
type Decision struct {
	// Outcomes has one for each call, whatever the backend's mode.
	Outcomes []verdict.Outcome
	// Object is the request's object after the mutators.
	Object *jsondoc.Value
}

// ResultError is the error of a ForeignCase whose object is not the expected one. The suite shows the difference.
type ResultError struct{ Want, Got *jsondoc.Value }

func (*ResultError) Error() string { return cases.ErrResult.Error() }

func (*ResultError) Unwrap() error { return cases.ErrResult }

// NewSuite returns a suite with no case.
func NewSuite() *Suite {
	return &Suite{report: newReport()}
}

// AddResult adds a case that made no request. It passes if err is nil.
func (s *Suite) AddResult(name string, document manifest.Document, err error) {
	s.report.Items = append(s.report.Items, Item{})
	s.trials = append(s.trials, trial{
		Case: &cases.Case{Want: &backendv1.Example{Name: name}, Document: document}, err: err,
	})
}

// Run takes each case through the backends, alone, and adds the results. An error means that none could be run.
func (s *Suite) Run(ctx context.Context, backends []*backend.Backend, all []ForeignCase, options Options) error {
	options.OmitSkipped = true
	in := newInput(options)
	if err := in.prepare(backends); err != nil {
		return err
	}
	for _, c := range all {
		item, err := in.decideForeign(ctx, c)
		if err != nil {
			s.AddResult(c.Name, c.Document, err)
			continue
		}
		t := trial{
			Case: &cases.Case{Want: &backendv1.Example{Name: c.Name}, Document: c.Document, Review: item.review},
			err:  c.Check(Decision{Outcomes: item.outcomes, Object: item.mutated}),
		}
		if differs, ok := errors.AsType[*ResultError](t.err); ok {
			t.Result, t.result = differs.Want, differs.Got
		}
		if t.err != nil { // A note may give the cause, such as an exempt namespace.
			s.Note(in.Notes...)
		}
		s.report.add(item)
		s.trials = append(s.trials, t)
	}
	return ctx.Err()
}

func (in *input) decideForeign(ctx context.Context, c ForeignCase) (Item, error) {
	r, err := review.FromDocument(c.Request)
	if err != nil {
		return Item{}, err
	}
	r.Request.DryRun = true
	in.forget()
	for _, object := range c.Objects {
		in.Simulation.Learn(object)
	}
	for _, object := range c.Objects {
		other, err := in.Simulation.Review(object)
		if err != nil {
			return Item{}, fmt.Errorf("one of its other objects: %w", err)
		}
		in.objects[keyOf(other.Request)] = other.Object
		in.publish(other.Request, other.Object)
	}
	// Without mutators, the validators see the object without what a creation adds to it.
	in.replay = &replay{mutated: !slices.ContainsFunc(in.backends, func(b *backend.Backend) bool {
		return b.Plays(routing.Mutate)
	})}
	return in.decide(ctx, manifest.Document{Source: c.Name, Object: c.Request}, r)
}
