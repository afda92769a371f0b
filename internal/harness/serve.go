package harness

import (
	"context"
	"errors"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// Server is a backend of the SDK.
type Server interface {
	Serve(context.Context, net.Listener, ...grpc.ServerOption) error
}

// Serve runs a backend inside the test's own process, and returns a connection to it.
func Serve(t T, backend Server) *grpc.ClientConn {
	t.Helper()
	listener, err := net.Listen("tcp", AnyPort)
	Check(t, err)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(128<<20)))
	Check(t, err)
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- backend.Serve(ctx, listener) }()
	t.Cleanup(func() {
		stop()
		Check(t, errors.Join(conn.Close(), <-done))
	})
	return conn
}
