package kyverno

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/offline/celtext"
	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
	"github.com/admitgate/admitgate/internal/params/celparams"
)

type clusterPolicySpec struct {
	Rules                            []rule                           `json:"rules"`
	ApplyRules                       string                           `json:"applyRules"`
	ValidationFailureAction          string                           `json:"validationFailureAction"`
	ValidationFailureActionOverrides []override                       `json:"validationFailureActionOverrides"`
	EmitWarning                      bool                             `json:"emitWarning"`
	Admission                        *bool                            `json:"admission"`
	FailurePolicy                    registrationv1.FailurePolicyType `json:"failurePolicy"`
	WebhookTimeoutSeconds            int32                            `json:"webhookTimeoutSeconds"`
	WebhookConfiguration             struct {
		FailurePolicy   registrationv1.FailurePolicyType `json:"failurePolicy"`
		TimeoutSeconds  int32                            `json:"timeoutSeconds"`
		MatchConditions []registrationv1.MatchCondition  `json:"matchConditions"`
	} `json:"webhookConfiguration"`

	// These have no effect on the admission of a rule in CEL.
	Background                     json.RawMessage `json:"background"`
	SchemaValidation               json.RawMessage `json:"schemaValidation"`
	MutateExistingOnPolicyUpdate   json.RawMessage `json:"mutateExistingOnPolicyUpdate"`
	GenerateExistingOnPolicyUpdate json.RawMessage `json:"generateExistingOnPolicyUpdate"`
	GenerateExisting               json.RawMessage `json:"generateExisting"`
	UseServerSideApply             json.RawMessage `json:"useServerSideApply"`
}

type rule struct {
	Name             string                          `json:"name"`
	Match            match                           `json:"match"`
	Exclude          match                           `json:"exclude"`
	CELPreconditions []registrationv1.MatchCondition `json:"celPreconditions"`
	Validate         validation                      `json:"validate"`
	Context          []json.RawMessage               `json:"context"`
	Preconditions    any                             `json:"preconditions"`
	Mutate           json.RawMessage                 `json:"mutate"`
	Generate         map[string]any                  `json:"generate"`

	// These have no effect on the admission of a rule in CEL.
	VerifyImages           json.RawMessage `json:"verifyImages"`
	ImageExtractors        json.RawMessage `json:"imageExtractors"`
	ReportProperties       json.RawMessage `json:"reportProperties"`
	SkipBackgroundRequests json.RawMessage `json:"skipBackgroundRequests"`
}

type validation struct {
	FailureAction          string     `json:"failureAction"`
	FailureActionOverrides []override `json:"failureActionOverrides"`
	Message                string     `json:"message"`
	CEL                    *struct {
		Expressions      []registrationv1.Validation      `json:"expressions"`
		Variables        []registrationv1.Variable        `json:"variables"`
		AuditAnnotations []registrationv1.AuditAnnotation `json:"auditAnnotations"`
		ParamKind        *registrationv1.ParamKind        `json:"paramKind"`
		ParamRef         *registrationv1.ParamRef         `json:"paramRef"`
		Generate         json.RawMessage                  `json:"generate"`
	} `json:"cel"`

	// Kyverno ignores this one for CEL, and refuses the others beside it.
	AllowExistingViolations json.RawMessage `json:"allowExistingViolations"`
	Pattern                 json.RawMessage `json:"pattern"`
	AnyPattern              json.RawMessage `json:"anyPattern"`
	Deny                    json.RawMessage `json:"deny"`
	ForEach                 json.RawMessage `json:"foreach"`
	PodSecurity             json.RawMessage `json:"podSecurity"`
	Manifests               json.RawMessage `json:"manifests"`
	Assert                  json.RawMessage `json:"assert"`
}

// clusterPolicy is a ClusterPolicy that is being converted.
type clusterPolicy struct {
	*clusterPolicySpec
	name string
	all  importer.Objects
	// controllers are the kinds for which autogen makes rules.
	controllers []string
}

