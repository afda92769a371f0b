package events

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/lru"
)

const (
	// maxQueued bounds the Events that wait for their turn, and maxRemembered those that a repeat can still update.
	maxQueued, maxRemembered = 1000, 1000
	// rewriteAfter is the least time between two writes of one Event. Repeats are counted meanwhile.
	rewriteAfter = 5 * time.Second
	// newSeriesAfter is the pause after which a repeat gets an Event of its own.
	newSeriesAfter = 10 * time.Minute
	// maxAttempts bounds the consecutive writes of one Event that fail for a reason that may pass.
	maxAttempts = 3
)

// series is one Event, with all the repeats that it counts. The backlog's lock guards it.
type series struct {
	occurrence
	key       Key
	eventName string
	// lastWrite is when the latest write ended, and attempts is how many have failed since the last success.
	lastWrite time.Time
	attempts  int
}

// backlog holds the series whose Events are not up to date, and decides which is written next.
type backlog struct {
	dropped func()

	mu      sync.Mutex
	changed *sync.Cond
	// pending has each series that is delayed, queued or being written.
	pending    map[Key]*series
	delayed    map[*series]*time.Timer
	queue      fairQueue[*series]
	remembered *lru.Cache
	closed     bool
}

func newBacklog(dropped func()) *backlog {
	b := &backlog{
		dropped: dropped, pending: map[Key]*series{}, delayed: map[*series]*time.Timer{},
		remembered: lru.New(maxRemembered),
	}
	b.changed = sync.NewCond(&b.mu)
	return b
}

// add counts an occurrence in its series. It never waits for a write.
func (b *backlog) add(o *occurrence) {
	key := o.Key()
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.pending[key]; s != nil {
		s.repeat(o)
		return
	}
	if known, ok := b.remembered.Get(key); ok && o.Last.Sub(known.(*series).Last) < newSeriesAfter {
		known.(*series).repeat(o)
		b.schedule(known.(*series))
		return
	}
	b.schedule(&series{occurrence: *o, key: key, eventName: Component + "." + strings.ToLower(rand.Text())})
}

func (s *series) repeat(o *occurrence) {
	s.Add(&o.Record)
	s.Calls = s.Calls[max(0, len(s.Calls)-maxCalls):]
	s.involved = o.involved
}

// schedule queues a series as soon as its Event may be written again.
func (b *backlog) schedule(s *series) {
	b.pending[s.key] = s
	delay := time.Until(s.lastWrite.Add(rewriteAfter))
	if delay <= 0 || b.closed {
		b.enqueue(s)
		return
	}
	b.delayed[s] = time.AfterFunc(delay, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.endDelay(s)
	})
}

func (b *backlog) endDelay(s *series) {
	if timer := b.delayed[s]; timer != nil {
		timer.Stop()
		delete(b.delayed, s)
		b.enqueue(s)
	}
}

// enqueue gives equal turns to the results, then to the namespaces, to a namespace's users, and to a user's objects.
// So an outage hides no denial, and a tenant gains nothing from having many ServiceAccounts.
func (b *backlog) enqueue(s *series) {
	b.queue.push(s, string(s.Result), s.Namespace, s.User, s.involved.Name)
	if b.queue.size > maxQueued {
		delete(b.pending, b.queue.evict().key)
		b.dropped()
	}
	b.changed.Signal()
}

// next waits for a series to write, which must then be given to done. It returns nil once the backlog is closed
// and its queue is empty.
func (b *backlog) next() *series {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.queue.size == 0 {
		if b.closed {
			return nil
		}
		b.changed.Wait()
	}
	return b.queue.pop()
}

// snapshot returns a copy of what a series has counted so far.
func (b *backlog) snapshot(s *series) *occurrence {
	b.mu.Lock()
	defer b.mu.Unlock()
	o := s.occurrence
	o.Calls = slices.Clone(o.Calls)
	return &o
}

// done ends the write of a snapshot. The series is written again if it has had repeats since, or is to be retried.
func (b *backlog) done(s *series, written *occurrence, retry bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.lastWrite = time.Now()
	s.attempts++
	if !retry || s.attempts == maxAttempts {
		s.attempts = 0
	}
	delete(b.pending, s.key)
	b.remembered.Add(s.key, s)
	if s.attempts > 0 || s.Count != written.Count {
		b.schedule(s)
	}
}

// close ends all delays, and lets next return once nothing is left.
func (b *backlog) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	for s := range b.delayed {
		b.endDelay(s)
	}
	b.changed.Broadcast()
}

// size returns the number of Events that are not up to date.
func (b *backlog) size() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.pending)
}
