package why

import (
	"context"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/observe/events"
)

// exceptionLasts is how long a suggested exception would hold.
const exceptionLasts = 24 * time.Hour

// Exception is an AdmissionException that is yet to be created.
type Exception = apis.AdmissionException

// suggestExceptions gives each item its exception, if the caller may create one.
func (a *Answer) suggestExceptions(ctx context.Context, client *kube.Client) {
	if !slices.ContainsFunc(a.Items, func(item Item) bool { return exceptionFor(&item.Record, a.now) != nil }) {
		return
	}
	if !mayCreateExceptions(ctx, client) {
		a.lacksRight = true
		return
	}
	// Whoever may not list the exceptions gets every suggestion.
	stored, _ := source.ReadOnce(client, "").Exceptions.Live(ctx, "")
	stored = slices.DeleteFunc(stored, func(e *source.Exception) bool { return !e.Spec.Expiry().After(a.now) })
	for i := range a.Items {
		item := &a.Items[i]
		e := exceptionFor(&item.Record, a.now)
		if e != nil && slices.ContainsFunc(stored, func(other *source.Exception) bool { return other.Name == e.Name }) {
			item.ExistingException = e.Name
		} else {
			item.Exception = e
		}
	}
}

// mayCreateExceptions asks the apiserver about the caller. If that fails, the refusals are shown all the same.
func mayCreateExceptions(ctx context.Context, client *kube.Client) bool {
	authorization, err := authorizationv1client.NewForConfig(client.Config)
	if err != nil {
		return false
	}
	review, err := authorization.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "create", Group: apis.Group, Resource: apis.ExceptionResource,
		}},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed
}

// exceptionFor returns the narrowest exception that the record shows to cover its denial, or nil. There is none for
// a failure, which no exception waives, or for a binding, which its team can edit.
//
// The record may be forged. So it supplies only names, which must be valid and plain ASCII to read as what they are.
func exceptionFor(r *events.Record, now time.Time) *Exception {
	if r.Result != events.Denied || r.Name == "*" {
		return nil
	}
	spec := apis.ExceptionSpec{BackendName: r.Backend, Resources: []string{r.Resource}}
	if r.Namespace != "" {
		spec.Namespaces = []string{r.Namespace}
	}
	if r.PodTemplate {
		spec.Resources = []string{"pods"}
	}
	switch {
	case !r.PodTemplate && !strings.HasSuffix(r.Name, "*"):
		spec.Names = []string{r.Name}
	case len(r.Labels) > 0:
		spec.ObjectSelector = &metav1.LabelSelector{MatchLabels: r.Labels}
	}
	switch {
	case strings.HasPrefix(r.Route, "mutate"):
		spec.Roles = []apis.Role{apis.Mutator}
	case r.RulesComplete && len(r.Rules) > 0:
		spec.Findings = r.Rules
	}
	// The name follows from the scope, so that applying it cannot replace an exception with another scope.
	e := &Exception{
		TypeMeta:   metav1.TypeMeta{APIVersion: apis.APIVersion, Kind: apis.ExceptionKind},
		ObjectMeta: metav1.ObjectMeta{Name: r.Backend + "-" + kube.Digest(spec)[:12]},
		Spec:       spec,
	}
	e.Spec.Reason = "suggested by admitgate why"
	e.Spec.Expires = now.Add(exceptionLasts).UTC().Format(time.RFC3339)
	if e.Validate() != nil || slices.ContainsFunc(slices.Concat(spec.Names, spec.Findings), isNotPlain) {
		return nil
	}
	return e
}

func isNotPlain(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// cautions returns a sentence for each way in which an exception covers more than the denial that it is for.
func cautions(spec *apis.ExceptionSpec) (sentences []string) {
	switch {
	case spec.AppliesTo(apis.Mutator):
		sentences = append(sentences, "It keeps the mutator from being called at all, so its patches are lost too.")
	case len(spec.Findings) == 0:
		sentences = append(sentences, "It waives every rule of the backend, since the Event cannot name them all.")
	}
	switch {
	case spec.ObjectSelector != nil:
		sentences = append(sentences, "It covers every such object in the namespace that has these labels.")
	case len(spec.Names) == 0:
		sentences = append(sentences, "It covers every such object in the namespace.")
	}
	return sentences
}
