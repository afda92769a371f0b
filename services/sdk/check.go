package sdk

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

var errClusterNotGranted = status.Error(codes.FailedPrecondition,
	"these params read the cluster, and the call lacks the grant: add Cluster to spec.include")

// WithCheck gives the handler a function that says why it could not judge now, such as a right that it lacks.
// The gateway asks every few seconds, and shows the error in the Backend's status. The handler is still called
// meanwhile, and must fail by itself. With [IncludeCluster] the function runs only for a Backend that has the grant.
func (h Handler) WithCheck(check func(context.Context) error) Handler {
	h.check = check
	return h
}

// lacksGrant reports whether the params need the grant Cluster, and a call does not have it.
func (b *handlerSet) lacksGrant(granted bool) bool {
	return !granted && slices.Contains(b.description.Include, backendv1.Include_INCLUDE_CLUSTER)
}

// describe returns the description, with the problem that the handlers' checks find.
func (b *handlerSet) describe(ctx context.Context, granted bool) *backendv1.DescribeResponse {
	if b.lacksGrant(granted) {
		return b.description
	}
	var problems []error
	for _, h := range b.handlers {
		if h.check != nil {
			problems = append(problems, guard(b.log, func() error { return h.check(ctx) }))
		}
	}
	problem := errors.Join(problems...)
	if problem == nil {
		return b.description
	}
	description := proto.CloneOf(b.description)
	description.Problem = text(problem.Error())
	return description
}
