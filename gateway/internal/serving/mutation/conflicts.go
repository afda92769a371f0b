package mutation

import (
	"slices"
	"strconv"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// maxConflicts is enough to show a person what is wrong.
const maxConflicts = 5

// History is the versions that an object has gone through in one review.
type History struct {
	versions []*jsondoc.Value
	writers  []string // writers[i] made versions[i]; nobody made the first
}

// Conflict is a value that one mutator wrote and a later one changed or removed.
type Conflict struct {
	Earlier string
	Path    jsondoc.Pointer
}

// Add records the next version. The first is the object as it came, with no writer.
func (h *History) Add(writer string, version *jsondoc.Value) {
	h.writers = append(h.writers, writer)
	h.versions = append(h.versions, version)
}

// Conflicts returns the first few values that writer, with the given changes
// to the last version, takes from other writers.
func (h *History) Conflicts(writer string, changes jsondoc.Patch, next *jsondoc.Value) []Conflict {
	if !slices.ContainsFunc(changes, func(o jsondoc.Operation) bool { return o.Op != jsondoc.Add }) {
		return nil
	}
	b := blame{writers: h.writers, writer: writer}
	b.walk(nil, h.versions, next)
	return b.found
}

// blame follows each changed value back through the versions.
type blame struct {
	writers []string
	writer  string
	found   []Conflict
}

// walk gets the value at path in each version, and what becomes of the last.
func (b *blame) walk(path jsondoc.Pointer, versions []*jsondoc.Value, next *jsondoc.Value) {
	current := versions[len(versions)-1]
	untouched := !slices.ContainsFunc(versions, func(v *jsondoc.Value) bool { return v != current })
	if len(b.found) == maxConflicts || untouched || jsondoc.Equal(current, next) {
		return
	}
	switch {
	case current.Kind() == jsondoc.Object && next.Kind() == jsondoc.Object:
		for name, member := range current.Members() {
			if member == next.Get(name) { // Most members are the very same, and need no list of their versions.
				continue
			}
			members := make([]*jsondoc.Value, len(versions))
			for i, version := range versions {
				members[i] = version.Get(name)
			}
			b.walk(path.Child(name), members, next.Get(name))
		}
	case current.Kind() == jsondoc.Array && next.Kind() == jsondoc.Array:
		b.walkItems(path, versions, next)
	default:
		b.addConflict(path, versions)
	}
}

// walkItems follows items by what they are, since their indexes shift.
func (b *blame) walkItems(path jsondoc.Pointer, versions []*jsondoc.Value, next *jsondoc.Value) {
	last := len(versions) - 1
	lists := make([][]*jsondoc.Value, len(versions))
	origins := make([][]int, len(versions))
	var previous []*jsondoc.Value
	for v, version := range versions {
		lists[v] = version.Items()
		origins[v] = jsondoc.Pair(previous, lists[v])
		previous = lists[v]
	}
	nextItems := next.Items()
	successors := make([]*jsondoc.Value, len(lists[last]))
	for j, i := range jsondoc.Pair(lists[last], nextItems) {
		if i >= 0 {
			successors[i] = nextItems[j]
		}
	}
	for index, successor := range successors {
		item := make([]*jsondoc.Value, len(versions))
		for v, i := last, index; i >= 0; v, i = v-1, origins[v][i] {
			item[v] = lists[v][i]
		}
		b.walk(path.Child(strconv.Itoa(index)), item, successor)
	}
}

// addConflict notes the last other writer of a value that is about to be lost.
func (b *blame) addConflict(path jsondoc.Pointer, versions []*jsondoc.Value) {
	for v := len(versions) - 1; v > 0 && versions[v] != nil; v-- {
		wrote := slices.ContainsFunc(jsondoc.Diff(versions[v-1], versions[v]), func(o jsondoc.Operation) bool {
			return o.Op != jsondoc.Remove
		})
		switch {
		case wrote && b.writers[v] != b.writer:
			b.found = append(b.found, Conflict{Earlier: b.writers[v], Path: path})
			return
		case wrote && versions[v].Kind() < jsondoc.Array:
			return // its own value, which has already replaced any other's
		}
	}
}
