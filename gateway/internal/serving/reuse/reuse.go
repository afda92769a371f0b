// Package reuse keeps the answers to anonymous requests, and lets equal calls that overlap share one.
// It does not judge which answers may be kept: the package call does.
package reuse

import (
	"time"

	"google.golang.org/protobuf/proto"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	// The answers of the cluster's own Backends take at most clusterBytes, and those of all bindings teamBytes.
	// They are kept apart, so that no team's params or server can evict an answer of the cluster's.
	clusterBytes, teamBytes = 4 << 20, 1 << 20
	// maxAnswerBytes is the size of the largest answer that is kept.
	maxAnswerBytes = 64 << 10
)

// Cache holds the answers of all backends.
type Cache struct {
	cluster, teams *store
	byOwner        map[Owner]*Answers
}

// NewCache returns a cache that is empty.
func NewCache() *Cache {
	return &Cache{cluster: newStore(clusterBytes), teams: newStore(teamBytes)}
}

// Owner is a backend whose answers are kept.
type Owner struct {
	Name      string
	IsBinding bool
	// Version is compared with ==. It stands for all that an answer depends on besides the request.
	Version any
}

// Renew returns the answers of each owner by its name. An owner keeps those that it had only if the last call had it
// in the same version. Calls of Renew must not overlap.
func (c *Cache) Renew(owners []Owner) map[string]*Answers {
	previous := c.byOwner
	c.byOwner = make(map[Owner]*Answers, len(owners))
	byName := make(map[string]*Answers, len(owners))
	for _, owner := range owners {
		answers := previous[owner]
		if answers == nil {
			answers = &Answers{store: c.cluster}
			if owner.IsBinding {
				answers.store = c.teams
			}
		}
		c.byOwner[owner] = answers
		byName[owner.Name] = answers
	}
	return byName
}

// Answers are those of one version of one backend. Any goroutine may use them.
// It does not refer to that version, since the store holds its keys until they are evicted.
type Answers struct {
	store *store
}

// Key is one question to one version of a backend.
type Key struct {
	answers *Answers
	role    backendv1.Role
	digest  string
}

// Key returns the key of a sealed anonymous request, whose uid is the digest of all that the backend is sent.
func (a *Answers) Key(role backendv1.Role, request *backendv1.Request) Key {
	return Key{a, role, request.GetUid()}
}

// Answer is a verdict and a patch. It is kept encoded, so that reviews share nothing that one of them could change.
type Answer []byte

// encode returns nil for an answer that is too large. It drops the verdict's reads, which have been checked.
func encode(verdict *backendv1.Verdict, patch []byte) Answer {
	if proto.Size(verdict)+len(patch) > maxAnswerBytes {
		return nil
	}
	verdict = proto.CloneOf(verdict)
	verdict.Reads = nil
	wire, err := proto.Marshal(&backendv1.MutateResponse{Verdict: verdict, Patch: patch})
	if err != nil {
		return nil
	}
	return wire
}

// Decode returns a verdict and a patch that are the caller's own.
func (a Answer) Decode() (verdict *backendv1.Verdict, patch []byte) {
	var response backendv1.MutateResponse
	_ = proto.Unmarshal(a, &response) // It was made by encode. Without a verdict, the call would fail.
	return response.GetVerdict(), response.GetPatch()
}

// Find returns the answer that is kept, or nil.
func (k Key) Find() Answer {
	return k.answers.store.find(k)
}

// Keep keeps an answer until a time, if the question has come before. Most questions never come again,
// and their answers must not evict the others.
func (k Key) Keep(verdict *backendv1.Verdict, patch []byte, until time.Time) {
	if s := k.answers.store; s.seenBefore(k) {
		s.put(k, encode(verdict, patch), until)
	}
}

// Forget drops the answer that is kept.
func (k Key) Forget() {
	k.answers.store.remove(k)
}
