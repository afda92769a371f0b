// Package guard keeps a sick backend from costing the gateway time or memory.
// A call that it stops is a failure like any other, so it never admits what a
// fail-closed backend has not seen.
package guard

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/backend"
	"github.com/admitgate/admitgate/gateway/internal/verdict"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	// openAfter is the number of timeouts and transport errors in a row that opens the breaker.
	openAfter  = 5
	probeEvery = 500 * time.Millisecond
	// fairChance is the least time in which a timeout counts. A review can have less left.
	fairChance = 100 * time.Millisecond
	// maxSampleBytes bounds the objects of an answered request that is kept as a probe.
	maxSampleBytes = 64 << 10
)

// guard is one backend's circuit breaker and its cap on calls in flight.
//
// No review waits to find out whether a backend is back. While the breaker is
// open, the guard itself repeats a request as a dry run. It prefers one that the
// backend has answered before, so objects made to be slow cannot keep it open.
type guard struct {
	*Set
	ctx  context.Context // ends when the backend is gone
	stop context.CancelFunc

	backend  atomic.Pointer[backend.Backend]
	inFlight atomic.Int64
	failures atomic.Int64 // in a row
	open     atomic.Bool
	answered atomic.Pointer[sample]
}

// sample is a call that can be repeated without side effects.
type sample struct {
	role    backendv1.Role
	request *backendv1.Request
}

func newSample(role backendv1.Role, request *backendv1.Request) *sample {
	s := &sample{role, proto.CloneOf(request)}
	s.request.DryRun = true
	return s
}

// Call implements backend.Caller.
func (g *guard) Call(ctx context.Context, role backendv1.Role, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
	if g.open.Load() {
		return backend.Reply{}, &verdict.Failure{Cause: verdict.CircuitOpen, Reason: "the backend has stopped answering"}
	}
	defer g.inFlight.Add(-1)
	if g.inFlight.Add(1) > g.maxCalls {
		return backend.Reply{}, &verdict.Failure{Cause: verdict.Overloaded, Reason: "the backend has too many calls in flight"}
	}
	b, start := g.backend.Load(), time.Now()
	reply, failure := b.Caller.Call(ctx, role, request)
	switch {
	case alive(failure):
		g.failures.Store(0)
		if failure == nil && g.answered.Load() == nil && len(request.GetObject())+len(request.GetOldObject()) <= maxSampleBytes {
			g.answered.Store(newSample(role, request))
		}
	case failure.Cause == verdict.Canceled, failure.Cause == verdict.Timeout && time.Since(start) < min(fairChance, b.Timeout/2):
	case g.failures.Add(1) >= openAfter && g.open.CompareAndSwap(false, true):
		g.trip(role, request)
	}
	return reply, failure
}

// alive reports whether the backend answered, however badly.
func alive(failure *verdict.Failure) bool {
	return failure == nil || failure.Cause == verdict.BackendError || failure.Cause == verdict.IllegalReply
}

func (g *guard) trip(role backendv1.Role, failed *backendv1.Request) {
	probe := g.answered.Load()
	if probe == nil {
		probe = newSample(role, failed)
	}
	g.report(g, true)
	g.probing.Go(func() {
		g.await(probe)
		g.failures.Store(0)
		g.report(g, false)
		g.open.Store(false)
	})
}

// await returns when the backend answers a probe, or is gone. A few probes may
// be out at once, since one that hangs says nothing for a whole timeout.
func (g *guard) await(probe *sample) {
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, back := context.WithCancel(g.ctx)
	defer back()
	for ctx.Err() == nil {
		b := g.backend.Load()
		patience, failed := context.WithTimeout(ctx, b.Timeout/4)
		probes.Go(func() {
			defer failed()
			ctx, cancel := context.WithTimeout(ctx, b.Timeout)
			defer cancel()
			if _, failure := b.Caller.Call(ctx, probe.role, probe.request); alive(failure) {
				back()
			}
		})
		select {
		case <-ctx.Done():
		case <-time.After(probeEvery):
			<-patience.Done()
		}
	}
}
