// Package grpcclient calls the backends that speak the gRPC contract.
package grpcclient

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/replyroom"
)

const (
	maxDescriptionBytes = 8 << 20
	// A fixed window spares each call the ping with which gRPC measures the line.
	windowBytes = 4 << 20
)

// pings are rarer than the one in five minutes that a gRPC server allows by
// default. What finds a dead peer is Timeout, which also limits how long TCP
// may leave data unacknowledged.
var pings = keepalive.ClientParameters{Time: 6 * time.Minute, Timeout: 5 * time.Second}

// connection reaches the replicas of a backend that speaks the contract.
type connection struct {
	conn      *grpc.ClientConn
	diagnosis diagnosis
	room      *replyroom.Room
	streams   *streamPool
	trial     *sharingTrial
	changes   chan struct{}
}

// Dial connects in the background. For plaintext, tlsConfig is nil.
func Dial(
	address string, tlsConfig *tls.Config, room *replyroom.Room, options ...grpc.DialOption,
) (backend.Connection, error) {
	c, err := dial(address, tlsConfig, replicas{lookup: net.DefaultResolver.LookupIPAddr}, options)
	if err != nil {
		return nil, err
	}
	c.room = room
	return c, nil
}

func dial(
	address string, tlsConfig *tls.Config, resolver replicas, options []grpc.DialOption,
) (*connection, error) {
	transport := insecure.NewCredentials()
	if tlsConfig != nil {
		transport = credentials.NewTLS(tlsConfig)
	}
	target := resolverScheme + ":///" + address
	if apis.SocketPath(address) != "" {
		target = address
	}
	conn, err := grpc.NewClient(target, append([]grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithNoProxy(),
		grpc.WithIdleTimeout(0),
		grpc.WithResolvers(resolver),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithKeepaliveParams(pings),
		grpc.WithStaticStreamWindowSize(windowBytes),
		grpc.WithStaticConnWindowSize(4 * windowBytes),
		// gRPC's own back-off grows to two minutes, all of it an outage if the backend fails closed.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 500 * time.Millisecond,
			},
			MinConnectTimeout: 5 * time.Second,
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(replyroom.SmallReply), grpc.ForceCodecV2(newCodec())),
	}, options...)...)
	if err != nil {
		return nil, err
	}
	c := &connection{
		conn: conn, diagnosis: newDiagnosis(address, tlsConfig), streams: &streamPool{conn: conn},
		trial: &sharingTrial{conn: conn}, changes: make(chan struct{}, 1),
	}
	go c.watch()
	return c, nil
}

func (c *connection) watch() {
	for state := c.conn.GetState(); state != connectivity.Shutdown; state = c.conn.GetState() {
		c.conn.WaitForStateChange(context.Background(), state)
		select {
		case c.changes <- struct{}{}:
		default:
		}
	}
}

func (c *connection) Changes() <-chan struct{} { return c.changes }

func (c *connection) Close() { _ = c.conn.Close() }

// Check asks the health service. That is optional, so a failure counts only if the way to the backend has a fault.
func (c *connection) Check(ctx context.Context) error {
	health, err := grpc_health_v1.NewHealthClient(c.conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	switch code := status.Code(err); {
	case code == codes.Unavailable, code == codes.DeadlineExceeded:
		// A silent peer has used up the caller's time.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		return c.diagnosis.findFault(ctx)
	case health.GetStatus() == grpc_health_v1.HealthCheckResponse_NOT_SERVING:
		return errors.New("its health service says NOT_SERVING")
	}
	return nil
}

func (c *connection) Client(spec *apis.Spec) backend.Client {
	result := &client{conn: c.conn, room: c.room, params: spec.ParamsJSON(), descriptionLimit: maxDescriptionBytes}
	result.clusterGranted = spec.GrantsCluster()
	if spec.GRPC != nil && spec.GRPC.Streaming {
		result.streams = c.streams
	}
	if spec.GRPC.SharesCalls() {
		result.trial = c.trial
	}
	if spec.Pinned() {
		result.pinnedRoles = spec.Overrides().GetRoles()
	}
	return result
}
