package sdk

import (
	"sync"
	"time"
)

const (
	// maxCachedBytes is a quarter of a bundled backend's memory.
	maxCachedBytes = 64 << 20
	// A handler set is taken to keep so much, beside what its handlers declare.
	handlerSetBytes, bytesPerParamsByte = 4 << 10, 8

	// The gateway describes each of its Backends at least every 30 s. So params that are used over
	// settlingTime belong to one, and those that are unused for idleTime have been edited away.
	settlingTime, idleTime = 10 * time.Second, 2 * time.Minute
	// newBytes is the room that params which have not settled can take from those that have.
	newBytes = maxCachedBytes / 4
)

// WithMemory declares about how many bytes the handler keeps, such as for compiled
// patterns. [NewWithParams] counts them against the size of its cache.
func (h Handler) WithMemory(bytes int) Handler {
	h.bytes = max(bytes, 0)
	return h
}

// handlerCache keeps the handlers of recent params. It does not simply drop the least
// recently used, since one Backend's edits would then push out those of all others.
type handlerCache struct {
	setUp func(params []byte) (*handlerSet, error)

	mu      sync.Mutex
	entries map[string]*cacheEntry
	bytes   int
}

type cacheEntry struct {
	params      string
	setUp       func() (*handlerSet, error)
	bytes       int // 0 while it is being set up
	added, used time.Time
}

func newHandlerCache(setUp func(params []byte) (*handlerSet, error)) *handlerCache {
	return &handlerCache{setUp: setUp, entries: map[string]*cacheEntry{}}
}

// get sets params up once, without holding up calls that have other params.
func (c *handlerCache) get(params []byte) (*handlerSet, error) {
	now := time.Now()
	c.mu.Lock()
	entry := c.entries[string(params)]
	if entry == nil {
		entry = &cacheEntry{params: string(params), added: now}
		entry.setUp = sync.OnceValues(func() (*handlerSet, error) { return c.fill(entry) })
		c.entries[entry.params] = entry
	}
	entry.used = now
	c.mu.Unlock()
	return entry.setUp()
}

// find returns the handlers of params that are set up already, or nil.
func (c *handlerCache) find(params []byte) *handlerSet {
	now := time.Now()
	c.mu.Lock()
	entry := c.entries[string(params)]
	if entry == nil || entry.bytes == 0 {
		c.mu.Unlock()
		return nil
	}
	entry.used = now
	c.mu.Unlock()
	b, _ := entry.setUp() // It has succeeded, or the entry would have no size.
	return b
}

func (c *handlerCache) fill(entry *cacheEntry) (*handlerSet, error) {
	b, err := c.setUp([]byte(entry.params))
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		delete(c.entries, entry.params) // The cause may pass, such as a file that setup reads.
		return nil, err
	}
	bytes := handlerSetBytes + bytesPerParamsByte*len(entry.params)
	for _, h := range b.handlers {
		bytes += h.bytes
	}
	// What is larger than the whole cache stays in it alone.
	for c.bytes > 0 && c.bytes+bytes > maxCachedBytes {
		victim := c.victim(bytes)
		delete(c.entries, victim.params)
		c.bytes -= victim.bytes
	}
	entry.bytes = bytes
	c.bytes += bytes
	return b, nil
}

// victim returns the entry that makes room for so many bytes: an idle one, or else the
// largest of the new ones if they would have over their share, or else the largest of all.
func (c *handlerCache) victim(bytes int) *cacheEntry {
	idleSince := time.Now().Add(-idleTime)
	var largest, largestNew *cacheEntry
	for _, entry := range c.entries {
		switch {
		case entry.bytes == 0:
			continue
		case entry.used.Before(idleSince):
			return entry
		case entry.used.Sub(entry.added) < settlingTime:
			bytes += entry.bytes
			largestNew = larger(largestNew, entry)
		}
		largest = larger(largest, entry)
	}
	if largestNew != nil && bytes > newBytes {
		return largestNew
	}
	return largest
}

// larger takes the less recently used of two that are alike. The first may be nil.
func larger(a, b *cacheEntry) *cacheEntry {
	if a == nil || b.bytes > a.bytes || b.bytes == a.bytes && b.used.Before(a.used) {
		return b
	}
	return a
}
