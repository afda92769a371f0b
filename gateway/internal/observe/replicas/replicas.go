// Package replicas connects a command to the API of running gateways: at an address, or in each of a cluster's Pods.
package replicas

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

const (
	// maxReplyBytes is above the largest page of captures, and the list of thousands of Backends.
	maxReplyBytes = 64 << 20
	// maxError bounds, in characters, what is shown of an error from a replica or its kubelet.
	maxError = 1024
)

// Replica is a gateway process.
type Replica struct {
	// Name is that of its Pod, or else its address.
	Name  string
	InPod bool
	// dial connects to its API.
	dial func(context.Context) (net.Conn, error)
}

// At returns the replica whose API has an address.
func At(address string) Replica {
	address = strings.TrimSuffix(strings.TrimPrefix(address, "http://"), "/")
	return Replica{Name: address, dial: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}}
}

// Listens reports whether the replica's address accepts a connection.
func (r Replica) Listens(ctx context.Context) bool {
	conn, err := r.dial(ctx)
	if err == nil {
		_ = conn.Close() // Nothing was written.
	}
	return err == nil
}

// Use connects to the replica for as long as use runs. If use returns the error of a call that got no answer, Use
// replaces it with one that names the cause.
func (r Replica) Use(use func(gatewayv1.GatewayServiceClient) error) error {
	var cause connectionError
	// On loopback the API takes only calls for localhost or an IP address.
	conn, err := grpc.NewClient("passthrough:///localhost", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := r.dial(ctx)
			if tunnel, isTunnel := conn.(*tunnel); isTunnel {
				cause.set(tunnel.err)
			} else {
				cause.set(func() error { return err })
			}
			return conn, err
		}))
	if err != nil {
		return err
	}
	defer conn.Close()
	err = use(gatewayv1.NewGatewayServiceClient(conn))
	failed, isCall := status.FromError(err)
	if err == nil || !isCall {
		return err
	}
	message := failed.Message()
	if err := cause.get(); err != nil && failed.Code() == codes.Unavailable {
		message = err.Error()
	} else if failed.Code() == codes.DeadlineExceeded {
		message = "timed out"
	}
	message = verdict.Line(message, maxError)
	if r.InPod {
		return errors.New("no answer: " + message)
	}
	return fmt.Errorf("no answer from a gateway's API at %s (for those in Pods, give -n NAMESPACE and no address): %s",
		r.Name, message)
}

// connectionError tells why the latest connection has failed. gRPC passes on only that it has.
type connectionError struct {
	mu  sync.Mutex
	err func() error
}

func (c *connectionError) set(err func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
}

func (c *connectionError) get() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		return nil
	}
	return c.err()
}

// Each calls visit for all replicas at once, and waits for them.
func Each(all []Replica, visit func(i int, replica Replica)) {
	var visits sync.WaitGroup
	for i, replica := range all {
		visits.Go(func() { visit(i, replica) })
	}
	visits.Wait()
}
