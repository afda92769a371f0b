// Package logs writes the gateway's log, which never makes a review wait. At any rate, it writes
// only what is asked for, the writes that were let through without a backend's allow, and the refusals in an outage.
package logs

import (
	"context"
	"io"
	"sync"
)

// Writer takes whole lines at once, and writes them out on a goroutine of its own.
type Writer struct {
	limit   int
	dropped func()
	done    chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	pending []byte
	closed  bool
}

// NewWriter returns a writer that lets up to limit bytes wait for out, and
// calls dropped for each line that does not fit.
func NewWriter(out io.Writer, limit int, dropped func()) *Writer {
	w := &Writer{limit: limit, dropped: dropped, done: make(chan struct{})}
	w.changed.L = &w.mu
	go func() {
		defer close(w.done)
		for lines := w.swap(nil); len(lines) > 0; lines = w.swap(lines) {
			_, _ = out.Write(lines) // There is nowhere left to report an error.
		}
	}()
	return w
}

// Write never blocks and never fails.
func (w *Writer) Write(line []byte) (int, error) {
	return w.writeWithin(w.limit, line)
}

// Bulk returns a writer for lines that come at any rate. They may fill half the buffer, and so crowd out no others.
func (w *Writer) Bulk() io.Writer {
	return bulk{w}
}

type bulk struct{ w *Writer }

func (b bulk) Write(line []byte) (int, error) {
	return b.w.writeWithin(b.w.limit/2, line)
}

func (w *Writer) writeWithin(limit int, line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || len(w.pending)+len(line) > limit {
		w.dropped()
	} else {
		w.pending = append(w.pending, line...)
		w.changed.Signal()
	}
	return len(line), nil
}

// swap waits for lines, and takes them in exchange for a used buffer. It returns none after Close.
func (w *Writer) swap(used []byte) (lines []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.pending) == 0 && !w.closed {
		w.changed.Wait()
	}
	lines = w.pending
	w.pending = used[:0]
	return lines
}

// Close waits until the lines are written or ctx ends.
func (w *Writer) Close(ctx context.Context) {
	w.mu.Lock()
	w.closed = true
	w.changed.Signal()
	w.mu.Unlock()
	select {
	case <-w.done:
	case <-ctx.Done():
	}
}
