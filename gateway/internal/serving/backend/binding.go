package backend

import (
	"errors"
	"fmt"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// ErrExceedsOffer marks the problem of a binding whose server needs more than the offer gives.
var ErrExceedsOffer = errors.New("it needs more than the offer gives")

// Bind compiles a binding of the offer b, from the result of apis.Spec.Bind and its server's description.
// The binding must be put Under its offer before it serves.
func (b *Backend) Bind(bound *apis.AdmissionBackend, description *backendv1.DescribeResponse) *Backend {
	binding := New(bound, description, nil)
	binding.Kind = Binding
	binding.Namespace = bound.Namespace
	binding.Backend = bound.Namespace + "/" + bound.Name
	binding.Offer = b.Name()
	binding.Roles = b.Roles
	binding.Include = b.Include
	if !b.JudgesTemplates() {
		binding.PodTemplates = ""
	}
	problem := b.exceededBy(description)
	return binding.WithProblem(problem, problem != nil)
}

// exceededBy returns what a server needs that the offer b does not give, or nil.
func (b *Backend) exceededBy(description *backendv1.DescribeResponse) error {
	if !slices.Contains(description.GetRoles(), backendv1.Role_ROLE_VALIDATOR) {
		return fmt.Errorf("%w: it is no validator", ErrExceedsOffer)
	}
	for _, include := range description.GetInclude() {
		if include == backendv1.Include_INCLUDE_CLUSTER {
			return fmt.Errorf("%w: a binding's params cannot read other objects or ask the authorizer", ErrExceedsOffer)
		}
		if !b.Include.Has(review.IncludesOf(include)) {
			return fmt.Errorf("%w: the offer's spec.include lacks %s", ErrExceedsOffer, apis.IncludeName(include))
		}
	}
	return nil
}

// Under returns the binding as it follows its offer now: on the offer's routes, within its scope,
// with its exceptions, and in a mode that is no stronger than the offer's or than mode.
func (b Backend) Under(offer *Backend, mode apis.Mode) *Backend {
	b.Mode = offer.Mode
	b.FailsClosed = offer.FailsClosed
	b.Help = offer.Help
	b.Placement = offer.Placement
	b.Exceptions = offer.Exceptions
	b.Matcher = b.Matcher.Within(offer.Matcher, b.Namespace)
	return b.CappedAt(mode)
}
