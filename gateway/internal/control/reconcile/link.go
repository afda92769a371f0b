package reconcile

import (
	"errors"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// LinkID names an endpoint, with its trust, and all else that its answer to Describe depends on.
type LinkID struct{ endpoint, params string }

// LinkOf returns the link that a spec needs.
func LinkOf(spec *apis.Spec) LinkID {
	var pinnedRoles []apis.Role
	if spec.Pinned() {
		pinnedRoles = spec.Roles
	}
	return LinkID{
		kube.Digest([]any{spec.Endpoint, spec.Tenancy}),
		kube.Digest([]any{spec.Params, pinnedRoles, spec.GrantsCluster()}),
	}
}

// WantedLink is a link that an activation needs.
type WantedLink struct {
	// Spec is one of the specs that use it.
	Spec *apis.Spec
	// names are those of the Backends that use it, for the log. Bindings are not logged.
	names []string
	// namespace is that of one of the bindings that use it.
	namespace string
}

// Observation is what a link has learnt.
type Observation struct {
	Caller backend.Caller
	// Description is the last valid one. It is nil for a backend that gives none.
	Description *backendv1.DescribeResponse
	// Reads are those of that description. They are no part of a version, or of a status: each reply confirms them.
	Reads []string
	// Promise is that of the description too, and is confirmed in the same way.
	Promise backend.Promise
	// Usable is set while a call would get all that the backend needs included.
	Usable bool
	// Problem is the error of the last attempt. Refusal is the last error that came from the
	// server itself, or that says there is none. It outlasts an outage: only a description ends it.
	Problem, Refusal error
}

// After returns the observation that follows an answer to Describe.
func (o Observation) After(description *backendv1.DescribeResponse, err error) Observation {
	o.Problem = err
	switch {
	case err == nil, errors.Is(err, backend.ErrCannotJudge):
		// The description is kept as a status would give it back: in one order, and without the examples.
		return Observation{
			Caller: o.Caller, Description: apis.NewDescription(description).Proto(), Reads: description.GetReads(),
			Promise: backend.PromiseOf(description), Usable: true, Problem: err,
		}
	case errors.Is(err, backend.ErrRefused), errors.Is(err, backend.ErrNotInstalled):
		o.Refusal = err
	case errors.Is(err, backend.ErrInvalidDescription):
		o.Refusal = err
		o.Usable = false
	case errors.Is(err, backend.ErrNoWebhook): // only a real review can tell for sure
		o.Usable = true
	}
	return o
}
