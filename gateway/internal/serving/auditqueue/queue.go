// Package auditqueue runs calls off the request path, on a bounded queue that no backend can hog.
package auditqueue

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// Fate is what became of an event.
type Fate string

// Each Matched event ends as one of the other three, and until then is queued.
const (
	Matched   Fate = "matched"
	Evaluated Fate = "evaluated"
	Failed    Fate = "failed"
	Dropped   Fate = "dropped"
)

// Limits bound a queue.
type Limits struct {
	Workers int
	// Events bounds those that wait. Bytes bounds those that wait or run.
	Events, Bytes int
}

// Event is one call. Run reports whether it got a verdict.
type Event struct {
	Backend string
	Bytes   int
	Run     func(context.Context) bool
}

// Queue holds a lane of events for each backend. The workers serve the lanes in
// turn, a lane may keep only its share of them busy, and when the queue is full
// the fullest lane loses an event.
type Queue struct {
	limits Limits
	count  func(backend string, fate Fate)
	start  sync.Once
	done   sync.WaitGroup
	ctx    context.Context // ends the calls in progress
	abort  context.CancelFunc

	mu            sync.Mutex
	changed       *sync.Cond
	lanes         []*lane // the one that was served longest ago comes first
	backends      int
	events, bytes int
	closed        bool
}

type lane struct {
	backend string
	waiting []Event
	bytes   int // of those waiting
	running int
}

// NewQueue returns a queue that tells count, which must be quick, of each event's start and end.
func NewQueue(limits Limits, count func(backend string, fate Fate)) *Queue {
	q := &Queue{limits: limits, count: count}
	q.changed = sync.NewCond(&q.mu)
	q.ctx, q.abort = context.WithCancel(context.Background())
	return q
}

// Start starts the workers. A second call does nothing.
func (q *Queue) Start() {
	q.start.Do(func() {
		for range q.limits.Workers {
			q.done.Go(q.work)
		}
	})
}

// SetBackends says among how many backends the workers are shared.
func (q *Queue) SetBackends(n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.backends = n
	q.changed.Broadcast()
}

// Offer adds an event, or drops one. It never waits.
func (q *Queue) Offer(event Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.count(event.Backend, Matched)
	if q.closed || event.Bytes > q.limits.Bytes {
		q.count(event.Backend, Dropped)
		return
	}
	i := slices.IndexFunc(q.lanes, func(l *lane) bool { return l.backend == event.Backend })
	if i < 0 {
		i = 0
		q.lanes = slices.Insert(q.lanes, 0, &lane{backend: event.Backend})
	}
	l := q.lanes[i]
	l.waiting = append(l.waiting, event)
	l.bytes += event.Bytes
	q.events++
	q.bytes += event.Bytes
	for q.events > q.limits.Events {
		q.dropNewest(slices.MaxFunc(q.lanes, func(a, b *lane) int {
			return cmp.Compare(len(a.waiting), len(b.waiting))
		}))
	}
	for q.bytes > q.limits.Bytes {
		q.dropNewest(slices.MaxFunc(q.lanes, func(a, b *lane) int {
			return cmp.Or(cmp.Compare(a.bytes, b.bytes), cmp.Compare(len(a.waiting), len(b.waiting)))
		}))
	}
	q.changed.Signal()
}

func (q *Queue) dropNewest(l *lane) {
	last := len(l.waiting) - 1
	size := l.waiting[last].Bytes
	l.waiting = slices.Delete(l.waiting, last, last+1)
	l.bytes -= size
	q.events--
	q.bytes -= size
	q.count(l.backend, Dropped)
}

// Stop lets the workers drain the queue until ctx ends, then drops what is
// left and ends the calls in progress. It returns the number dropped, once
// every worker has gone.
func (q *Queue) Stop(ctx context.Context) (left int) {
	q.mu.Lock()
	q.closed = true
	q.changed.Broadcast()
	q.mu.Unlock()

	giveUp := sync.OnceFunc(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		left = q.events
		for _, l := range q.lanes {
			for len(l.waiting) > 0 {
				q.dropNewest(l)
			}
		}
		q.abort()
		q.changed.Broadcast()
	})
	defer context.AfterFunc(ctx, giveUp)()
	q.done.Wait()
	giveUp()
	return left
}

func (q *Queue) work() {
	for l, event := q.next(); l != nil; l, event = q.next() {
		fate := Failed
		if event.Run(q.ctx) {
			fate = Evaluated
		}
		q.mu.Lock()
		l.running--
		q.bytes -= event.Bytes
		q.count(l.backend, fate)
		q.lanes = slices.DeleteFunc(q.lanes, func(l *lane) bool { return len(l.waiting) == 0 && l.running == 0 })
		q.mu.Unlock()
	}
}

// next waits for an event, and returns a nil lane when there will be no more.
func (q *Queue) next() (*lane, Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.closed || q.events > 0 {
		share := max(1, q.limits.Workers/max(1, q.backends))
		i := slices.IndexFunc(q.lanes, func(l *lane) bool { return len(l.waiting) > 0 && l.running < share })
		if i < 0 {
			q.changed.Wait()
			continue
		}
		l := q.lanes[i]
		event := l.waiting[0]
		l.waiting[0] = Event{}
		l.waiting = l.waiting[1:]
		l.bytes -= event.Bytes
		l.running++
		q.lanes = append(slices.Delete(q.lanes, i, i+1), l)
		q.events--
		return l, event
	}
	q.changed.Broadcast()
	return nil, Event{}
}
