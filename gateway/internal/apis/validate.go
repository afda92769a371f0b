package apis

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/rules"
)

// Validate returns all that is wrong with b, field by field, or nil.
func (b *AdmissionBackend) Validate() error {
	var errs field.ErrorList
	// The name becomes part of a URL path, a webhook's name and audit annotation keys.
	for _, problem := range validation.IsDNS1123Label(b.Name) {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), b.Name, problem))
	}
	s := &b.Spec
	path := field.NewPath("spec")
	if s.IsShadow() {
		errs = append(errs, invalidName(path.Child("shadowOf"), s.ShadowOf, validation.IsDNS1123Label)...)
		errs = append(errs, invalidIf(s.ShadowOf == b.Name, path.Child("shadowOf"), s.ShadowOf,
			"must name another Backend")...)
	}
	return slices.Concat(errs, s.validateEndpoint(path), s.ValidateWebhook(path), s.validateOffer(path),
		s.validateScope(path),
		s.validateConditions(path.Child("matchConditions")), s.validatePolicy(path),
		s.Mutation.validate(path.Child("mutation"))).ToAggregate()
}

func (s *Spec) validateScope(path *field.Path) field.ErrorList {
	errs := slices.Concat(
		eachOneOf(path.Child("roles"), s.Roles, roles),
		eachOneOf(path.Child("include"), s.Include, includes),
		metavalidation.ValidateLabelSelector(s.NamespaceSelector, metavalidation.LabelSelectorValidationOptions{},
			path.Child("namespaceSelector")),
		metavalidation.ValidateLabelSelector(s.ObjectSelector, metavalidation.LabelSelectorValidationOptions{},
			path.Child("objectSelector")),
	)
	if _, err := reads.Parse(s.Reads); err != nil {
		errs = append(errs, field.Invalid(path.Child("reads"), field.OmitValueType{}, err.Error()))
	}
	for i, key := range s.SecretAnnotations {
		at := path.Child("secretAnnotations").Index(i)
		errs = append(errs, invalidName(at, strings.ToLower(key), validation.IsQualifiedName)...)
		errs = append(errs, invalidIf(key == corev1.LastAppliedConfigAnnotation, at, key,
			"holds a copy of the Secret: grant SecretData in spec.include")...)
	}
	for i, rule := range s.Rules {
		if _, err := rules.FromAPI(rule); err != nil {
			name, problem, _ := strings.Cut(err.Error(), ": ")
			errs = append(errs, field.Invalid(path.Child("rules").Index(i).Child(name), field.OmitValueType{}, problem))
		}
	}
	return errs
}

// maxConditions leaves four of the apiserver's 64 to the gateway.
const maxConditions = 60

// validateConditions leaves the expressions to the apiserver, whose CEL it is.
func (s *Spec) validateConditions(path *field.Path) (errs field.ErrorList) {
	if len(s.MatchConditions) > maxConditions {
		return field.ErrorList{field.TooMany(path, len(s.MatchConditions), maxConditions)}
	}
	for i, condition := range s.MatchConditions {
		for _, problem := range validation.IsQualifiedName(condition.Name) {
			errs = append(errs, field.Invalid(path.Index(i).Child("name"), condition.Name, problem))
		}
		if slices.ContainsFunc(s.MatchConditions[:i], func(c registrationv1.MatchCondition) bool {
			return c.Name == condition.Name
		}) {
			errs = append(errs, field.Duplicate(path.Index(i).Child("name"), condition.Name))
		}
		if strings.TrimSpace(condition.Expression) == "" {
			errs = append(errs, field.Required(path.Index(i).Child("expression"), ""))
		}
	}
	return errs
}

func (s *Spec) validatePolicy(path *field.Path) field.ErrorList {
	errs := slices.Concat(
		optionalOneOf(path.Child("failurePolicy"), s.FailurePolicy, registrationv1.Fail, registrationv1.Ignore),
		optionalOneOf(path.Child("mode"), s.Mode, Enforce, Warn, Audit),
		optionalOneOf(path.Child("podTemplates"), s.PodTemplates, IgnoreTemplates, WarnOnTemplates, EnforceTemplates),
		optionalOneOf(path.Child("existingViolations"), s.ExistingViolations, DenyExisting, AllowExisting),
		optionalOneOf(path.Child("subresources"), s.Subresources, FollowSubresources, ExactSubresources),
	)
	// An object could be created outside the conditions, and then be moved under them with its violations.
	if s.AllowsExisting() && len(s.MatchConditions) > 0 {
		errs = append(errs, field.Forbidden(path.Child("existingViolations"),
			"cannot go with matchConditions, which the stored object may not have met"))
	}
	if s.JudgesTemplates() && len(s.MatchConditions) > 0 {
		errs = append(errs, field.Forbidden(path.Child("podTemplates"),
			"cannot go with matchConditions, which would test the workload and not its Pod"))
	}
	if utf8.RuneCountInString(s.Help) > MaxHelp {
		errs = append(errs, field.TooLongCharacters(path.Child("help"), s.Help, MaxHelp))
	}
	if s.IncludeExempt && s.FailsClosed() {
		errs = append(errs, field.Forbidden(path.Child("includeExempt"),
			"not for a fail-closed backend, which could lock the cluster"))
	}
	if timeout, err := time.ParseDuration(s.Timeout); s.Timeout != "" && (err != nil || timeout <= 0 ||
		timeout > MaxTimeout) {
		problem := fmt.Sprintf("must be a duration with a unit, such as 500ms or 2s, above 0 and at most %s",
			MaxTimeout)
		errs = append(errs, field.Invalid(path.Child("timeout"), s.Timeout, problem))
	}
	if period := s.ReusePeriod(); s.ReuseAnswers != "" && (period == nil || *period < 0 || *period > MaxReuse) {
		errs = append(errs, field.Invalid(path.Child("reuseAnswers"), s.ReuseAnswers,
			"must be a duration with a unit, such as 0s or 10s, and at most 10m"))
	}
	return errs
}

func optionalOneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, allowed)}
}

func eachOneOf[T ~string, V any](path *field.Path, values []T, allowed map[T]V) field.ErrorList {
	var errs field.ErrorList
	for i, value := range values {
		if _, ok := allowed[value]; !ok {
			errs = append(errs, field.NotSupported(path.Index(i), value, slices.Sorted(maps.Keys(allowed))))
		}
	}
	return errs
}
