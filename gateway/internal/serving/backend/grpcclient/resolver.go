package grpcclient

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/grpc/resolver"
)

const (
	resolverScheme = "replicas"
	resolveEvery   = 2 * time.Second
	// resolveAgain is the pause while a name has no address: a headless Service with no ready Pod.
	resolveAgain   = 500 * time.Millisecond
	resolveTimeout = 10 * time.Second
)

// replicas resolves a name again and again. gRPC's own resolver asks only when
// a connection is lost, so it never finds an added replica, and after an error
// it backs off for up to two minutes.
type replicas struct {
	lookup func(ctx context.Context, host string) ([]net.IPAddr, error)
	// most, if set, bounds the addresses that are used.
	most int
}

func (replicas) Scheme() string { return resolverScheme }

func (r replicas) Build(
	target resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions,
) (resolver.Resolver, error) {
	host, port, err := net.SplitHostPort(target.Endpoint())
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	go r.follow(ctx, host, port, conn)
	return following{stop}, nil
}

func (r replicas) follow(ctx context.Context, host, port string, conn resolver.ClientConn) {
	for known := []string(nil); ; {
		pause := resolveEvery
		switch addresses, err := r.resolve(ctx, host, port); {
		case err != nil:
			// The last addresses outlive an outage of DNS.
			pause = resolveAgain
			if known == nil {
				conn.ReportError(err)
			}
		case !slices.Equal(addresses, known):
			var state resolver.State
			for _, address := range addresses {
				state.Addresses = append(state.Addresses, resolver.Address{Addr: address})
			}
			known = addresses
			_ = conn.UpdateState(state)
		}
		if _, err := netip.ParseAddr(host); err == nil {
			return
		}
		// Wake at a multiple of the pause. All backends of one host then resolve together, in one query.
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(time.Now().Truncate(pause).Add(pause))):
		}
	}
}

func (r replicas) resolve(ctx context.Context, host, port string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	ips, err := r.lookup(ctx, host)
	addresses := make([]string, len(ips))
	for i, ip := range ips {
		addresses[i] = net.JoinHostPort(ip.String(), port)
	}
	slices.Sort(addresses)
	if r.most > 0 && len(addresses) > r.most {
		addresses = addresses[:r.most]
	}
	return addresses, err
}

// following is a resolver at work.
type following struct{ stop context.CancelFunc }

func (following) ResolveNow(resolver.ResolveNowOptions) {}

func (f following) Close() { f.stop() }
