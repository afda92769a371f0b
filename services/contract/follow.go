package contract

import (
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/subresource"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func (s *session) validator() subresource.Validator {
	return subresource.Validator{Rules: s.description.GetRules(), Description: s.description}
}

// tryValidator sends the validator p, or the parent of p if the gateway would follow the write.
// It returns the exchange that decides, or nil if the gateway would not call the validator.
func (s *session) tryValidator(p probe) *exchange {
	if x := s.tryFollowed(p); x != nil || !s.covers(p) {
		return x
	}
	return s.try(backendv1.Role_ROLE_VALIDATOR, p)
}

// tryFollowed sends the validator the parent of a subresource that it does not name, as the gateway does by default.
// It returns the exchange that decides, or nil if the gateway would not follow the write.
func (s *session) tryFollowed(p probe) *exchange {
	var deciding *exchange
	for _, parent := range s.followedParents(p) {
		x := s.try(backendv1.Role_ROLE_VALIDATOR, parent)
		if deciding == nil || deciding.allowed() && (!x.allowed() || x.objectsMore(deciding)) {
			deciding = x
		}
	}
	return deciding
}

// followedParents returns the update and the creation of p's parent, as far as the gateway would show them.
func (s *session) followedParents(p probe) (parents []probe) {
	kind := subresource.Of(p.review.Request)
	described, _ := reads.Parse(s.description.GetReads()) // The description is valid.
	if kind == nil || !s.plays(backendv1.Role_ROLE_VALIDATOR) ||
		s.validator().Names(kind) || !kind.Concerns(described, reads.Named(s.description.GetReads())) {
		return nil
	}
	after, before := p.review.Object, p.review.OldObject
	if kind.IsScale() {
		whole, _ := jsondoc.ParseOptional(p.parent) // What is no JSON has no spec.
		if whole.Get("spec") == nil {
			return nil
		}
		after = kind.Scaled(whole, subresource.Replicas(after))
		before = kind.Scaled(whole, subresource.Replicas(before))
	}
	shownAs := func(operation backendv1.Operation, old *jsondoc.Value) probe {
		return p.vary("followed to its parent", func(r *review.Review) {
			r.Request = kind.ParentRequest(r.Request, operation)
			r.Object, r.OldObject = after, old
		})
	}
	update := shownAs(backendv1.Operation_OPERATION_UPDATE, before)
	if s.validator().Covers(update.review.Request) {
		parents = append(parents, update)
	}
	if s.validator().HasCreationRule(kind) {
		parents = append(parents, shownAs(backendv1.Operation_OPERATION_CREATE, nil))
	}
	return parents
}
