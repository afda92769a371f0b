package webhook

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
)

const (
	// chunkBytes holds most reviews whole. A sender is charged for what it has sent, to the end of the chunk.
	chunkBytes = 32 << 10
	// stalledAfter is far longer than an apiserver takes to send a chunk.
	stalledAfter = 500 * time.Millisecond
)

var errOverloaded = errors.New("overloaded: too many bytes of reviews are in flight")

var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// sender is a request whose body is being read.
type sender struct {
	writer   http.ResponseWriter
	claim    *capacity.Claim
	progress time.Time // when its current chunk began
}

// senders lets a review that finds no room take that of one which has stalled.
type senders struct {
	mu      sync.Mutex
	reading map[*sender]bool
}

// grow claims a sender's next chunk. It fails for one that has been dropped.
func (all *senders) grow(s *sender, chunk, toCome int64) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if !s.progress.IsZero() && !all.reading[s] {
		return false
	}
	s.progress = time.Now()
	all.reading[s] = true
	for !s.claim.Grow(chunk, toCome) {
		if !all.dropStalled(s.progress) {
			return false
		}
	}
	return true
}

// dropStalled ends the read that has gone longest without progress, if that is long.
func (all *senders) dropStalled(now time.Time) bool {
	var slowest *sender
	for s := range all.reading {
		if slowest == nil || s.progress.Before(slowest.progress) {
			slowest = s
		}
	}
	if now.Sub(slowest.progress) < stalledAfter {
		return false
	}
	delete(all.reading, slowest)
	slowest.claim.Release()
	_ = http.NewResponseController(slowest.writer).SetReadDeadline(now) // Without that it still ends at its next chunk.
	return true
}

// finish reports whether the sender still has its claim.
func (all *senders) finish(s *sender) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	kept := all.reading[s]
	delete(all.reading, s)
	return kept
}

// read returns a request's body, and keeps nothing that it has not claimed.
func (all *senders) read(
	w http.ResponseWriter, request *http.Request, claim *capacity.Claim, limit int64,
) ([]byte, error) {
	if request.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	source := http.MaxBytesReader(w, request.Body, limit)
	s := &sender{writer: w, claim: claim}
	body, err := all.readChunks(s, source, request.ContentLength)
	if !all.finish(s) || err == nil && !claim.GrowToWeight(body) {
		err = errOverloaded
	}
	if errors.Is(err, errOverloaded) {
		// A client that is still sending would see a broken connection and not the answer.
		claim.Release()
		_, drainErr := io.Copy(io.Discard, source)
		return nil, errors.Join(drainErr, errOverloaded)
	}
	return body, err
}

// readChunks takes a length below 0 for an unknown one.
func (all *senders) readChunks(s *sender, source io.Reader, length int64) ([]byte, error) {
	var parts [][]byte
	defer func() {
		for _, part := range parts {
			chunks.Put((*[chunkBytes]byte)(part[:chunkBytes]))
		}
	}()
	for left := length; ; left -= chunkBytes {
		size := int64(chunkBytes)
		if length >= 0 {
			size = min(size, left)
		}
		if !all.grow(s, size, max(left-size, 0)) {
			return nil, errOverloaded
		}
		part := chunks.Get().(*[chunkBytes]byte)[:size]
		n, err := io.ReadFull(source, part)
		parts = append(parts, part[:n])
		switch {
		case err == nil && size == left, length < 0 && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)):
			return bytes.Join(parts, nil), nil
		case err != nil:
			return nil, err
		}
	}
}
