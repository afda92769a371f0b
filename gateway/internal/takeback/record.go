package takeback

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

const (
	formatVersion = 1
	// maxRecordBytes leaves most of the 256 KiB of an object's annotations to its owner.
	maxRecordBytes = 64 << 10
)

var recordPath = jsondoc.Pointer{"metadata", "annotations", "admitgate.io/take-back"}

// record is the annotation. It is stored with users' objects, so every later
// version must read this form: docs/mutators.md describes it.
type record struct {
	Version int `json:"v"`
	// Kind, such as "Deployment.apps", tells a record from the copy that the
	// Deployment controller puts on a ReplicaSet.
	Kind  string             `json:"kind"`
	Added map[string][]entry `json:"added"` // by backend
}

// entry is one thing that a mutator added.
type entry struct {
	Path path `json:"path"`
	// Made is how many of its enclosing maps and lists came with it.
	Made int `json:"made,omitempty"`
	// Sum changes with the value that was written, so that an older record can
	// be told from the current one. The stored value may not hash to it.
	Sum string `json:"sum"`
}

func (e entry) id() string {
	return fmt.Sprintf("%q", e.Path)
}

// readRecord returns an object's record. A malformed one is empty.
func readRecord(object *jsondoc.Value) record {
	var r record
	text := object.Get(recordPath...).Text()
	if len(text) > maxRecordBytes || json.Unmarshal([]byte(text), &r) != nil || r.Version != formatVersion {
		return record{}
	}
	for backend, entries := range r.Added {
		r.Added[backend] = slices.DeleteFunc(entries, func(e entry) bool { return !e.Path.takeable() })
	}
	return r
}

// write returns object with the record, or without one if it lists nothing or is too large.
func (r record) write(object *jsondoc.Value) *jsondoc.Value {
	text, err := json.Marshal(r)
	if err == nil && len(r.Added) > 0 && len(text) <= maxRecordBytes {
		return object.With(recordPath, jsondoc.NewString(string(text)))
	}
	if annotations := recordPath[:2]; object.Get(recordPath...) != nil && object.Get(annotations...).Len() == 1 {
		return object.With(annotations, nil)
	}
	return object.With(recordPath, nil)
}

// collections are the maps of Kubernetes whose keys have separate owners.
var collections = []string{"labels", "annotations", "nodeSelector", "matchLabels", "limits", "requests", "data", "binaryData"}

// additions appends an entry for each thing that is in after and not in before.
func additions(entries []entry, at path, made int, before, after *jsondoc.Value) []entry {
	switch {
	case jsondoc.Equal(before, after):
		return entries
	case before == nil && !divisible(at, after):
		if at.takeable() {
			entries = append(entries, entry{Path: at, Made: made, Sum: fingerprint(after)})
		}
		return entries
	case before == nil:
		made++
	}
	for name, value := range after.Members() {
		entries = additions(entries, at.child(step{Field: name}), made, before.Get(name), value)
	}
	old, items := before.Items(), after.Items()
	steps := itemSteps(items)
	for j, i := range jsondoc.Pair(old, items) {
		var was *jsondoc.Value
		if i >= 0 {
			was = old[i]
		}
		entries = additions(entries, at.child(steps[j]), made, was, items[j])
	}
	return entries
}

// divisible reports whether a new value is only a holder of separate things.
// Any other, such as a probe, is taken back whole: half of it would be invalid.
func divisible(at path, value *jsondoc.Value) bool {
	last := at[len(at)-1]
	if last.isItem() || value.Len() == 0 {
		return false
	}
	if value.Kind() == jsondoc.Array || slices.Contains(collections, last.Field) {
		return true
	}
	for name, member := range value.Members() {
		if !divisible(path{{Field: name}}, member) {
			return false
		}
	}
	return true
}
