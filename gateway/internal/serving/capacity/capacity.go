// Package capacity bounds the bytes of the reviews and replies that a gateway holds at once.
package capacity

import (
	"bytes"
	"sync/atomic"
)

const (
	// small is the size up to which a claim may use the share that large ones cannot.
	small = 256 << 10
	// bytesPerValue is a fifth of what an opened JSON value takes, as the process has about five times its capacity.
	bytesPerValue = 32
)

// Capacity is a number of bytes, of which claims take some.
type Capacity struct {
	limit int64
	used  atomic.Int64
}

// New returns a capacity of limit bytes.
func New(limit int64) *Capacity {
	return &Capacity{limit: limit}
}

// Used returns the bytes in flight.
func (c *Capacity) Used() int64 {
	return c.used.Load()
}

// Largest returns what large claims may take together. The rest is kept for
// small ones, which are nearly all of a cluster's writes.
func (c *Capacity) Largest() int64 {
	return c.limit - c.limit/4
}

// Weight returns what some JSON counts for once it is opened. Very many small values take far more
// memory than their text.
func Weight(text []byte) int64 {
	return int64(max(len(text), bytesPerValue*bytes.Count(text, []byte(","))))
}

// Claim is one review's part of a Capacity. Any goroutine may use it. With no Capacity it has no limit.
type Claim struct {
	Of   *Capacity
	held atomic.Int64
}

// Held returns the bytes that the claim has.
func (c *Claim) Held() int64 {
	return c.held.Load()
}

// Grow takes more bytes, if there is room for those and for the ones that are still to come.
func (c *Claim) Grow(more, toCome int64) bool {
	if c.Of == nil {
		return true
	}
	limit := c.Of.limit
	if c.Held()+more+toCome > small {
		limit = c.Of.Largest()
	}
	for {
		used := c.Of.used.Load()
		if used+more+toCome > limit {
			return false
		}
		if c.Of.used.CompareAndSwap(used, used+more) {
			c.held.Add(more)
			return true
		}
	}
}

// GrowToWeight raises the claim to the Weight of a review. Alone, any review fits.
func (c *Claim) GrowToWeight(review []byte) bool {
	weight := min(Weight(review), c.Of.Largest())
	return weight <= max(c.Held(), small) || c.Grow(weight-c.Held(), 0)
}

// Release gives everything back.
func (c *Claim) Release() {
	if held := c.held.Swap(0); held > 0 {
		c.Of.used.Add(-held)
	}
}
