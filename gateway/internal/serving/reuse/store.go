package reuse

import (
	"hash/maphash"
	"sync"
	"time"
)

const (
	// entryBytes is what an entry takes besides its answer: its key, its digest, and its slot in a map.
	entryBytes = 256
	// bytesPerSighting gives the number of questions that a store remembers without their answers.
	bytesPerSighting = 128
)

// store is a cache that is bounded in bytes. New entries go into the younger of two maps.
// When that has half of the bytes, the older one is dropped.
type store struct {
	limit int
	seed  maphash.Seed

	mu             sync.Mutex
	younger, older map[Key]entry
	youngerBytes   int
	// seen has a hash of each question that has come lately. A collision only keeps an answer sooner.
	seen    map[uint32]struct{}
	pending map[Key]*Pending
}

type entry struct {
	answer Answer
	until  time.Time
}

func newStore(limit int) *store {
	return &store{
		limit: limit, seed: maphash.MakeSeed(), younger: map[Key]entry{}, seen: map[uint32]struct{}{},
		pending: map[Key]*Pending{},
	}
}

func (s *store) find(key Key) Answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, found := s.younger[key]
	if !found {
		e, found = s.older[key]
	}
	if !found || !time.Now().Before(e.until) {
		return nil
	}
	return e.answer
}

// put ignores a nil answer.
func (s *store) put(key Key, answer Answer, until time.Time) {
	if answer == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	size := entryBytes + cap(answer)
	if s.youngerBytes+size > s.limit/2 {
		s.older = s.younger
		s.younger = map[Key]entry{}
		s.youngerBytes = 0
	}
	s.younger[key] = entry{answer, until}
	s.youngerBytes += size
}

func (s *store) remove(key Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.younger, key)
	delete(s.older, key)
}

// seenBefore notes a question, and reports whether it had been noted.
func (s *store) seenBefore(key Key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.note(key)
}

// note is seenBefore for a caller that holds the lock.
func (s *store) note(key Key) bool {
	hash := uint32(maphash.Comparable(s.seed, key))
	if _, seen := s.seen[hash]; seen {
		return true
	}
	if len(s.seen) >= s.limit/bytesPerSighting {
		clear(s.seen)
	}
	s.seen[hash] = struct{}{}
	return false
}
