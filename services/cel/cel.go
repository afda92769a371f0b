// Package cel is the bundled backend that validates and mutates requests with CEL expressions.
package cel

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/cel-go/common/types/ref"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	kjson "sigs.k8s.io/json"

	"github.com/admitgate/admitgate/internal/params/celparams"
	"github.com/admitgate/admitgate/services/cel/internal/celjson"
	"github.com/admitgate/admitgate/services/cel/internal/derive"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/cel/internal/vars"
	"github.com/admitgate/admitgate/services/lookup"
	"github.com/admitgate/admitgate/services/sdk"
)

// params are what a Backend gives cel.
type params celparams.Params

// resources is what all the policies of one server share.
type resources struct {
	// capacity is the memory and the CPU for evaluations.
	capacity *meter.Resources
	// cluster holds the caches of the look-ups.
	cluster *lookup.Cluster[ref.Val]
}

func newResources() *resources {
	return &resources{capacity: meter.NewResources()}
}

// New returns the backend without a cluster. Its look-ups and its authorizer fail.
func New() *sdk.Backend {
	return NewWithLookups(context.Background(), &lookup.Options{})
}

// NewWithLookups returns the backend for the cluster that the options name. Its caches end with ctx.
func NewWithLookups(ctx context.Context, options *lookup.Options) *sdk.Backend {
	shared := newResources()
	shared.cluster = lookup.New(ctx, options, decodeLookedUp)
	b := sdk.NewWithParams(func(spec params) ([]sdk.Handler, error) { return setup(spec, shared) })
	b.DenyOversize = true
	b.Streaming = true
	b.ReuseAnswers = reuseFor
	return b
}

