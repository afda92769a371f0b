package check

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/conditions"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/manifest"
)

// validation is the result of a check of the Backends alone.
type validation struct {
	backends   []validated
	exceptions int
	wrong      bool
}

// validated is one Backend.
type validated struct {
	name string
	place
	// fault is why it cannot be used, or "".
	fault string
}

// faultyField finds the field that an error names.
var faultyField = regexp.MustCompile(`\b(?:spec\.)?((?:params|matchConditions)(?:\.\w+|\[\d+\])+)`)

// Validate reports each Backend or binding that is wrong or cannot be asked, whatever its mode.
// written has those that come from files.
func Validate(s *reconcile.Snapshot, written map[string]manifest.Document) *Report {
	r := newReport()
	r.validation = &validation{exceptions: len(s.Exceptions)}
	for i := range s.States {
		state := &s.States[i]
		r.addValidated(state.Desired.Name, problemOf(state.Serving, state.Held), written)
		r.validation.wrong = r.validation.wrong || state.Desired.Invalid != nil
	}
	for i := range s.BindingStates {
		state := &s.BindingStates[i]
		r.addValidated(state.Desired.Key(), problemOf(state.Serving, state.Held), written)
		// Without a description there are no rules, by which its failure policy could apply.
		r.validation.wrong = r.validation.wrong || state.Serving == nil
	}
	return r
}

func (r *Report) addValidated(name string, problem error, written map[string]manifest.Document) {
	v := validated{name: name}
	if problem != nil {
		v.fault = verdict.Line(fmt.Sprintf("backend %s: %v", name, problem), maxLine)
		r.Allowed = false
		r.validation.wrong = r.validation.wrong || errors.Is(problem, backend.ErrRefused) ||
			errors.Is(problem, backend.ErrNotInstalled) || errors.Is(problem, apis.ErrWrongRole)
	}
	field := ""
	if match := faultyField.FindStringSubmatch(v.fault); match != nil {
		field = "spec." + match[1]
	}
	if document, ok := written[name]; ok {
		v.place = placeOf(&document, field)
	}
	r.validation.backends = append(r.validation.backends, v)
}

// HasWrongBackend reports whether Validate has found one that is invalid, not installed, or whose params are refused.
func (r *Report) HasWrongBackend() bool {
	return r.validation.wrong
}

func problemOf(inForce *backend.Backend, held error) error {
	if held != nil || inForce == nil {
		return held
	}
	_, _, err := conditions.Attach(inForce, true)
	return errors.Join(err, inForce.Problem)
}

// Idle returns a note for each shadow, each podTemplates without effect, and each exception that waives nothing.
func Idle(s *reconcile.Snapshot) (notes []string) {
	for _, b := range s.Shadows {
		notes = append(notes, fmt.Sprintf("%s judged nothing: it is a shadow of %s.", b.Name(), b.ShadowOf))
	}
	for i := range s.States {
		if state := &s.States[i]; state.HasUnusedPodTemplates() {
			notes = append(notes,
				fmt.Sprintf("%s judged no Pod template: no rule covers the creation of Pods.", state.Desired.Name))
		}
	}
	for _, e := range s.Exceptions {
		switch cause := s.WhyNothingToWaive(e); {
		case e.Invalid != nil:
			notes = append(notes, fmt.Sprintf("The exception %s waives nothing: %v", e.Name, e.Invalid))
		case cause != "":
			notes = append(notes, fmt.Sprintf("The exception %s waives nothing: %s.", e.Name, cause))
		case !time.Now().Before(e.Granted.Expires):
			notes = append(notes, fmt.Sprintf("The exception %s waives nothing: it has expired.", e.Name))
		}
	}
	return notes
}

func (v *validation) err() error {
	var errs []error
	for _, b := range v.backends {
		switch {
		case b.fault != "" && b.file != "":
			errs = append(errs, fmt.Errorf("%s:%d: %s", b.file, b.line, b.fault))
		case b.fault != "":
			errs = append(errs, errors.New(b.fault))
		}
	}
	return errors.Join(errs...)
}

func (v *validation) summary() string {
	valid := 0
	for _, b := range v.backends {
		if b.fault == "" {
			valid++
		}
	}
	return fmt.Sprintf("Valid: %d of %s, with %s. No manifest was given, so no object was judged.", valid,
		count(len(v.backends), "Backend"), count(v.exceptions, "exception"))
}
