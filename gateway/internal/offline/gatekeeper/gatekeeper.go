// Package gatekeeper imports Gatekeeper's constraints as Backends on the bundled rego, and reads its test suites.
// It follows Gatekeeper's source at commit dd8507e, as the matching and input.review of rego do.
package gatekeeper

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
)

// Gatekeeper's API groups.
const (
	templateGroup   = "templates.gatekeeper.sh"
	constraintGroup = "constraints.gatekeeper.sh"
	configGroup     = "config.gatekeeper.sh"
	syncSetGroup    = "syncset.gatekeeper.sh"
	mutationGroup   = "mutations.gatekeeper.sh"
	expansionGroup  = "expansion.gatekeeper.sh"
)

var (
	errMutator   = errors.New("import does not convert Gatekeeper's mutators: write it as a mutation of cel")
	errExpansion = errors.New("import does not convert an ExpansionTemplate. The nearest is podTemplates: Enforce " +
		"on the Backends that judge Pods")
)

// Import is the importer.Format of Gatekeeper. It gives a Backend for each constraint.
func Import(all importer.Objects, options importer.Options) ([]*importer.Result, error) {
	templates, err := readTemplates(all)
	if err != nil {
		return nil, err
	}
	constraints := inGroup(all, constraintGroup)
	results, err := importConstraints(constraints, templates, all, options)
	if err != nil {
		return nil, err
	}
	for _, o := range inGroup(all, templateGroup) {
		if slices.ContainsFunc(constraints, func(c importer.Object) bool { return kindOf(c) == definedKind(o) }) {
			continue
		}
		r := &importer.Result{Source: sourceOf(o)}
		if len(constraints) == 0 {
			r.Lost = errors.New("the input has no constraint, and without one a template does nothing. " +
				"Add them: kubectl get constraints -o yaml")
		} else {
			r.Note("skipped: it has no constraint")
		}
		results = append(results, r)
	}
	for _, o := range inGroup(all, expansionGroup) {
		results = append(results, &importer.Result{Source: sourceOf(o), Lost: errExpansion})
	}
	for _, o := range inGroup(all, mutationGroup) {
		results = append(results, &importer.Result{Source: sourceOf(o), Lost: errMutator})
	}
	return results, nil
}

// importConstraints returns a result for each constraint, and then those for the installation.
func importConstraints(
	constraints []importer.Object, templates map[string]importer.Object, all importer.Objects, options importer.Options,
) (results []*importer.Result, err error) {
	if len(constraints) == 0 {
		return nil, nil
	}
	installed, err := readInstallation(all)
	if err != nil {
		return nil, err
	}
	c := converter{all: all, templates: templates, installed: installed, options: options}
	for i, o := range constraints {
		r := &importer.Result{Source: sourceOf(o)}
		if i > 0 && r.Source == sourceOf(constraints[i-1]) {
			return nil, fmt.Errorf("%s: %q is in the input twice", o.Source, r.Source)
		}
		if r.Lost = c.convert(o, r); r.Lost != nil {
			r.Notes = nil
		}
		results = append(results, r)
	}
	if slices.ContainsFunc(results, func(r *importer.Result) bool { return r.Backend != nil }) {
		results = append(results, installed.results()...)
	}
	return results, nil
}

// inGroup returns the objects of an API group, by kind and name.
func inGroup(all importer.Objects, group string) (objects []importer.Object) {
	for kind, ofKind := range all {
		if kind.Group == group {
			objects = append(objects, ofKind...)
		}
	}
	slices.SortStableFunc(objects, func(a, b importer.Object) int { return cmp.Compare(sourceOf(a), sourceOf(b)) })
	return objects
}

func kindOf(o importer.Object) string { return o.Object.Get("kind").Text() }

func sourceOf(o importer.Object) string { return kindOf(o) + "/" + o.Name() }
