package meter

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/admitgate/admitgate/services/sdk/room"
)

const (
	// Any request may build freeBytes of values. To build more it needs a place for mediumBytes or for MaxBuiltBytes.
	freeBytes, mediumBytes = 128 << 10, 1 << 20
	// turnTime is how long a binding's evaluation runs before it lets those that wait for a core go first.
	turnTime = 5 * time.Millisecond
)

// ErrNoMemory is the error of an expression that ran out of time because it had to wait for memory.
var ErrNoMemory = errors.New("the server had no memory for it in time")

// Resources is the memory and the CPU that all the evaluations of one server share.
type Resources struct {
	// medium and large count places for values. They are apart, so that the largest evaluations hold up no others.
	medium, large *room.Room
	// cores bounds the bindings that compute at once, so that Go's scheduler soon comes to any other call.
	cores *room.Room
}

// NewResources returns the resources of a server.
func NewResources() *Resources {
	cores := int64(runtime.GOMAXPROCS(0))
	return &Resources{
		medium: room.New(room.Sizes{Cluster: 16, Teams: 8, Namespace: 2}),
		large:  room.New(room.Sizes{Cluster: 2, Teams: 2, Namespace: 1}),
		cores:  room.New(room.Sizes{Cluster: room.Unlimited, Teams: cores, Namespace: cores}),
	}
}

// Claim is what one request holds of the resources. It holds no memory while it waits for memory,
// and no core while it waits for anything, so two requests cannot block each other.
type Claim struct {
	resources *Resources

	// bytes is what the request's values may take.
	bytes int
	// starved is set once the request has waited for memory and then run out of time.
	waitedForMemory, starved bool
	// turnBegan is zero for a request that takes no turns: one of the cluster's own Backends.
	turnBegan time.Time
	// These are nil while nothing is held.
	releaseMemory, releaseCore func()
}

// NewClaim returns the empty claim of a request. The caller must release it.
func (r *Resources) NewClaim(ctx context.Context) *Claim {
	c := &Claim{resources: r, bytes: freeBytes}
	if room.Team(ctx) != "" {
		c.turnBegan = time.Now()
	}
	return c
}

// grow gives up what the claim holds, and waits for a place for so many bytes. It fails if ctx ends first.
func (c *Claim) grow(ctx context.Context, bytes int) (ok bool) {
	c.Release()
	places, size := c.resources.medium, mediumBytes
	if bytes > mediumBytes {
		places, size = c.resources.large, MaxBuiltBytes
	}
	if c.releaseMemory, ok = places.TryAcquire(ctx, 1); !ok {
		c.waitedForMemory = true
		c.releaseMemory, ok = places.Acquire(ctx, 1)
	}
	if ok {
		c.bytes = size
	}
	return ok
}

// takeTurns makes a binding that has used up its turn wait for the next. It fails if ctx ends first.
// The first turn needs no core, so a quick binding never waits.
func (c *Claim) takeTurns(ctx context.Context) (ok bool) {
	if c.turnBegan.IsZero() || time.Since(c.turnBegan) < turnTime {
		return true
	}
	releaseOnce(&c.releaseCore)
	if c.releaseCore, ok = c.resources.cores.Acquire(ctx, 1); ok {
		c.turnBegan = time.Now()
	}
	return ok
}

// Release gives back the memory and the core that the claim holds.
func (c *Claim) Release() {
	releaseOnce(&c.releaseCore)
	releaseOnce(&c.releaseMemory)
	c.bytes = freeBytes
}

func releaseOnce(release *func()) {
	if *release != nil {
		(*release)()
		*release = nil
	}
}
