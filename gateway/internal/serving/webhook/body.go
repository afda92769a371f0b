package webhook

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
)

const (
	// smallReview is the size up to which a review may use the share that large ones cannot.
	smallReview = 256 << 10
	// bytesPerValue is a fifth of what an opened value takes, as the process has about five times its capacity.
	bytesPerValue = 32
	// firstClaim holds most reviews whole.
	firstClaim = 32 << 10
)

var errOverloaded = errors.New("overloaded: too many bytes of reviews are in flight")

// Capacity bounds the bytes of the reviews that are being read or decided.
type Capacity struct {
	limit int64
	used  atomic.Int64
}

// NewCapacity returns a capacity of limit bytes.
func NewCapacity(limit int64) *Capacity {
	return &Capacity{limit: limit}
}

// Used returns the bytes in flight.
func (c *Capacity) Used() int64 {
	return c.used.Load()
}

// Largest returns what large reviews may take together. The rest is kept for
// small ones, which are nearly all of a cluster's writes.
func (c *Capacity) Largest() int64 {
	return c.limit - c.limit/4
}

// claim is one review's part of a Capacity.
type claim struct {
	*Capacity
	held int64
}

// grow raises the claim to size, if there is room for the whole review.
func (c *claim) grow(size, whole int64) bool {
	limit := c.limit
	if whole > smallReview {
		limit = c.Largest()
	}
	for {
		used := c.used.Load()
		if used+whole-c.held > limit {
			return false
		}
		if c.used.CompareAndSwap(used, used+size-c.held) {
			c.held = size
			return true
		}
	}
}

func (c *claim) release() {
	c.used.Add(-c.held)
	c.held = 0
}

// weigh raises the claim for a body of very many small values, which take far
// more memory once opened than their text does. Alone, any review fits.
func (c *claim) weigh(body []byte) error {
	weight := min(int64(bytesPerValue*bytes.Count(body, []byte(","))), c.Largest())
	if weight > max(c.held, smallReview) && !c.grow(weight, weight) {
		return errOverloaded
	}
	return nil
}

// read returns a request's body, and allocates nothing that it has not claimed.
func (c *claim) read(w http.ResponseWriter, request *http.Request, limit int64) ([]byte, error) {
	if request.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	source := http.MaxBytesReader(w, request.Body, limit)
	var body []byte
	if request.ContentLength >= 0 {
		limit = request.ContentLength
	}
	// The claim grows with what has arrived, so a client that stalls holds little.
	for size := min(firstClaim, limit); c.grow(size, max(size, request.ContentLength)); size = min(8*size, limit) {
		body = append(make([]byte, 0, size+1), body...) // the spare byte finds the end
		for len(body) < cap(body) {
			n, err := source.Read(body[len(body):cap(body)])
			if body = body[:len(body)+n]; errors.Is(err, io.EOF) {
				return body, c.weigh(body)
			} else if err != nil {
				return nil, err
			}
		}
	}
	// A client that is still sending would see a broken connection and not the answer.
	c.release()
	_, err := io.Copy(io.Discard, source)
	return nil, errors.Join(err, errOverloaded)
}