// importClusterPolicy converts each rule on its own, and names those that it leaves out.
func (c *conversion) importClusterPolicy(o importer.Object) error {
	spec, err := decodeSpec[clusterPolicySpec](o)
	switch {
	case err != nil:
		return err
	case len(spec.Rules) == 0:
		return errors.New("it has no rules")
	case spec.Admission != nil && !*spec.Admission:
		return errBackgroundOnly
	case spec.ApplyRules == "One" && len(spec.Rules) > 1:
		return errors.New("with applyRules One it stops after the first rule that applies, and Backends do not")
	}
	for i, r := range spec.Rules {
		if r.Name == "" || slices.ContainsFunc(spec.Rules[:i], func(other rule) bool { return other.Name == r.Name }) {
			return fmt.Errorf("rules[%d].name: must be given, and differ from the other rules'", i)
		}
	}
	p := &clusterPolicy{clusterPolicySpec: spec, name: o.Name(), all: c.all}
	p.controllers = p.autogenControllers(o.Object.Get("metadata", "annotations", autogenAnnotation))
	for _, r := range spec.Rules {
		drafts, err := p.drafts(r)
		if err == nil {
			err = c.add(drafts...)
		}
		if err != nil {
			c.leaveOut(p.sourceOf(r), err)
		}
	}
	return nil
}

// escapedSlash stands for a slash in a rule's name, which is one part of a source.
const escapedSlash = "%2F"

func (p *clusterPolicy) sourceOf(r rule) string {
	return clusterPolicyKind + "/" + p.name + "/" + strings.ReplaceAll(r.Name, "/", escapedSlash)
}

// drafts returns those for a rule and for what autogen makes of it, each in the modes that the rule has.
func (p *clusterPolicy) drafts(r rule) ([]*draft, error) {
	base, err := p.draft(r)
	if err != nil {
		return nil, err
	}
	drafts := []*draft{base}
	for _, w := range []workloads{templates, cronJobs} {
		generated, applies := w.generateRule(r, p.controllers)
		if !applies {
			continue
		}
		d := base.variant(w.prefix)
		d.rule = generated.Name
		w.rewriteClusterPolicy(d)
		if err := d.matchRule(p.all, generated); err != nil {
			return nil, err
		}
		drafts = append(drafts, d)
	}
	if err := cmp.Or(base.matchRule(p.all, r), base.checkRequestFields(r)); err != nil {
		return nil, err
	}
	var inModes []*draft
	for _, d := range drafts {
		d.addValidationNames()
		more, err := p.inModes(d, r)
		if err != nil {
			return nil, err
		}
		inModes = append(inModes, more...)
	}
	return inModes, nil
}

// draft returns a rule without its matching, its mode and the names of its validations.
func (p *clusterPolicy) draft(r rule) (*draft, error) {
	cel := r.Validate.CEL
	switch {
	case cel == nil:
		return nil, errors.New("it is not a validate rule in CEL: rewrite it as a ValidatingPolicy or a MutatingPolicy")
	case len(r.Context) > 0 || r.Preconditions != nil:
		return nil, errors.New("its context and preconditions are JMESPath: write celPreconditions")
	}
	for i, condition := range r.CELPreconditions {
		if strings.Contains(condition.Expression, "namespaceObject") {
			return nil, fmt.Errorf("celPreconditions[%d]: namespaceObject is null there in Kyverno, and not in cel", i)
		}
	}
	webhook := &p.WebhookConfiguration
	d := &draft{
		kind: clusterPolicyKind, policy: p.name, rule: r.Name, result: importer.Result{Source: p.sourceOf(r)},
		// In a ClusterPolicy an expression's error fails the rule, whatever the failurePolicy.
		params: &importer.CELParams{
			DenyOnError: true, MatchConditions: slices.Clone(r.CELPreconditions), Variables: cel.Variables,
			AuditAnnotations: cel.AuditAnnotations,
		},
		spec: apis.Spec{
			FailurePolicy: cmp.Or(webhook.FailurePolicy, p.FailurePolicy, registrationv1.Fail),
			Timeout:       timeout(cmp.Or(webhook.TimeoutSeconds, p.WebhookTimeoutSeconds)),
		},
	}
	for _, v := range cel.Expressions {
		v.Message = cmp.Or(v.Message, r.Validate.Message)
		d.params.Validations = append(d.params.Validations, importer.CELValidation("", v))
	}
	for _, condition := range webhook.MatchConditions {
		d.require("webhook "+condition.Name, condition.Expression)
	}
	if cel.ParamKind == nil || cel.ParamRef == nil {
		return d, nil
	}
	return d, d.lookUpParams(p.all, cel.ParamKind, cel.ParamRef)
}

