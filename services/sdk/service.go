package sdk

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/sdk/room"
)

// service answers the contract's calls with a backend's handlers.
type service struct {
	backendv1.UnimplementedBackendServiceServer
	backendv1.UnimplementedMutatorServiceServer
	backendv1.UnimplementedValidatorServiceServer

	setup        func(params []byte) ([]Handler, error)
	log          *slog.Logger
	denyOversize bool
	streaming    bool
	reuseAnswers time.Duration
	sharedCalls  bool
	ready        func() bool // nil for always
	decoding     decodingRooms
	uncached     *room.Room
	handlers     *handlerCache
}

func (s *service) Describe(ctx context.Context, in *backendv1.DescribeRequest) (*backendv1.DescribeResponse, error) {
	b, err := s.handlers.get(in.GetParams())
	if err != nil {
		return nil, err
	}
	return b.describe(ctx, in.GetClusterGranted()), nil
}

func (s *service) Validate(ctx context.Context, in *backendv1.ValidateRequest) (*backendv1.ValidateResponse, error) {
	verdict, _, err := s.review(ctx, backendv1.Role_ROLE_VALIDATOR, newIncoming(in.GetRequest()), in.GetParams())
	return &backendv1.ValidateResponse{Verdict: verdict}, err
}

func (s *service) Mutate(ctx context.Context, in *backendv1.MutateRequest) (*backendv1.MutateResponse, error) {
	verdict, patch, err := s.review(ctx, backendv1.Role_ROLE_MUTATOR, newIncoming(in.GetRequest()), in.GetParams())
	return &backendv1.MutateResponse{Verdict: verdict, Patch: patch}, err
}

func (s *service) review(
	ctx context.Context, role backendv1.Role, request *incoming, params []byte,
) (verdict *backendv1.Verdict, patch []byte, err error) {
	if s.ready != nil && !s.ready() {
		return nil, nil, errNotReady
	}
	b := s.handlers.find(params)
	if b == nil {
		release, ok := s.uncached.Acquire(ctx, 1)
		if !ok {
			return nil, nil, status.FromContextError(ctx.Err()).Err()
		}
		defer release()
		if b, err = s.handlers.get(params); err != nil {
			return nil, nil, err
		}
	}
	if s.denyOversize {
		if denial := oversize(request); denial != nil {
			denial.Reads = request.GetView() // The whole object is no smaller.
			return denial, nil, nil
		}
	}
	noRoom := s.whenThereIsRoom(ctx, role, request, func() { verdict, patch, err = b.review(ctx, role, request) })
	return verdict, patch, cmp.Or(noRoom, err)
}

func (s *service) newHandlerSet(params []byte) (b *handlerSet, err error) {
	err = guard(s.log, func() error {
		handlers, err := s.setup(params)
		if err == nil {
			b, err = newHandlerSet(handlers, s.log)
		}
		if err == nil {
			b.description.Streaming = s.streaming
			b.describeReuse(s.reuseAnswers)
			b.description.SharedCalls = s.sharedCalls
		}
		return err
	})
	switch {
	case errors.Is(err, errPanic):
		return nil, status.Error(codes.Unknown, err.Error())
	case err != nil:
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return b, nil
}
