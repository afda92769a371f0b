package kyverno

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/offline/celtext"
	"github.com/admitgate/admitgate/gateway/internal/offline/importer"
)

// celPolicySpec has the fields that a ValidatingPolicy and a MutatingPolicy share.
type celPolicySpec struct {
	MatchConstraints registrationv1.MatchResources    `json:"matchConstraints"`
	MatchConditions  []registrationv1.MatchCondition  `json:"matchConditions"`
	Variables        []registrationv1.Variable        `json:"variables"`
	AuditAnnotations []registrationv1.AuditAnnotation `json:"auditAnnotations"`
	FailurePolicy    registrationv1.FailurePolicyType `json:"failurePolicy"`
	Autogen          struct {
		PodControllers struct {
			// Controllers is nil for all of them.
			Controllers []string `json:"controllers"`
		} `json:"podControllers"`
		// These two only choose who evaluates the policy.
		ValidatingAdmissionPolicy json.RawMessage `json:"validatingAdmissionPolicy"`
		MutatingAdmissionPolicy   json.RawMessage `json:"mutatingAdmissionPolicy"`
	} `json:"autogen"`
	WebhookConfiguration struct {
		TimeoutSeconds int32 `json:"timeoutSeconds"`
	} `json:"webhookConfiguration"`
	Evaluation struct {
		Mode                   string          `json:"mode"`
		Admission              toggle          `json:"admission"`
		Background             toggle          `json:"background"`
		MutateExisting         toggle          `json:"mutateExisting"`
		UseServerSideApply     bool            `json:"useServerSideApply"`
		SkipBackgroundRequests json.RawMessage `json:"skipBackgroundRequests"`
	} `json:"evaluation"`
}

type toggle struct {
	Enabled *bool `json:"enabled"`
}

func (t toggle) is(value bool) bool {
	return t.Enabled != nil && *t.Enabled == value
}

type validatingPolicySpec struct {
	celPolicySpec
	Validations       []registrationv1.Validation       `json:"validations"`
	ValidationActions []registrationv1.ValidationAction `json:"validationActions"`
}

type mutatingPolicySpec struct {
	celPolicySpec
	Mutations              []registrationv1.Mutation             `json:"mutations"`
	ReinvocationPolicy     registrationv1.ReinvocationPolicyType `json:"reinvocationPolicy"`
	TargetMatchConstraints map[string]any                        `json:"targetMatchConstraints"`
	TargetMatchConditions  []registrationv1.MatchCondition       `json:"targetMatchConditions"`
}

var errBackgroundOnly = errors.New("it does not run on admission, which is all that a Backend does")

func (c *conversion) importValidatingPolicy(o importer.Object) error {
	spec, err := decodeSpec[validatingPolicySpec](o)
	if err != nil {
		return err
	}
	d, err := spec.draft(validatingPolicyKind, o.Name())
	if err != nil {
		return err
	}
	if len(spec.ValidationActions) > 0 {
		if d.spec.Mode, err = importer.ModeOf(spec.ValidationActions); err != nil {
			return err
		}
	}
	for i, v := range spec.Validations {
		v.Message = cmp.Or(v.Message, fmt.Sprintf("CEL expression validation failed at index %d", i))
		d.params.Validations = append(d.params.Validations,
			importer.CELValidation(validationName(o.Name(), i, len(spec.Validations)), v))
	}
	if err := d.checkNamespaceObject(); err != nil {
		return err
	}
	return c.add(spec.withAutogen(d, workloads.rewriteValidatingPolicy)...)
}

func (c *conversion) importMutatingPolicy(o importer.Object) error {
	spec, err := decodeSpec[mutatingPolicySpec](o)
	switch {
	case err != nil:
		return err
	case len(spec.TargetMatchConstraints)+len(spec.TargetMatchConditions) > 0:
		return errors.New("it changes other objects than the request's, which a Backend cannot do")
	case spec.Evaluation.UseServerSideApply:
		return errors.New("with useServerSideApply it may replace atomic lists, which cel refuses: write a JSONPatch")
	}
	d, err := spec.draft(mutatingPolicyKind, o.Name())
	if err != nil {
		return err
	}
	if d.params.Mutations, err = importer.CELMutations(spec.Mutations); err != nil {
		return err
	}
	d.spec.Mutation.Reinvoke = spec.ReinvocationPolicy == registrationv1.IfNeededReinvocationPolicy
	if len(d.params.AuditAnnotations) > 0 {
		// In cel they would make the Backend a validator too, and would be computed from another object.
		d.params.AuditAnnotations = nil
		d.result.Note("its auditAnnotations, which only add to Kyverno's reports, are left out")
	}
	if err := d.checkNamespaceObject(); err != nil {
		return err
	}
	if err := c.add(spec.withAutogen(d, workloads.rewriteMutatingPolicy)...); err != nil {
		return err
	}
	if spec.Evaluation.MutateExisting.is(true) {
		c.leaveOut(d.result.Source+" on stored objects", errors.New(
			"a Backend has no mutateExisting, and changes a stored object only at its next update"))
	}
	return nil
}

