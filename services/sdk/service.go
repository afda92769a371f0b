package sdk

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/utils/lru"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// maxBindings is far more than the AdmissionBackends that point to one process.
// It bounds what years of edits to their params leave behind.
const maxBindings = 1024

// service answers the contract's calls with a backend's handlers.
type service struct {
	backendv1.UnimplementedBackendServiceServer
	backendv1.UnimplementedMutatorServiceServer
	backendv1.UnimplementedValidatorServiceServer

	setup func(params []byte) ([]Handler, error)
	log   *slog.Logger

	mu       sync.Mutex
	bindings *lru.Cache // params -> func() (*binding, error)
}

func (s *service) Describe(_ context.Context, in *backendv1.DescribeRequest) (*backendv1.DescribeResponse, error) {
	b, err := s.bind(in.GetParams())
	if err != nil {
		return nil, err
	}
	return b.description, nil
}

func (s *service) Validate(ctx context.Context, in *backendv1.ValidateRequest) (*backendv1.ValidateResponse, error) {
	b, err := s.bind(in.GetParams())
	if err != nil {
		return nil, err
	}
	verdict, _, err := b.review(ctx, backendv1.Role_ROLE_VALIDATOR, in.GetRequest())
	return &backendv1.ValidateResponse{Verdict: verdict}, err
}

func (s *service) Mutate(ctx context.Context, in *backendv1.MutateRequest) (*backendv1.MutateResponse, error) {
	b, err := s.bind(in.GetParams())
	if err != nil {
		return nil, err
	}
	verdict, patch, err := b.review(ctx, backendv1.Role_ROLE_MUTATOR, in.GetRequest())
	return &backendv1.MutateResponse{Verdict: verdict, Patch: patch}, err
}

// bind sets params up once, without holding up calls that have other params.
func (s *service) bind(params []byte) (*binding, error) {
	key := string(params)
	s.mu.Lock()
	once, found := s.bindings.Get(key)
	if !found {
		once = sync.OnceValues(func() (*binding, error) { return s.newBinding(params) })
		s.bindings.Add(key, once)
	}
	s.mu.Unlock()
	b, err := once.(func() (*binding, error))()
	if err != nil {
		s.bindings.Remove(key) // The cause may pass, such as a file that setup reads.
	}
	return b, err
}

func (s *service) newBinding(params []byte) (b *binding, err error) {
	err = guard(s.log, func() error {
		handlers, err := s.setup(params)
		if err == nil {
			b, err = newBinding(handlers, s.log)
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
