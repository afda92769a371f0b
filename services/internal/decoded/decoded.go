// Package decoded lets the calls in one shared call decode each of its objects once.
package decoded

import (
	"context"
	"sync"
)

// cache holds what has been decoded, by its text. Different views of an object are often the same text.
type cache struct {
	mu     sync.Mutex
	values map[string]any
}

type contextKey struct{}

// NewContext returns a context in which Once keeps its results.
func NewContext(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{}, &cache{values: map[string]any{}})
}

// Once returns decode(data), or an earlier result of that type for the same text.
// The result may be shared between goroutines, so it must never change.
func Once[T any](ctx context.Context, data []byte, decode func([]byte) T) T {
	c, _ := ctx.Value(contextKey{}).(*cache)
	if c == nil || len(data) == 0 {
		return decode(data)
	}
	c.mu.Lock()
	value, found := c.values[string(data)].(T)
	c.mu.Unlock()
	if found {
		return value
	}
	value = decode(data)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values[string(data)] = value
	return value
}
