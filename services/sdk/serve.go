package sdk

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"github.com/admitgate/admitgate/internal/tune"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	// maxMessageBytes is what the contract obliges both sides to accept.
	maxMessageBytes = 128 << 20
	// A fixed window spares each call the ping with which gRPC measures the line.
	// A stream's is what a call that waits for room can hold. gRPC widens it once the call is read.
	streamWindowBytes, connWindowBytes = 128 << 10, 16 << 20
	// workers keep the stacks that decoding has grown. Calls beyond them get goroutines of their own.
	workers = 16
	// minPingInterval leaves room for jitter in pings sent every 10 s.
	minPingInterval = 5 * time.Second
	// drainTimeout ends well within the 30 s that a Pod has by default.
	drainTimeout = 20 * time.Second
)

// Serve answers calls on listener, with health and reflection, until ctx ends.
// Then it reports NOT_SERVING, gives running calls up to 20 s, and returns nil.
// It serves plaintext unless options hold credentials. Calls with large objects
// take turns, so that the server needs about 200 MiB at most.
//
// Shared calls come over streams, which pass no unary interceptor. Since one among
// the options may be what authorizes callers, a server with options answers shared
// calls only with [Backend.Streaming].
func (b *Backend) Serve(ctx context.Context, listener net.Listener, options ...grpc.ServerOption) error {
	return b.serve(ctx, listener, b.Streaming || len(options) == 0, options...)
}

// serve is Serve. It has the stream service only with sharedCalls.
func (b *Backend) serve(
	ctx context.Context, listener net.Listener, sharedCalls bool, options ...grpc.ServerOption,
) error {
	var floor tune.HeapFloor
	floor.Fit(0)
	defer floor.Release()
	log := b.logger()
	server := grpc.NewServer(append([]grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxMessageBytes),
		grpc.MaxSendMsgSize(maxMessageBytes),
		grpc.StaticStreamWindowSize(streamWindowBytes),
		grpc.StaticConnWindowSize(connWindowBytes),
		grpc.StatsHandler(arrivals{newArrivingRoom()}),
		grpc.ForceServerCodecV2(wireCodec{encoding.GetCodecV2(grpcproto.Name)}),
		grpc.NumStreamWorkers(workers),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{
			MinTime: minPingInterval, PermitWithoutStream: true,
		}),
	}, options...)...)
	calls := &service{
		setup: b.setup, log: log, denyOversize: b.DenyOversize, streaming: b.Streaming, ready: guardReady(b.Ready, log),
		decoding: newDecodingRooms(), uncached: newUncachedRoom(), reuseAnswers: b.ReuseAnswers,
		sharedCalls: sharedCalls,
	}
	calls.handlers = newHandlerCache(calls.newHandlerSet)
	backendv1.RegisterBackendServiceServer(server, calls)
	backendv1.RegisterMutatorServiceServer(server, calls)
	backendv1.RegisterValidatorServiceServer(server, calls)
	if sharedCalls {
		backendv1.RegisterStreamServiceServer(server, &streams{calls: calls, draining: ctx.Done()})
	}
	probes := health.NewServer()
	services := readiness{probes, append(slices.Collect(maps.Keys(server.GetServiceInfo())), "")}
	services.set(calls.ready == nil)
	healthv1.RegisterHealthServer(server, endingHealth{probes, ctx})
	reflection.Register(server)

	log.Info("listening", "address", listener.Addr().String())
	if calls.ready != nil {
		serving, stop := context.WithCancel(ctx)
		defer stop()
		go services.follow(serving, calls.ready, log)
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		server.Stop()
		return err
	case <-ctx.Done():
	}

	log.Info("draining")
	probes.Shutdown()
	drained := make(chan struct{})
	go func() {
		server.GracefulStop()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(drainTimeout):
		log.Warn("ending calls that are still running")
		go server.Stop() // It can block behind GracefulStop, which waits for a stuck handler.
	}
	return nil
}

func (b *Backend) logger() *slog.Logger {
	if b.Logger != nil {
		return b.Logger
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, nil))
}

// endingHealth ends each watch with NOT_SERVING when serving ends. An open
// watch is a running call, and would hold up the drain to its limit.
type endingHealth struct {
	*health.Server
	serving context.Context
}

func (h endingHealth) Watch(in *healthv1.HealthCheckRequest, stream healthv1.Health_WatchServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(h.serving, cancel)()
	err := h.Server.Watch(in, watchStream{stream, ctx})
	if h.serving.Err() != nil {
		return stream.Send(&healthv1.HealthCheckResponse{Status: healthv1.HealthCheckResponse_NOT_SERVING})
	}
	return err
}

type watchStream struct {
	healthv1.Health_WatchServer
	ctx context.Context
}

func (s watchStream) Context() context.Context { return s.ctx }
