package reuse

import (
	"context"
	"time"
)

// Pending is a call in progress, whose answer equal calls can wait for.
type Pending struct {
	key Key
	// Began is when the call was made.
	Began time.Time
	// done is made by the first call that waits. It is closed when the call has ended.
	done chan struct{}
}

// Begin returns the equal call that is in progress. If there is none it returns a new one, with own set,
// and the caller must End that.
func (k Key) Begin() (p *Pending, own bool) {
	s := k.answers.store
	s.mu.Lock()
	defer s.mu.Unlock()
	p = s.pending[k]
	if p == nil {
		p = &Pending{key: k, Began: time.Now()}
		s.pending[k] = p
		return p, true
	}
	if p.done == nil {
		p.done = make(chan struct{})
		s.note(k) // The question has come twice, so its answer is to be kept.
	}
	return p, false
}

// End wakes the calls that wait. They get an answer only if the caller has given one to Keep.
func (p *Pending) End() {
	s := p.key.answers.store
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pending, p.key)
	if p.done != nil {
		close(p.done)
	}
}

// Wait returns the answer of another's call. It returns nil if that call leaves none, or has not ended in time.
func (p *Pending) Wait(ctx context.Context, timeout time.Duration) Answer {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case <-p.done:
	case <-ctx.Done():
	}
	return p.key.Find()
}