// draft returns the policy without its validations or mutations.
func (s *celPolicySpec) draft(kind, name string) (*draft, error) {
	match := &s.MatchConstraints
	switch mode := s.Evaluation.Mode; {
	case mode != "" && mode != "Kubernetes":
		return nil, fmt.Errorf("its evaluation mode is %s, and a Backend judges only Kubernetes' requests", mode)
	case s.Evaluation.Admission.is(false):
		return nil, errBackgroundOnly
	case len(match.ResourceRules) == 0:
		return nil, errors.New("it has no matchConstraints.resourceRules")
	}
	if err := importer.CheckResources(match); err != nil {
		return nil, fmt.Errorf("matchConstraints.%w", err)
	}
	failurePolicy := cmp.Or(s.FailurePolicy, registrationv1.Fail)
	d := &draft{
		kind: kind, policy: name, result: importer.Result{Source: kind + "/" + name},
		params: &importer.CELParams{
			DenyOnError:     failurePolicy == registrationv1.Fail,
			MatchConditions: s.MatchConditions, Variables: s.Variables, AuditAnnotations: s.AuditAnnotations,
		},
		spec: apis.Spec{
			Mode: apis.Enforce, FailurePolicy: failurePolicy, Timeout: timeout(s.WebhookConfiguration.TimeoutSeconds),
			NamespaceSelector: match.NamespaceSelector, ObjectSelector: match.ObjectSelector,
		},
	}
	d.match(match)
	return d, nil
}

// match gives the draft its rules, and the conditions for what cel's rules would match in another way.
func (d *draft) match(match *registrationv1.MatchResources) {
	d.params.MatchConstraints.ResourceRules = match.ResourceRules
	hasNames := slices.ContainsFunc(match.ResourceRules, func(rule namedRule) bool {
		return len(rule.ResourceNames) > 0
	})
	if hasNames && d.kind == mutatingPolicyKind {
		d.params.MatchConstraints.ResourceRules = importer.Named(importer.Unnamed(match.ResourceRules))
		d.require("its resourceNames", d.rulesTerm(match.ResourceRules))
	}
	// cel would also exclude a request for the version that the client sent. Kyverno sees only the converted one.
	if len(match.ExcludeResourceRules) > 0 {
		d.require("its excludeResourceRules", celtext.Not(d.rulesTerm(match.ExcludeResourceRules)))
	}
	if match.MatchPolicy != nil && *match.MatchPolicy == registrationv1.Exact {
		d.require("its matchPolicy", celtext.ConvertedResource+" == "+celtext.SentResource)
	}
}

// rulesTerm tests a request against rules. An object that a mutator sees before it has a name matches each of the
// resourceNames with which its generateName starts.
func (d *draft) rulesTerm(list []namedRule) string {
	term := celtext.Rules(celtext.ConvertedResource, list)
	if d.kind != mutatingPolicyKind {
		return term
	}
	const generateName = `object.?metadata.?generateName.orValue("")`
	alternatives := []string{term}
	for _, rule := range list {
		if len(rule.ResourceNames) > 0 {
			alternatives = append(alternatives, celtext.AllOf(
				celtext.Rule(celtext.ConvertedResource, rule.RuleWithOperations), "!has(request.name)",
				celtext.List(rule.ResourceNames)+".exists(n, "+generateName+".startsWith(n))"))
		}
	}
	return celtext.AnyOf(alternatives...)
}

// withAutogen returns the draft, and those that Kyverno's autogen makes of it for the controllers of Pods.
func (s *celPolicySpec) withAutogen(d *draft, rewrite func(workloads, *draft)) []*draft {
	drafts := []*draft{d}
	if !s.matchesOnlyPods() {
		return drafts
	}
	wanted := s.Autogen.PodControllers.Controllers
	operations := s.MatchConstraints.ResourceRules[0].Operations
	for _, w := range []workloads{templates, cronJobs} {
		var list []registrationv1.RuleWithOperations
		for _, c := range w.controllers {
			// Only a ClusterPolicy's autogen knows ReplicationControllers.
			if c.group != "" && (wanted == nil || slices.Contains(wanted, c.resource)) {
				list = importer.AddRule(list, importer.NewRule(c.group, "v1", operations, c.resource))
			}
		}
		if len(list) == 0 {
			continue
		}
		generated := d.variant(w.prefix)
		generated.params.MatchConstraints.ResourceRules = importer.Named(list)
		generated.conditions = nil
		rewrite(w, generated)
		drafts = append(drafts, generated)
	}
	return drafts
}

// matchesOnlyPods reports whether the policy has the one form to which autogen applies.
func (s *celPolicySpec) matchesOnlyPods() bool {
	match := &s.MatchConstraints
	selector := match.ObjectSelector
	if len(match.ResourceRules) != 1 || len(match.ExcludeResourceRules) > 0 ||
		selector != nil && len(celtext.Requirements(selector)) > 0 {
		return false
	}
	rule := match.ResourceRules[0]
	return len(rule.ResourceNames) == 0 && slices.Equal(rule.APIGroups, []string{""}) &&
		slices.Equal(rule.APIVersions, []string{"v1"}) && slices.Equal(rule.Resources, []string{"pods"})
}

// checkNamespaceObject refuses a policy that reads namespaceObject in a request for a Namespace.
// Kyverno gives it the stored Namespace there, and cel gives null.
func (d *draft) checkNamespaceObject() error {
	if !covers(d.params.MatchConstraints.ResourceRules, "", "namespaces") {
		return nil
	}
	for path, text := range d.params.Expressions() {
		if strings.Contains(*text, "namespaceObject") {
			return fmt.Errorf("%s: it reads namespaceObject and covers Namespaces, for which cel has none", path)
		}
	}
	return nil
}
