package importer

import (
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/internal/params/celparams"
	"github.com/admitgate/admitgate/internal/rules"
)

// CELParams are the params of the bundled cel, as import builds them.
type CELParams celparams.Params

// CELValidation converts a validation of a ValidatingAdmissionPolicy.
func CELValidation(name string, v registrationv1.Validation) celparams.Validation {
	return celparams.Validation{
		Name: name, Expression: v.Expression, Message: v.Message, MessageExpression: v.MessageExpression,
		Reason: ptr.Deref(v.Reason, ""),
	}
}

// CELMutations converts the mutations of a MutatingAdmissionPolicy, and names each for its index.
func CELMutations(mutations []registrationv1.Mutation) (converted []celparams.Mutation, err error) {
	for i, m := range mutations {
		mutation := celparams.Mutation{Name: fmt.Sprintf("mutation-%d", i), PatchType: m.PatchType}
		switch {
		case m.PatchType == registrationv1.PatchTypeJSONPatch && m.JSONPatch != nil:
			mutation.Expression = m.JSONPatch.Expression
		case m.PatchType == registrationv1.PatchTypeApplyConfiguration && m.ApplyConfiguration != nil:
			mutation.Expression = m.ApplyConfiguration.Expression
		default:
			return nil, fmt.Errorf("mutations[%d]: needs the patchType JSONPatch with jsonPatch, "+
				"or ApplyConfiguration with applyConfiguration", i)
		}
		converted = append(converted, mutation)
	}
	return converted, nil
}

// Clone returns a copy whose expressions can be changed.
func (p *CELParams) Clone() *CELParams {
	clone := *p
	clone.MatchConditions = slices.Clone(p.MatchConditions)
	clone.Lookups = slices.Clone(p.Lookups)
	clone.Variables = slices.Clone(p.Variables)
	clone.Validations = slices.Clone(p.Validations)
	clone.Mutations = slices.Clone(p.Mutations)
	clone.AuditAnnotations = slices.Clone(p.AuditAnnotations)
	return &clone
}

// Expressions yields each expression with the path of its field.
func (p *CELParams) Expressions() iter.Seq2[string, *string] {
	var paths []string
	var texts []*string
	add := func(path string, i int, text *string) {
		paths = append(paths, fmt.Sprintf(path, i))
		texts = append(texts, text)
	}
	for i := range p.Variables {
		add("variables[%d].expression", i, &p.Variables[i].Expression)
	}
	for i := range p.MatchConditions {
		add("matchConditions[%d].expression", i, &p.MatchConditions[i].Expression)
	}
	for i := range p.Validations {
		add("validations[%d].expression", i, &p.Validations[i].Expression)
		if p.Validations[i].MessageExpression != "" {
			add("validations[%d].messageExpression", i, &p.Validations[i].MessageExpression)
		}
	}
	for i := range p.Mutations {
		add("mutations[%d].expression", i, &p.Mutations[i].Expression)
	}
	for i := range p.AuditAnnotations {
		add("auditAnnotations[%d].valueExpression", i, &p.AuditAnnotations[i].ValueExpression)
	}
	return func(yield func(string, *string) bool) {
		for i := range paths {
			if !yield(paths[i], texts[i]) {
				return
			}
		}
	}
}

// NewCELBackend is NewBackend for a policy on cel. It refuses params that cel would, and grants what they need.
func NewCELBackend(p Policy, params *CELParams, options Options, r *Result) error {
	authorizes, err := params.check()
	if err != nil {
		return err
	}
	if options.CompileCEL != nil {
		if err := params.compile(options.CompileCEL); err != nil {
			return fmt.Errorf("cel would refuse it: %w", err)
		}
	}
	if authorizes || len(params.Lookups) > 0 {
		p.Spec.Include = append(p.Spec.Include, apis.Cluster)
	}
	if authorizes {
		r.Note("it is granted Cluster, to ask the authorizer: set the chart's value backends.cel.authorizer")
	}
	if len(params.Lookups) > 0 {
		r.Note("it is granted Cluster, to look up %s in a cache that may be a moment behind: "+
			"add that to the chart's value backends.cel.lookups", strings.Join(resourcesOf(params.Lookups), ", "))
	}
	if len(params.Mutations) > 0 {
		// In every engine a later policy overwrites an earlier one silently.
		p.Spec.Mutation.OnConflict = apis.AllowOnConflict
	}
	p.Bundled = CEL
	p.Params = params
	return NewBackend(p, options, r)
}

// compile returns why cel would refuse the params. cel finds a mutation that needs the schema of a custom resource only
// if no rule names a built-in group, so mutations that may meet a custom resource are also compiled for one alone.
func (p *CELParams) compile(compileCEL func(params []byte) error) error {
	variants := []*CELParams{p}
	if i := slices.IndexFunc(p.MatchConstraints.ResourceRules, coversCustomResources); i >= 0 && len(p.Mutations) > 0 {
		rule := p.MatchConstraints.ResourceRules[i]
		rule.APIGroups = []string{"example.com"}
		custom := *p
		custom.MatchConstraints.ResourceRules = []namedRule{rule}
		variants = append(variants, &custom)
	}
	for _, variant := range variants {
		text, err := json.Marshal(variant)
		if err == nil {
			err = compileCEL(text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// coversCustomResources takes a rule that names its resources in every group to mean the built-in ones.
func coversCustomResources(rule namedRule) bool {
	return slices.ContainsFunc(rule.APIGroups, func(group string) bool {
		if group == rules.Any {
			return slices.ContainsFunc(rule.Resources, match.IsWildcard)
		}
		return !scheme.Scheme.IsGroupRegistered(group)
	})
}

func resourcesOf(lookups []celparams.Lookup) (resources []string) {
	for _, lookup := range lookups {
		resources = append(resources, lookup.Resource)
	}
	slices.Sort(resources)
	return slices.Compact(resources)
}
