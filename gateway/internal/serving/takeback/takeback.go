// Package takeback lets a mutator that only adds what is absent change and drop
// its additions. It records them in an annotation, and on the next update takes
// them out before the mutator runs afresh.
//
// docs/mutators.md has the main limits. An addition also stays, as the user's, in these cases:
//   - A rollout undo brings it back after it was dropped.
//   - It is one of several items in a list such as args, and the user changes any of them.
//   - It is a list item without a unique key, and the apiserver adds a default to it.
//   - An earlier webhook changes something inside it, unless that is a mutator with take-back too.
//   - The record does not fit. The write then passes with a warning.
//
// kubectl replace and Helm's client-side mode leave no trace when a user declares the very value that was added, so
// that value stays the mutator's.
//
// A forged record can be stored by a write that the gateway does not see. It can then claim a field of a Pod template
// that the user has changed but not created. If that field is required, updates are refused until kubectl apply
// declares it.
package takeback

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// skippedKinds lists the kinds that take-back leaves alone: a record could tell of a
// Secret's content, and the templates of the others are immutable.
var skippedKinds = []schema.GroupKind{{Kind: "Secret"}, {Kind: "Pod"}, {Group: "batch", Kind: "Job"}}

// Session is take-back for one review.
type Session struct {
	finder
	declarations declarations
	// Only the stored record says what may be taken back: the incoming one can be forged.
	stored, incoming record
	old, arrived     *jsondoc.Value
	kind             string

	added map[string][]entry // the new record, for the backends of this route
}

// Begin returns a session, or nil if take-back does not apply to the review.
func Begin(r *review.Review) *Session {
	kind := schema.GroupKind{Group: r.Request.GetKind().GetGroup(), Kind: r.Request.GetKind().GetKind()}
	operation := r.Request.GetOperation()
	if operation != backendv1.Operation_OPERATION_CREATE && operation != backendv1.Operation_OPERATION_UPDATE ||
		r.Request.GetSubResource() != "" || slices.Contains(skippedKinds, kind) || r.HoldsSecrets() ||
		r.Object == nil || r.OldObject.Get("metadata", "deletionTimestamp").Kind() > jsondoc.Null {
		return nil
	}
	s := &Session{
		finder: finder{}, stored: readRecord(r.OldObject), incoming: readRecord(r.Object),
		old: r.OldObject, arrived: r.Object, kind: kind.String(), added: map[string][]entry{},
	}
	if s.incoming.Kind != s.kind {
		// A controller that copies its own record onto this object would write it back for ever.
		controlled := slices.ContainsFunc(r.Object.Get("metadata", "ownerReferences").Items(),
			func(owner *jsondoc.Value) bool { return owner.Get("controller").IsTrue() })
		if s.incoming.Kind != "" && controlled {
			return nil
		}
		s.incoming = record{}
	}
	if s.stored.Kind != s.kind {
		s.stored = record{}
	}
	s.declarations = readDeclarations(r, s.finder)
	return s
}

// ownedEntries returns the backend's stored entries that the user has not made their own.
// An entry that the incoming object lacks is among them.
func (s *Session) ownedEntries(backend string) []entry {
	incoming := byPath(s.incoming.Added[backend])
	differs := s.comparer(backend)
	var owned []entry
	// The items that a mutator adds to a list such as args go together or not at all.
	intact := map[string]bool{}
	broken := map[string]bool{}
	for _, e := range s.stored.Added[backend] {
		was := s.find(s.old, e.Path...)
		is := s.find(s.arrived, e.Path...)
		edited := is != nil && !jsondoc.Equal(was, is) && differs(e.Path)
		// An older value that comes back with its older record is a rollback, not an edit.
		if older, listed := incoming[e.Path.id()]; edited && listed && older.Sum != e.Sum {
			edited = false
			e.Sum = older.Sum
		}
		kept := was != nil && !edited && (is == nil || !s.declarations.cover(e.Path))
		if kept {
			owned = append(owned, e)
		}
		if list := s.scalarListID(e); kept && is != nil {
			intact[list] = true
		} else {
			broken[list] = true
		}
	}
	return slices.DeleteFunc(owned, func(e entry) bool {
		list := s.scalarListID(e)
		return list != "" && intact[list] && broken[list]
	})
}

