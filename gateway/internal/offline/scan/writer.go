package scan

import (
	"regexp"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/conditions"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/proto/admitgate/backend/requester"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// This file is for the backends that see a write or not depending on its user. A stored object does not say who wrote
// it, so the scan does not call such a backend, and reports the object as not judged.

const (
	dependsOnUser match.Skip = requester.Message
	// conditionsRule is the rule of the result for such an object. It stands for all the backend's rules.
	conditionsRule = "matchConditions"
)

// isUnknown reports whether a user stands for any writer.
func isUnknown(user *backendv1.UserInfo) bool {
	_, unknown := user.GetExtra()[requester.UnknownKey]
	return unknown
}

var userVariable = regexp.MustCompile(`\b(userInfo|authorizer)\b`)

func readsUser(condition registrationv1.MatchCondition) bool {
	return userVariable.MatchString(condition.Expression)
}

// hidesWriters reports whether b is a binding, from which its offer keeps the writes of some users.
func (s *survey) hidesWriters(b *backend.Backend) bool {
	if b.Kind != backend.Binding {
		return false
	}
	exclude := s.snapshot.State(b.Offer).Desired.Spec.Exclude
	return len(exclude.Users)+len(exclude.Groups) > 0
}

// forUnknownUser returns b with conditions that end in dependsOnUser, unless one of those that do not read the user
// leaves the object out.
func (s *survey) forUnknownUser(b *backend.Backend) (*backend.Backend, error) {
	all, _, err := conditions.Compile(b, s.Quote)
	if err != nil {
		return nil, err
	}
	rest := *b
	rest.MatchConditions = slices.DeleteFunc(slices.Clone(b.MatchConditions), readsUser)
	withoutUser, _, err := conditions.Compile(&rest, s.Quote)
	if err != nil {
		return nil, err
	}
	return b.WithConditions(func(r *review.Review) (match.Skip, error) {
		// The writer of a template's Pod is known: it is a controller.
		if !isUnknown(r.Request.GetUserInfo()) || b.JudgesTemplates() && isTemplatePod(r) {
			return evaluate(all, r)
		}
		if skip, err := evaluate(withoutUser, r); skip != "" || err != nil {
			return skip, err
		}
		return dependsOnUser, nil
	}), nil
}

// evaluate takes nil conditions to hold.
func evaluate(compiled match.Conditions, r *review.Review) (match.Skip, error) {
	if compiled == nil {
		return "", nil
	}
	return compiled(r)
}

// isTemplatePod reports whether a review is of a Pod that is not stored.
func isTemplatePod(r *review.Review) bool {
	return referenceTo(r.Object).kind() == pod && r.Object.Get("metadata", "resourceVersion").Text() == ""
}

// outcomesOf returns the outcomes of a review. For each backend that was skipped with dependsOnUser, it adds the
// denial by which a server says the same of one of its rules.
func outcomesOf(result *dispatch.Result) []verdict.Outcome {
	outcomes := result.Outcomes
	for _, skipped := range result.Skipped {
		if skipped.Why != dependsOnUser {
			continue
		}
		outcomes = append(outcomes, verdict.Outcome{
			Policy: verdict.Policy{Backend: skipped.Backend},
			Verdict: &backendv1.Verdict{
				Result: &backendv1.Verdict_Deny{Deny: &backendv1.Deny{Message: requester.Message}},
				Findings: []*backendv1.Finding{
					{Rule: conditionsRule, Field: requester.Field, Message: requester.Message},
				},
			},
		})
	}
	return outcomes
}
