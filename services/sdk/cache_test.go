package sdk

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/internal/harness"
)

// countedCache takes params such as "team-7 1024", whose number is the handler's memory.
type countedCache struct {
	t      *testing.T
	cache  *handlerCache
	setups int
}

func newCountedCache(t *testing.T) *countedCache {
	c := &countedCache{t: t}
	c.cache = newHandlerCache(func(params []byte) (*handlerSet, error) {
		c.setups++
		var name string
		var bytes int
		_, err := fmt.Sscan(string(params), &name, &bytes)
		return &handlerSet{handlers: []Handler{Handler{}.WithMemory(bytes)}}, err
	})
	return c
}

// use returns how many of the params had to be set up.
func (c *countedCache) use(name string, count, bytes int) int {
	before := c.setups
	for i := range count {
		_, err := c.cache.get(fmt.Appendf(nil, "%s-%d %d", name, i, bytes))
		harness.Check(c.t, err)
	}
	return c.setups - before
}

func TestEditsDoNotPushOutSettledParams(t *testing.T) {
	harness.Computes(t)
	for _, editBytes := range []int{0, 40 << 10, 8 << 20} {
		synctest.Test(t, func(t *testing.T) {
			c := newCountedCache(t)
			c.use("team", 1000, 40<<10)
			time.Sleep(30 * time.Second)
			c.use("team", 1000, 40<<10)
			c.use("edit", 6000, editBytes)
			if lost := c.use("team", 1000, 40<<10); lost > 0 || c.cache.bytes > maxCachedBytes {
				t.Errorf("edits of %d bytes pushed out %d, and the cache has %d bytes", editBytes, lost, c.cache.bytes)
			}
		})
	}
}

func TestIdleParamsMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCountedCache(t)
		c.use("old", 60, 1<<20)
		time.Sleep(30 * time.Second)
		c.use("old", 60, 1<<20)
		time.Sleep(3 * time.Minute)
		c.use("new", 30, 2<<20)
		if lost := c.use("new", 30, 2<<20); lost > 0 {
			t.Errorf("%d are not kept", lost)
		}
	})
}

func TestNewParamsFindRoomAmongSettledOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCountedCache(t)
		c.use("old", 63, 1<<20)
		time.Sleep(30 * time.Second)
		c.use("old", 63, 1<<20)
		c.use("new", 100, 40<<10)
		if lost := c.use("new", 100, 40<<10); lost > 0 {
			t.Errorf("%d are not kept", lost)
		}
	})
}

func TestParamsLargerThanTheCacheAreKeptAlone(t *testing.T) {
	c := newCountedCache(t)
	c.use("small", 1, 0)
	c.use("large", 1, 2*maxCachedBytes)
	if c.use("large", 1, 2*maxCachedBytes) != 0 || c.use("small", 1, 0) != 1 {
		t.Errorf("%d setups", c.setups)
	}
}
