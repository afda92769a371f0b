package scan

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// What one binding may take in a scan of the whole cluster.
const (
	// Its calls may take rationPerCall on average, and rationAtStart beyond that.
	rationAtStart = 2 * time.Minute
	rationPerCall = 20 * time.Millisecond
	// Its findings may take rationBytes. Each counts for findingBytes besides its texts.
	rationBytes  = 4 << 20
	findingBytes = 256
)

// rationedCaller fails a binding's calls once they have used up their time or their memory, so that one team cannot
// keep the scan of all others from ending. A breaker does not open for a server that answers just within its timeout.
type rationedCaller struct {
	next backend.Caller
	// excess is the time that the calls have taken beyond rationPerCall each.
	excess atomic.Int64
	bytes  atomic.Int64
}

func (c *rationedCaller) Call(
	ctx context.Context, role backendv1.Role, request *backendv1.Request,
) (backend.Reply, *verdict.Failure) {
	if time.Duration(c.excess.Load()) > rationAtStart || c.bytes.Load() > rationBytes {
		return backend.Reply{}, &verdict.Failure{
			Cause:  verdict.Overloaded,
			Reason: "it is too slow, or has too many findings, for a scan of the whole cluster: scan its namespace",
		}
	}
	start := time.Now()
	reply, failure := c.next.Call(ctx, role, request)
	c.excess.Add(int64(time.Since(start) - rationPerCall))
	if findings := len(reply.Verdict.GetFindings()); findings > 0 || reply.Verdict.GetDeny() != nil {
		c.bytes.Add(int64(proto.Size(reply.Verdict) + max(findings, 1)*findingBytes))
	}
	return reply, failure
}
