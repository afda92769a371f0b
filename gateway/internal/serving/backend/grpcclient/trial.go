package grpcclient

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	trialTimeout = 10 * time.Second
	// trialWait is how long after its start descriptions wait for a trial. A start of the gateway waits for them,
	// so a proxy that leaves streams unanswered must cost little.
	trialWait = 250 * time.Millisecond
)

// sharingTrial finds out whether shared calls get through a connection, without putting a review at risk.
// A server may describe them while a proxy before it routes only the unary methods.
type sharingTrial struct {
	conn *grpc.ClientConn
	// passed is set from a trial that was answered until a shared call fails as a whole.
	passed atomic.Bool

	mu sync.Mutex
	// waiting is nil unless a trial is running. It ends with that trial, or after trialWait.
	waiting context.Context
}

// ensure makes a trial unless one has passed, and waits briefly for its result.
func (t *sharingTrial) ensure(ctx context.Context) {
	if t.passed.Load() {
		return
	}
	select {
	case <-t.start():
	case <-ctx.Done():
	}
}

// start begins a trial unless one is running. The channel is closed when it is no longer worth waiting for.
func (t *sharingTrial) start() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiting == nil {
		waiting, stopWaiting := context.WithTimeout(context.Background(), trialWait)
		t.waiting = waiting
		go func() {
			defer stopWaiting()
			passed := t.run()
			t.mu.Lock()
			defer t.mu.Unlock()
			t.passed.Store(passed)
			t.waiting = nil
		}()
	}
	return t.waiting.Done()
}

// run sends a shared call whose one call names no request, and reports whether that is answered.
// The contract has the server answer it with an error, so no handler runs.
func (t *sharingTrial) run() bool {
	ctx, cancel := context.WithTimeout(context.Background(), trialTimeout)
	defer cancel()
	s := newSharedCall(1)
	s.parts = append(s.parts, &part{done: make(chan struct{})})
	s.message.Calls = append(s.message.Calls, &backendv1.SharedCall{})
	_, _ = s.exchange(ctx, t.conn) // Only the answer counts.
	return s.parts[0].finished.Load()
}
