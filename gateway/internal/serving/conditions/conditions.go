// Package conditions evaluates matchConditions with the apiserver's own library, for the requests that no apiserver
// sends: those of the offline commands and of Explain, and the creation of a template's Pod.
package conditions

import (
	"context"
	"errors"
	"fmt"
	"sync"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// compiler is made on first use, since most gateways never need it.
var compiler = sync.OnceValue(func() cel.Compiler {
	return cel.NewCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
})

var errWithheld = errors.New("its matchConditions could not be evaluated")

// Attach returns b as a backend that evaluates its matchConditions, and a note on each that it cannot.
// An evaluation's error can repeat a part of the object, so it is given only with quote, and never for a Secret.
func Attach(b *backend.Backend, quote bool) (attached *backend.Backend, notes []string, err error) {
	conditions, notes, err := Compile(b, quote)
	if err != nil {
		return nil, nil, err
	}
	if conditions == nil {
		return b, notes, nil
	}
	return b.WithConditions(conditions), notes, nil
}

// Compile returns the conditions that Attach attaches. They are nil if the backend has none that can be evaluated.
func Compile(b *backend.Backend, quote bool) (_ match.Conditions, notes []string, _ error) {
	var compiled []cel.CompilationResult
	for i, condition := range b.MatchConditions {
		expression := new(matchconditions.MatchCondition(condition))
		result := compiler().CompileCELExpression(expression, cel.OptionalVariableDeclarations{},
			environment.StoredExpressions)
		if result.Error == nil {
			compiled = append(compiled, result)
			continue
		}
		result = compiler().CompileCELExpression(expression, cel.OptionalVariableDeclarations{HasAuthorizer: true},
			environment.StoredExpressions)
		if result.Error != nil {
			return nil, nil, fmt.Errorf("spec.matchConditions[%d].expression: %w", i, result.Error)
		}
		notes = append(notes,
			fmt.Sprintf("The matchCondition %s of %s was taken to hold: it asks the apiserver's authorizer.",
				condition.Name, b.Name()))
	}
	if len(compiled) == 0 {
		return nil, notes, nil
	}
	// With Fail an error comes back, and the dispatcher applies the Backend's own policy to it.
	matcher := matchconditions.NewMatcher(cel.NewCondition(compiled), new(registrationv1.Fail), "webhook", "validate",
		b.Name())
	return func(r *review.Review) (match.Skip, error) {
		skip, err := evaluate(matcher, r)
		if err != nil && (!quote || r.HoldsSecrets()) {
			return "", errWithheld
		}
		return skip, err
	}, notes, nil
}

func evaluate(matcher matchconditions.Matcher, r *review.Review) (match.Skip, error) {
	attributes, err := attributesOf(r)
	if err != nil {
		return "", fmt.Errorf("matchConditions: %w", err)
	}
	// CEL's cost limit bounds the time.
	result := matcher.Match(context.Background(), attributes, nil, nil)
	switch {
	case result.Error != nil:
		return "", fmt.Errorf("matchConditions: %w", result.Error)
	case !result.Matches:
		return match.Skip(fmt.Sprintf("the matchCondition %s is false", result.FailedConditionName)), nil
	}
	return "", nil
}

func attributesOf(r *review.Review) (*admission.VersionedAttributes, error) {
	request := r.Request
	object, objectErr := decode(r.Object.Bytes())
	oldObject, oldErr := decode(r.OldObject.Bytes())
	options, optionsErr := decode(request.GetOptions())
	if err := errors.Join(objectErr, oldErr, optionsErr); err != nil {
		return nil, err
	}
	// The apiserver's attributes are those of the request as it was written, before any conversion.
	kind := request.GetRequestKind()
	resource := request.GetRequestResource()
	if kind == nil || resource == nil {
		kind = request.GetKind()
		resource = request.GetResource()
	}
	return &admission.VersionedAttributes{
		Attributes: admission.NewAttributesRecord(object, oldObject, kindOf(kind), request.GetNamespace(),
			request.GetName(),
			schema.GroupVersionResource{
				Group: resource.GetGroup(), Version: resource.GetVersion(), Resource: resource.GetResource(),
			}, request.GetSubResource(),
			admission.Operation(rules.OperationName(request.GetOperation())), options, request.GetDryRun(),
			userOf(request.GetUserInfo())),
		VersionedKind:      kindOf(request.GetKind()),
		VersionedObject:    admission.NewLazyObject(object),
		VersionedOldObject: admission.NewLazyObject(oldObject),
	}, nil
}

// decode returns nil for an absent object.
func decode(data []byte) (runtime.Object, error) {
	if len(data) == 0 {
		return nil, nil
	}
	object := &unstructured.Unstructured{}
	return object, json.Unmarshal(data, &object.Object)
}

func kindOf(kind *backendv1.GroupVersionKind) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: kind.GetGroup(), Version: kind.GetVersion(), Kind: kind.GetKind()}
}

func userOf(in *backendv1.UserInfo) user.Info {
	info := &user.DefaultInfo{
		Name: in.GetUsername(), UID: in.GetUid(), Groups: in.GetGroups(), Extra: map[string][]string{},
	}
	for key, extra := range in.GetExtra() {
		info.Extra[key] = extra.GetValues()
	}
	return info
}