// CheckParams returns why the backend would refuse some params. It reads no cluster.
func CheckParams(data []byte) error {
	var spec params
	faults, err := kjson.UnmarshalStrict(data, &spec)
	if err := errors.Join(append(faults, err)...); err != nil {
		return fmt.Errorf("params: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	shared := newResources()
	shared.cluster = lookup.New(ctx, &lookup.Options{}, decodeLookedUp)
	_, err = setup(spec, shared)
	return err
}

// setup returns handlers only for the roles that the params have expressions for.
func setup(spec params, shared *resources) ([]sdk.Handler, error) {
	p, err := newPolicy(spec, shared)
	if err != nil {
		return nil, fmt.Errorf("params.%w", err)
	}
	reads := p.reads()
	var handlers []sdk.Handler
	for _, role := range []struct {
		rules   []registrationv1.NamedRuleWithOperations
		handler func(sdk.Match) sdk.Handler
	}{
		{spec.validatorRules(), func(m sdk.Match) sdk.Handler { return sdk.RawValidator(m, p.validate) }},
		{spec.mutatorRules(), func(m sdk.Match) sdk.Handler { return sdk.RawMutator(m, p.mutate) }},
	} {
		if len(role.rules) == 0 {
			continue
		}
		match, err := matchOf(role.rules...)
		if err != nil {
			return nil, err
		}
		// The rules are the operator's own word on what is checked, so what pinned
		// rules send beyond them is allowed.
		handlers = append(handlers, role.handler(match.Include(p.includes()...).Reads(reads...)),
			role.handler(sdk.Undeclared().Reads(reads...)))
	}
	handlers[0] = handlers[0].WithMemory(p.bytes).WithCheck(p.checkCluster).NotReusable(p.whyNotAnonymous())
	return handlers, nil
}

// includes returns what the gateway must be asked for.
func (p *policy) includes() (includes []sdk.Include) {
	if p.usage.Uses(vars.Namespace) {
		includes = append(includes, sdk.IncludeNamespace)
	}
	if p.usage.Uses(vars.Parent) {
		includes = append(includes, sdk.IncludeParent)
	}
	if p.usage.ReadsCluster() {
		includes = append(includes, sdk.IncludeCluster)
	}
	return includes
}

func (spec params) validatorRules() (rules []registrationv1.NamedRuleWithOperations) {
	shared := len(spec.AuditAnnotations) > 0
	for _, v := range spec.Validations {
		rules = append(rules, v.MatchRules...)
		shared = shared || len(v.MatchRules) == 0
	}
	if shared {
		return append(rules, spec.MatchConstraints.ResourceRules...)
	}
	return rules
}

func (spec params) mutatorRules() (rules []registrationv1.NamedRuleWithOperations) {
	for _, m := range spec.Mutations {
		rules = append(rules, m.RulesOr(spec.MatchConstraints.ResourceRules)...)
	}
	return rules
}

// check returns what is wrong with the params as a whole.
func (spec params) check() error {
	switch {
	case spec.Dialect != "" && !isNative(spec.Dialect):
		return fmt.Errorf("dialect: %q is not %s, %s or %s", spec.Dialect, celparams.ValidatingDialect,
			celparams.MutatingDialect, celparams.KyvernoDialect)
	case len(spec.Validations)+len(spec.Mutations)+len(spec.AuditAnnotations) == 0:
		return errors.New("validations: must not be empty, unless there are mutations or auditAnnotations")
	case len(spec.AuditAnnotations) > 0 && len(spec.Validations)+len(spec.MatchConstraints.ResourceRules) == 0:
		return errors.New("matchConstraints.resourceRules: must not be empty, since there is no validation")
	}
	return nil
}

// newPolicy returns an error that starts with the field at fault.
func newPolicy(spec params, shared *resources) (*policy, error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	c, err := newCompiler(spec.Dialect)
	if err != nil {
		return nil, err
	}
	p := &policy{
		native: isNative(spec.Dialect), kyverno: spec.Dialect == celparams.KyvernoDialect,
		denyOnError: spec.DenyOnError,
		params:      celjson.Decode(spec.Params), variables: c.variables, lookups: c.lookups, resources: shared,
		usage: derive.Usage{},
	}
	p.shared, err = newRuleList(spec.MatchConstraints.ResourceRules)
	if err != nil {
		return nil, fmt.Errorf("matchConstraints.resourceRules: %w", err)
	}
	p.excluded, err = newRuleList(spec.MatchConstraints.ExcludeResourceRules)
	if err != nil {
		return nil, fmt.Errorf("matchConstraints.excludeResourceRules: %w", err)
	}
	for i, declared := range spec.Lookups {
		if err := c.declareLookup(declared); err != nil {
			return nil, fmt.Errorf("lookups[%d].%w", i, err)
		}
	}
	for i, variable := range spec.Variables {
		if err := c.declare(variable); err != nil {
			return nil, fmt.Errorf("variables[%d].%w", i, err)
		}
	}
	for i, condition := range spec.MatchConditions {
		if err := p.addCondition(c, condition); err != nil {
			return nil, fmt.Errorf("matchConditions[%d].%w", i, err)
		}
	}
	for i, validation := range spec.Validations {
		if err := p.addValidation(c, validation); err != nil {
			return nil, fmt.Errorf("validations[%d].%w", i, err)
		}
	}
	for i, mutation := range spec.Mutations {
		if err := p.addMutation(c, mutation, spec.MatchConstraints.ResourceRules); err != nil {
			return nil, fmt.Errorf("mutations[%d].%w", i, err)
		}
	}
	for i, annotation := range spec.AuditAnnotations {
		if err := p.addAnnotation(c, annotation); err != nil {
			return nil, fmt.Errorf("auditAnnotations[%d].%w", i, err)
		}
	}
	for i, declared := range spec.Lookups {
		if err := p.lookups[declared.Name].bind(shared.cluster, p.usage); err != nil {
			return nil, fmt.Errorf("lookups[%d]: in %q, %w", i, declared.Name, err)
		}
	}
	p.readsCluster = p.usage.ReadsCluster()
	p.bytes = c.budget.Bytes() + meter.Measure(p.params).Bytes()
	return p, nil
}

func (p *policy) addCondition(c *compiler, spec registrationv1.MatchCondition) error {
	if slices.ContainsFunc(p.conditions, func(other condition) bool { return other.name == spec.Name }) {
		return fmt.Errorf("name: %q is given twice", spec.Name)
	}
	added, err := newCondition(c, spec)
	if err != nil {
		return err
	}
	p.conditions = append(p.conditions, added)
	p.usage.Add(added.derived.Usage)
	return nil
}

// addValidation comes after the conditions, since each finding depends on them too.
func (p *policy) addValidation(c *compiler, spec celparams.Validation) error {
	if slices.ContainsFunc(p.validations, func(other *validation) bool { return other.Name == spec.Name }) {
		return fmt.Errorf("name: %q is given twice", spec.Name)
	}
	if p.native {
		spec = withNativeDefaults(spec)
	}
	v, err := newValidation(c, spec, p.shared)
	if err != nil {
		return err
	}
	v.native = p.native
	used := v.usage()
	for _, condition := range p.conditions {
		used.Add(condition.derived.Usage)
	}
	v.reads = used.FindingReads()
	p.validations = append(p.validations, v)
	p.usage.Add(used)
	if err := c.budget.AddPlaces(maps.Keys(used)); err != nil {
		return fmt.Errorf("expression: in %q, %w", spec.Name, err)
	}
	return nil
}

func (p *policy) addMutation(
	c *compiler, spec celparams.Mutation, shared []registrationv1.NamedRuleWithOperations,
) error {
	if slices.ContainsFunc(p.mutations, func(other *mutation) bool { return other.name == spec.Name }) {
		return fmt.Errorf("name: %q is given twice", spec.Name)
	}
	m, err := newMutation(c, spec, shared)
	if err != nil {
		return err
	}
	p.usage.Add(m.derived.Usage.AfterWritesOf(p.usage))
	p.mutations = append(p.mutations, m)
	return nil
}

func (p *policy) addAnnotation(c *compiler, spec registrationv1.AuditAnnotation) error {
	if slices.ContainsFunc(p.annotations, func(other annotation) bool { return other.key == spec.Key }) {
		return fmt.Errorf("key: %q is given twice", spec.Key)
	}
	added, err := newAnnotation(c, spec)
	if err != nil {
		return err
	}
	p.annotations = append(p.annotations, added)
	p.usage.Add(added.derived.Usage)
	return nil
}
