package gatekeeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
	"github.com/admitgate/admitgate/internal/params/regoparams"
)

// bundledName is that of the backend that runs Rego.
const bundledName = "rego"

type constraintObject struct {
	header `json:",inline"`
	Spec   struct {
		enforcement `json:",inline"`
		Parameters  any `json:"parameters"`
		Match       struct {
			regoparams.Match `json:",inline"`
			Source           string `json:"source"`
		} `json:"match"`
	} `json:"spec"`
}

// converter turns the constraints of one input into Backends.
type converter struct {
	all       importer.Objects
	templates map[string]importer.Object
	installed *installation
	options   importer.Options
}

// convert gives r a Backend, or a note on why the constraint needs none, or returns why it is left out.
func (c converter) convert(o importer.Object, r *importer.Result) error {
	var constraint constraintObject
	if err := importer.Decode(o.Document, &constraint); err != nil {
		return err
	}
	if o.Name() == "" {
		return errors.New("it has no name")
	}
	written, found := c.templates[kindOf(o)]
	if !found {
		return errors.New("its template is not in the input. Add it: kubectl get constrainttemplates -o yaml")
	}
	t, err := newTemplate(written)
	if err != nil {
		return err
	}
	params, err := c.params(&constraint, t, r)
	if err != nil {
		return err
	}
	policy := importer.Policy{Name: o.Name(), Bundled: bundledName, Params: params, Spec: c.installed.backendSpec()}
	policy.Spec.Mode, err = constraint.Spec.mode(t, r)
	if err != nil {
		return err
	}
	if len(params.Inventory.Kinds) > 0 {
		policy.Spec.Include = []apis.Include{apis.Cluster}
	}
	// A wildcard in the rules may stand for an unknown kind. It earns no grant for Secrets that the kinds leave out.
	if selectsSecrets(params.Match.Kinds) {
		policy.Rules = params.MatchRules
	}
	if t.hasCEL {
		r.Note("its template also has CEL, which Gatekeeper prefers. The Backend runs the Rego, " +
			"so a message may be worded differently")
	}
	return importer.NewBackend(policy, c.options, r)
}

func (c converter) params(constraint *constraintObject, t *template, r *importer.Result) (regoparams.Params, error) {
	spec := &constraint.Spec
	p := regoparams.Params{Name: constraint.Metadata.Name, Source: t.source.Source, Match: spec.Match.Match}
	parameters, err := t.schema.apply(spec.Parameters)
	if err == nil && parameters != nil {
		p.Parameters, err = json.Marshal(parameters)
	}
	if err != nil {
		return p, err
	}
	switch source := spec.Match.Source; {
	case source == "Generated":
		return p, errors.New("it matches only what an ExpansionTemplate generates, and import does not convert those")
	case source != "" && source != "All" && source != "Original":
		return p, fmt.Errorf("match.source: %q is not All, Original or Generated", source)
	}
	if err := p.Match.Validate(); err != nil {
		return p, fmt.Errorf("match.%w", err)
	}
	excluded := c.installed.excludedFrom(webhookProcess)
	// Config's exclusions also compare the empty namespace of a cluster-scoped object.
	if slices.ContainsFunc(excluded, func(glob regoparams.Glob) bool { return glob.Matches("") }) {
		return p, errors.New(`the Config excludes "*" or "" from the webhook, which takes in cluster-scoped objects`)
	}
	for _, glob := range excluded {
		if !slices.Contains(p.Match.ExcludedNamespaces, glob) {
			p.Match.ExcludedNamespaces = append(p.Match.ExcludedNamespaces, glob)
		}
	}
	if p.MatchRules, err = c.rules(p.Match, t, r); err != nil {
		return p, err
	}
	if t.source.readsInventory() {
		p.Inventory, err = c.inventory(t, r)
	}
	return p, err
}
