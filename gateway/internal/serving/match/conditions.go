package match

import (
	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/review"
)

// Conditions evaluates a Backend's matchConditions. It may be used concurrently.
type Conditions func(*review.Review) (Skip, error)

// IgnoringDryRun returns conditions that see a dry run as the write that it stands for.
// The Pod of a template is a dry run, and the Pod that a controller will create is not.
func (c Conditions) IgnoringDryRun() Conditions {
	return func(r *review.Review) (Skip, error) {
		write := r.Detach()
		write.Request = proto.CloneOf(r.Request)
		write.Request.DryRun = false
		return c(write)
	}
}

// Conditions returns the matchConditions that the matcher evaluates itself, or nil.
func (m *Matcher) Conditions() Conditions {
	return m.conditions
}

// WithConditions returns a copy for a command that stands in for the apiserver.
// A gateway that serves has none, since the apiserver evaluates them before it calls.
func (m *Matcher) WithConditions(conditions Conditions) *Matcher {
	conditional := *m
	conditional.conditions = conditions
	return &conditional
}