// comparer returns a test of whether a value has changed in more than the additions of
// other backends. One on an earlier route may just have updated its variable in this one's container.
func (s *Session) comparer(backend string) func(path) bool {
	bare := sync.OnceValues(func() (old, arrived *jsondoc.Value) {
		var others []entry
		for _, r := range []record{s.stored, s.incoming} {
			for name, entries := range r.Added {
				if name != backend {
					others = append(others, entries...)
				}
			}
		}
		t := newTree(others)
		return s.remove(s.old, t), s.remove(s.arrived, t)
	})
	return func(p path) bool {
		old, arrived := bare()
		was := s.find(old, p...)
		return was == nil || !jsondoc.Equal(was, s.find(arrived, p...))
	}
}

// scalarListID returns the id of the list of strings or numbers of which a stored entry is an item, or "".
func (s *Session) scalarListID(e entry) string {
	list := e.Path[:len(e.Path)-1]
	if e.Path[len(list)].Field != byContent || !isScalarList(s.find(s.old, list...)) {
		return ""
	}
	return list.id()
}

// Take returns object without the backend's earlier additions. It leaves the
// labels if accept refuses the result, so that no record can take away the one
// by which the backend selects the object.
func (s *Session) Take(backend string, object *jsondoc.Value, accept func(*jsondoc.Value) bool) *jsondoc.Value {
	s.added[backend] = nil
	entries := s.ownedEntries(backend)
	if taken := s.remove(object, newTree(entries)); accept(taken) {
		return taken
	}
	return s.remove(object, newTree(slices.DeleteFunc(entries, func(e entry) bool {
		return e.Path.within("metadata", "labels")
	})))
}

// Leave keeps the backend's additions and its record as they are, for a review in which it does not run.
func (s *Session) Leave(backend string) {
	s.added[backend] = slices.DeleteFunc(s.ownedEntries(backend), func(e entry) bool {
		return s.find(s.arrived, e.Path...) == nil
	})
}

// Restore puts back the additions of a backend that failed, with their record.
func (s *Session) Restore(backend string, object *jsondoc.Value) *jsondoc.Value {
	s.added[backend] = s.ownedEntries(backend)
	t := newTree(s.added[backend])
	return s.restore(s.restore(object, s.arrived, t), s.old, t)
}

// Resume keeps what the backend recorded earlier in this same write. The
// apiserver's second call of a dedicated mutator arrives with the additions of its first.
func (s *Session) Resume(backend string, object *jsondoc.Value) {
	for _, e := range s.incoming.Added[backend] {
		if s.find(s.old, e.Path...) == nil && s.find(object, e.Path...) != nil && !s.declarations.cover(e.Path) {
			s.added[backend] = append(s.added[backend], e)
		}
	}
}

// Continue keeps the record that an earlier route has written for the backend in this same write, and its additions.
func (s *Session) Continue(backend string) {
	s.added[backend] = slices.Clone(s.incoming.Added[backend])
}

// DropForgedEntries drops the entries that the user made up for a backend that has not run yet. Once stored, they would
// have it take back the work of this route's mutators.
func (s *Session) DropForgedEntries(backend string) {
	if entries := s.incoming.Added[backend]; len(entries) > 0 {
		stored := byPath(s.stored.Added[backend])
		s.incoming.Added[backend] = slices.DeleteFunc(entries, func(e entry) bool {
			return stored[e.Path.id()].Path == nil
		})
	}
}

// Record notes what one call of the backend added.
func (s *Session) Record(backend string, before, after *jsondoc.Value) {
	s.added[backend] = additions(s.added[backend], nil, 0, before, after)
}

// End returns the final object, with re-added items in their places and the
// new record, and whether there was room for that.
func (s *Session) End(object *jsondoc.Value) (final *jsondoc.Value, fits bool) {
	// The backends of other routes keep their entries, which may have just been written.
	all := map[string][]entry{}
	maps.Copy(all, s.incoming.Added)
	var owned []entry
	for _, backend := range slices.Sorted(maps.Keys(s.added)) {
		// A holder that came with an entry may have stayed since, for the record or another's entry.
		stored := byPath(s.stored.Added[backend])
		entries := s.added[backend]
		for i, e := range entries {
			entries[i].Made = max(e.Made, stored[e.Path.id()].Made)
		}
		all[backend] = entries
		owned = append(owned, entries...)
	}
	maps.DeleteFunc(all, func(_ string, entries []entry) bool { return len(entries) == 0 })

	t := newTree(owned)
	object = s.keepPlaces(s.keepPlaces(object, s.old, t), s.arrived, t)
	return record{Version: formatVersion, Kind: s.kind, Added: all}.write(object)
}
