package languages

import (
	"bytes"
	"encoding/binary"
	"io"
	"sync"

	"github.com/admitgate/admitgate/internal/harness"
)

// sharedCallCounter counts the shared calls that pass a relay in plaintext. A handler cannot tell how its call came.
type sharedCallCounter struct {
	mu       sync.Mutex
	byTarget map[string]int
}

func countSharedCalls(relay *harness.Relay) *sharedCallCounter {
	c := &sharedCallCounter{byTarget: map[string]int{}}
	relay.Watch(c.read)
	return c
}

func (c *sharedCallCounter) to(replica *harness.Backend) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byTarget[replica.Address]
}

// read counts the HTTP/2 frames of a connection that hold the params of more than one Backend of "table".
func (c *sharedCallCounter) read(target string, sent io.Reader) {
	const prefaceBytes, headerBytes = 24, 9
	if _, err := io.CopyN(io.Discard, sent, prefaceBytes); err != nil {
		return
	}
	for {
		header := make([]byte, headerBytes)
		if _, err := io.ReadFull(sent, header); err != nil {
			return
		}
		payload := make([]byte, binary.BigEndian.Uint32(header)>>8) // The length has 24 bits.
		if _, err := io.ReadFull(sent, payload); err != nil {
			return
		}
		if bytes.Count(payload, []byte(`"handlers"`)) > 1 {
			c.mu.Lock()
			c.byTarget[target]++
			c.mu.Unlock()
		}
	}
}
