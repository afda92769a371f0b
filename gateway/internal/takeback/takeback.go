// Package takeback lets a mutator that only adds what is absent change and drop
// its additions. It records them in an annotation, and on the next update takes
// them out before the mutator runs afresh.
package takeback

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// never lists the kinds that take-back leaves alone: a record could tell of a
// Secret's content, and the templates of the others are immutable.
var never = []schema.GroupKind{{Kind: "Secret"}, {Kind: "Pod"}, {Group: "batch", Kind: "Job"}}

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
		r.Request.GetSubResource() != "" || slices.Contains(never, kind) || r.HoldsSecrets() ||
		r.Object == nil || r.OldObject.Get("metadata", "deletionTimestamp").Kind() > jsondoc.Null {
		return nil
	}
	s := &Session{
		finder: finder{}, stored: readRecord(r.OldObject), incoming: readRecord(r.Object),
		old: r.OldObject, arrived: r.Object, kind: kind.String(), added: map[string][]entry{},
	}
	if s.incoming.Kind != s.kind {
		// A controller that copies its own record onto this object would write it back for ever.
		controlled := slices.ContainsFunc(r.Object.Get("metadata", "ownerReferences").Items(), func(owner *jsondoc.Value) bool { return owner.Get("controller").IsTrue() })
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

// ours returns the backend's stored entries that the user has not made their own.
// An entry that the incoming object lacks is among them.
func (s *Session) ours(backend string) []entry {
	sums := map[string]string{}
	for _, e := range s.incoming.Added[backend] {
		sums[e.id()] = e.Sum
	}
	return slices.DeleteFunc(slices.Clone(s.stored.Added[backend]), func(e entry) bool {
		was, _ := s.find(s.old, e.Path)
		is, _ := s.find(s.arrived, e.Path)
		// An older value that comes back with its older record is a rollback, not an edit.
		sum, listed := sums[e.id()]
		edited := is != nil && !jsondoc.Equal(was, is) && (!listed || sum == e.Sum)
		return was == nil || edited || is != nil && s.declarations.cover(e.Path)
	})
}

// Take returns object without the backend's earlier additions. It leaves any
// without which accept refuses the result, so that no record can take away the
// label by which the backend selects the object.
func (s *Session) Take(backend string, object *jsondoc.Value, accept func(*jsondoc.Value) bool) *jsondoc.Value {
	s.added[backend] = nil
	entries := s.ours(backend)
	if taken := s.remove(object, entries); accept(taken) {
		return taken
	}
	return s.remove(object, slices.DeleteFunc(entries, func(e entry) bool { return e.Path[1].Field == "labels" }))
}

// Leave keeps the backend's additions and its record as they are, for a review in which it does not run.
func (s *Session) Leave(backend string) {
	s.added[backend] = s.ours(backend)
}

// Restore puts back the additions of a backend that failed, with their record.
func (s *Session) Restore(backend string, object *jsondoc.Value) *jsondoc.Value {
	s.Leave(backend)
	for _, e := range s.added[backend] {
		if present, _ := s.find(object, e.Path); present == nil {
			was, _ := s.find(s.old, e.Path)
			object = s.put(object, e.Path, was)
		}
	}
	return object
}

// Resume keeps what the backend recorded earlier in this same write. The
// apiserver's second call of a dedicated mutator arrives with the additions of its first.
func (s *Session) Resume(backend string, object *jsondoc.Value) {
	for _, e := range s.incoming.Added[backend] {
		was, _ := s.find(s.old, e.Path)
		if is, _ := s.find(object, e.Path); was == nil && is != nil && !s.declarations.cover(e.Path) {
			s.added[backend] = append(s.added[backend], e)
		}
	}
}

// Record notes what one call of the backend added.
func (s *Session) Record(backend string, before, after *jsondoc.Value) {
	s.added[backend] = additions(s.added[backend], nil, 0, before, after)
}

// End returns the final object, with re-added items in their places and the new record.
func (s *Session) End(object *jsondoc.Value) *jsondoc.Value {
	// The backends of other routes keep their entries, which may have just been written.
	all := map[string][]entry{}
	maps.Copy(all, s.incoming.Added)
	maps.Copy(all, s.added)
	maps.DeleteFunc(all, func(_ string, entries []entry) bool { return len(entries) == 0 })

	ours := slices.Concat(slices.Collect(maps.Values(s.added))...)
	object = s.keepPlaces(s.keepPlaces(object, s.old, ours), s.arrived, s.present(ours))
	return record{Version: formatVersion, Kind: s.kind, Added: all}.write(object)
}

// present returns the entries that the incoming object has.
func (s *Session) present(entries []entry) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool {
		is, _ := s.find(s.arrived, e.Path)
		return is == nil
	})
}
