// Package access is CEL's variable authorizer. It turns each check of Kubernetes' library into a SubjectAccessReview.
package access

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/google/cel-go/common/types/ref"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/admitgate/admitgate/services/sdk"
)

// Review asks a cluster's authorizers.
type Review func(authorizationv1.SubjectAccessReviewSpec) (authorizationv1.SubjectAccessReviewStatus, error)

// Authorizer answers the checks of one request, each once.
type Authorizer struct {
	request *sdk.Request
	review  Review
	answers map[string]authorizationv1.SubjectAccessReviewStatus
}

// New returns the authorizer of a request.
func New(request *sdk.Request, review Review) *Authorizer {
	return &Authorizer{request, review, map[string]authorizationv1.SubjectAccessReviewStatus{}}
}

// Value returns the value of authorizer.
func (a *Authorizer) Value() ref.Val {
	return library.NewAuthorizerVal(a.user(), a)
}

// RequestResource returns the value of authorizer.requestResource.
func (a *Authorizer) RequestResource() ref.Val {
	return library.NewResourceAuthorizerVal(a.user(), a, requestResource{a.request})
}

func (a *Authorizer) user() user.Info {
	in := a.request.UserInfo
	info := &user.DefaultInfo{Name: in.Username, UID: in.UID, Groups: in.Groups, Extra: map[string][]string{}}
	for key, values := range in.Extra {
		info.Extra[key] = values
	}
	return info
}

// Authorize implements authorizer.UnconditionalAuthorizer. The library gives it no context of any use.
func (a *Authorizer) Authorize(_ context.Context, check authorizer.Attributes) (authorizer.Decision, string, error) {
	spec := specOf(check)
	key, _ := json.Marshal(spec) // It holds only strings.
	status, isKnown := a.answers[string(key)]
	if !isKnown {
		var err error
		if status, err = a.review(spec); err != nil {
			return authorizer.DecisionNoOpinion, "", err
		}
		a.answers[string(key)] = status
	}
	var evaluationErr error
	if status.EvaluationError != "" {
		evaluationErr = errors.New(status.EvaluationError)
	}
	if status.Allowed {
		return authorizer.DecisionAllow, status.Reason, evaluationErr
	}
	return authorizer.DecisionNoOpinion, status.Reason, evaluationErr
}

func specOf(check authorizer.Attributes) authorizationv1.SubjectAccessReviewSpec {
	who := check.GetUser()
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups(), Extra: map[string]authorizationv1.ExtraValue{},
	}
	for key, values := range who.GetExtra() {
		spec.Extra[key] = values
	}
	if !check.IsResourceRequest() {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{
			Path: check.GetPath(), Verb: check.GetVerb(),
		}
		return spec
	}
	spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Namespace: check.GetNamespace(), Verb: check.GetVerb(), Group: check.GetAPIGroup(),
		Version: check.GetAPIVersion(), Resource: check.GetResource(), Subresource: check.GetSubresource(),
		Name: check.GetName(), FieldSelector: fieldSelectorOf(check),
	}
	// The library leaves out a selector that cannot be parsed, which makes the check a wider one.
	if requirements, _ := check.GetLabelSelector(); len(requirements) > 0 {
		spec.ResourceAttributes.LabelSelector = &authorizationv1.LabelSelectorAttributes{
			RawSelector: requirements.String(),
		}
	}
	return spec
}

func fieldSelectorOf(check authorizer.Attributes) *authorizationv1.FieldSelectorAttributes {
	requirements, _ := check.GetFieldSelector()
	if len(requirements) == 0 {
		return nil
	}
	selector := &authorizationv1.FieldSelectorAttributes{}
	for _, r := range requirements {
		operator := metav1.FieldSelectorOpIn
		if r.Operator == selection.NotEquals {
			operator = metav1.FieldSelectorOpNotIn
		}
		selector.Requirements = append(selector.Requirements,
			metav1.FieldSelectorRequirement{Key: r.Field, Operator: operator, Values: []string{r.Value}})
	}
	return selector
}

// requestResource is a request as a library.Resource.
type requestResource struct{ request *sdk.Request }

func (r requestResource) GetName() string        { return r.request.Name }
func (r requestResource) GetNamespace() string   { return r.request.Namespace }
func (r requestResource) GetSubresource() string { return r.request.SubResource }

func (r requestResource) GetResource() schema.GroupVersionResource {
	return schema.GroupVersionResource(r.request.Resource)
}
