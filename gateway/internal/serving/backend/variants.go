package backend

import (
	"fmt"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/reads"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// The methods of this file have value receivers: each changes its own copy, and returns that.

// WithCaller returns the backend with another way to its server.
func (b Backend) WithCaller(caller Caller) *Backend {
	b.Caller = caller
	return &b
}

// WithProblem returns the backend with another reason for not being ready, or with none.
// If blocked, its calls fail without being made.
func (b Backend) WithProblem(problem error, blocked bool) *Backend {
	b.Problem = problem
	b.Blocked = blocked
	return &b
}

// WithNeedsOf returns the backend with the includes, and any problem, that a newer description of it gives.
func (b Backend) WithNeedsOf(newer *Backend) *Backend {
	b.Include = newer.Include
	return b.WithProblem(newer.Problem, newer.Blocked)
}

// Reading returns the backend for a server that describes these valid reads.
// If spec.reads is pinned and does not cover them, the backend is blocked.
func (b Backend) Reading(described []string) *Backend {
	if !b.ReadsPinned {
		b.Reads, _ = reads.Parse(described)
		b.namedByServer = reads.Named(described)
		return &b
	}
	for _, pointer := range described {
		if !b.Reads.Covers([]string{pointer}) {
			problem := fmt.Errorf("the backend reads %q, which spec.reads does not let it see", pointer)
			return b.WithProblem(problem, true)
		}
	}
	b.namedByServer = reads.Named(described)
	return &b
}

// WithMergedView returns the validator with a view that it shares with others, or with none.
func (b Backend) WithMergedView(view *reads.Set) *Backend {
	b.MergedView = view
	return &b
}

// Promising returns the backend for a server that says this about the reuse of its answers.
func (b Backend) Promising(promise Promise) *Backend {
	b.promise = promise
	return &b
}

// FollowingRecorded returns the backend for a server that has not said what it reads. It goes on following
// the subresources that its status names.
func (b Backend) FollowingRecorded(names []string) *Backend {
	b.recordedSubresources = names
	return &b
}

// CappedAt returns the backend in a mode that is no stronger than mode. Only in Enforce can it fail closed.
func (b Backend) CappedAt(mode apis.Mode) *Backend {
	b.Mode = b.Mode.CappedBy(mode)
	b.FailsClosed = b.FailsClosed && b.Mode == apis.Enforce
	return &b
}

// ForTemplates returns the backend with the policy under which it judges Pod templates, or nil if it does not.
func (b Backend) ForTemplates() *Backend {
	if !b.JudgesTemplates() {
		return nil
	}
	return b.CappedAt(b.PodTemplates)
}

// AsFollower returns the backend with TimeToFollow as its timeout, for the entries that bring it subresources.
func (b Backend) AsFollower() *Backend {
	b.Timeout = b.TimeToFollow()
	return &b
}

// WithExceptions returns the backend with the exceptions that name it. The first that fits a finding is credited.
func (b Backend) WithExceptions(exceptions []*verdict.Exception) *Backend {
	b.Exceptions = exceptions
	return &b
}

// DenyingExisting returns the backend without its waiver for the violations of stored objects.
func (b Backend) DenyingExisting() *Backend {
	b.AllowsExisting = false
	return &b
}

// FailingClosed returns the backend with the failure policy Fail.
func (b Backend) FailingClosed() *Backend {
	b.FailsClosed = b.Mode == apis.Enforce
	return &b
}

// Enforcing returns the backend in Enforce mode, for a command that shows what it would do there.
func (b Backend) Enforcing() *Backend {
	b.Mode = apis.Enforce
	return &b
}

// InRole returns the backend in only one of its roles.
func (b Backend) InRole(role backendv1.Role) *Backend {
	b.Roles = []backendv1.Role{role}
	return &b
}

// Placed returns the backend on other routes. It is for the package routing.
func (b Backend) Placed(shared, dedicated bool) *Backend {
	b.Shared = shared
	b.Dedicated = dedicated
	return &b
}

// WithConvertingEntries returns the backend for an apiserver that calls it once more for its Masked rules.
// A binding has no entries, and so keeps those.
func (b Backend) WithConvertingEntries() *Backend {
	if b.Kind != Binding {
		b.Masked = nil
	}
	return &b
}

// WithExemptions returns the backend with wildcards that leave out the resources that a cluster needs to recover.
func (b Backend) WithExemptions() *Backend {
	b.Matcher = b.Matcher.WithExemptions()
	return &b
}

// WithPlannedVersions returns the backend for shared entries that were planned when a cluster served these versions.
func (b Backend) WithPlannedVersions(versions match.Versions) *Backend {
	b.Matcher = b.Matcher.WithPlanned(versions)
	return &b
}

// WithConditions returns the backend for a command that evaluates its matchConditions in the apiserver's place.
func (b Backend) WithConditions(conditions match.Conditions) *Backend {
	b.Matcher = b.Matcher.WithConditions(conditions)
	return &b
}
