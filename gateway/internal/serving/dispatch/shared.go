package dispatch

import (
	"context"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/gather"
)

// task is an evaluator that a review runs.
type task struct {
	Evaluator
	// server is the same for the tasks whose calls may travel together, and "" for one whose calls go alone.
	server string
}

// serverOf names the gRPC server of a backend whose calls may be shared, or returns "".
// A binding has its namespace's own share of a server, and a backend in Audit mode must take nothing from a decision.
func serverOf(b *backend.Backend) string {
	switch {
	case b.Kind != backend.Plain || b.Mode == apis.Audit:
		return ""
	case b.Endpoint.GRPC != nil:
		return b.Endpoint.GRPC.Address
	}
	return b.Endpoint.Bundled
}

// gatherings returns a context with a gathering for each server that has several of the tasks.
func gatherings(ctx context.Context, tasks []task) map[string]context.Context {
	if len(tasks) < 2 {
		return nil
	}
	counts := map[string]int{}
	for _, t := range tasks {
		counts[t.server]++
	}
	contexts := map[string]context.Context{}
	for server, count := range counts {
		if server != "" && count > 1 {
			contexts[server] = gather.NewContext(ctx, count)
		}
	}
	return contexts
}