// addValidationNames names the validations that have no name for the draft's rule.
func (d *draft) addValidationNames() {
	var unnamed []*celparams.Validation
	for i := range d.params.Validations {
		if v := &d.params.Validations[i]; v.Name == "" {
			unnamed = append(unnamed, v)
		}
	}
	for i, v := range unnamed {
		v.Name = validationName(d.rule, i, len(unnamed))
	}
}

// lookUpParams makes the rule's param object a look-up. Kyverno takes a missing one for an error, whatever the
// parameterNotFoundAction, so the failurePolicy decides.
func (d *draft) lookUpParams(all importer.Objects, kind *registrationv1.ParamKind, ref *registrationv1.ParamRef) error {
	if ref.Name == "" {
		return errors.New("its paramRef has a selector, and a Backend takes one param object: give its name")
	}
	gvk := schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind)
	resources, err := kindSelector{group: gvk.Group, version: gvk.Version, kind: gvk.Kind}.resolve(all)
	if err != nil {
		return fmt.Errorf("paramKind: %w", err)
	}
	d.paramObject = &celparams.Lookup{
		Name: "params", Resource: schema.GroupResource{Group: gvk.Group, Resource: resources[0].Plural}.String(),
		Version: gvk.Version, Namespace: ref.Namespace, ObjectName: ref.Name,
	}
	if ref.Namespace == "" && resources[0].Namespaced {
		d.paramObject.Namespace = celparams.SameNamespace
	}
	if d.spec.FailurePolicy == registrationv1.Ignore {
		d.require("params found", "lookups.params != null")
		return nil
	}
	for i := range d.params.MatchConditions {
		text := &d.params.MatchConditions[i].Expression
		*text = "params == null || (" + *text + "\n)"
	}
	d.params.Validations = slices.Insert(d.params.Validations, 0, celparams.Validation{
		Name: "params-not-found", Expression: "params != null",
		Message: fmt.Sprintf("the %s %s is missing", kind.Kind, ref.Name),
	})
	return nil
}

// matchRule gives the draft the rules and the conditions for a rule's match and exclude.
func (d *draft) matchRule(all importer.Objects, r rule) error {
	list, err := r.Match.rules(all)
	if err != nil {
		return fmt.Errorf("match: %w", err)
	}
	if err := importer.CheckResources(&registrationv1.MatchResources{ResourceRules: list}); err != nil {
		return fmt.Errorf("match: as %w", err)
	}
	d.params.MatchConstraints.ResourceRules = list
	tester := newTester(all, list)
	if !r.Match.isOnlyRules() {
		term, err := tester.match(r.Match)
		if err != nil {
			return fmt.Errorf("match: %w", err)
		}
		d.require("its match", term)
	}
	if !r.Exclude.isEmpty() {
		term, err := tester.match(r.Exclude)
		if err != nil {
			return fmt.Errorf("exclude: %w", err)
		}
		d.require("its exclude", celtext.Not(term))
	}
	if !r.Match.namesOperations() {
		d.result.Note("it names no operations, so it also judges deletions, where object is null, as in Kyverno")
	}
	return nil
}

var (
	// blankFields are the fields of request that Kyverno leaves empty for a ClusterPolicy.
	blankFields = regexp.MustCompile(`\brequest\.\??(subResource|requestSubResource|dryRun|options)\b`)
	// parentFields are those that it fills otherwise for a subresource.
	parentFields = regexp.MustCompile(`\b(request\.\??(name|kind|requestKind)|(object|oldObject)\.\??kind)\b`)
)

// checkRequestFields refuses expressions that would get other values from cel than from Kyverno.
func (d *draft) checkRequestFields(r rule) error {
	namesSubresource := slices.ContainsFunc(r.Match.kinds(), func(kind string) bool {
		return parseKind(kind).subresource != ""
	})
	for path, text := range d.params.Expressions() {
		field := blankFields.FindString(*text)
		if field == "" && namesSubresource {
			field = parentFields.FindString(*text)
		}
		if field != "" {
			return fmt.Errorf("%s: Kyverno does not give a ClusterPolicy the request's own %s, and cel does",
				path, field)
		}
	}
	return nil
}
