package dispatch

import (
	"context"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/gather"
)

// serverOf names the gRPC server of a backend whose calls may be shared, or returns "".
// A binding has its namespace's own share of a server, and a backend in Audit mode must take nothing from a decision.
func serverOf(b *backend.Backend) string {
	switch {
	case b.Kind != backend.Plain || b.Mode == apis.Audit || !b.Endpoint.GRPC.SharesCalls():
		return ""
	case b.Endpoint.GRPC != nil:
		return b.Endpoint.GRPC.Address
	}
	return b.Endpoint.Bundled
}

// gatherings returns a gathering for each server that has several of the tasks. The caller must close them.
func gatherings(ctx context.Context, tasks []task) map[string]*gather.Gathering {
	if len(tasks) < 2 {
		return nil
	}
	counts := map[string]int{}
	shortest := apis.MaxTimeout
	for _, t := range tasks {
		if server := serverOf(t.backend); server != "" {
			counts[server]++
			shortest = min(shortest, t.backend.Timeout)
		}
	}
	byServer := map[string]*gather.Gathering{}
	for server, count := range counts {
		if count > 1 {
			byServer[server] = gather.New(ctx, count, shortest)
		}
	}
	return byServer
}
