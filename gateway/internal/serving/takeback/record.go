package takeback

import (
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

const (
	formatVersion = 1
	// maxRecordBytes leaves most of the 256 KiB of an object's annotations to its owner.
	maxRecordBytes = 64 << 10
)

var recordPath = jsondoc.Pointer{"metadata", "annotations", "admitgate.io/take-back"}

// record is the annotation. It is stored with users' objects, so every later
// version must read this form. A record with another "v" is read as empty.
//
//	{"v": 1, "kind": "Deployment.apps", "added": {"inject-env": [{
//	  "path": ["spec", "template", "spec", "containers", {"name": "app"}, "env", {"name": "M"}],
//	  "made": 1, "sum": "394d0b7e6a9a"}]}}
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

// byPath indexes entries.
func byPath(entries []entry) map[string]entry {
	index := make(map[string]entry, len(entries))
	for _, e := range entries {
		index[e.Path.id()] = e
	}
	return index
}

// Recorded reports whether an object has a record, sound or not.
func Recorded(object *jsondoc.Value) bool {
	return object.Get(recordPath...) != nil
}

// readRecord returns an object's record. A malformed one is empty.
func readRecord(object *jsondoc.Value) record {
	var r record
	text := object.Get(recordPath...).Text()
	if len(text) > maxRecordBytes || json.Unmarshal([]byte(text), &r) != nil || r.Version != formatVersion {
		return record{}
	}
	for backend, entries := range r.Added {
		seen := map[string]bool{}
		r.Added[backend] = slices.DeleteFunc(entries, func(e entry) bool {
			id := e.Path.id()
			repeated := seen[id]
			seen[id] = true
			return repeated || !e.Path.takeable()
		})
	}
	return r
}

// write returns object with the record, or without one if it lists nothing or does not fit.
func (r record) write(object *jsondoc.Value) (written *jsondoc.Value, fits bool) {
	annotations := object.Get(recordPath[:2]...)
	room := validation.TotalAnnotationSizeLimitB - len(recordPath[2])
	for name, value := range annotations.Members() {
		if name != recordPath[2] {
			room -= len(name) + len(value.Text())
		}
	}
	text, err := json.Marshal(r)
	if err == nil && len(r.Added) > 0 && len(text) <= min(room, maxRecordBytes) {
		return object.With(recordPath, jsondoc.NewString(string(text))), true
	}
	if Recorded(object) && annotations.Len() == 1 {
		return object.With(recordPath[:2], nil), len(r.Added) == 0
	}
	return object.With(recordPath, nil), len(r.Added) == 0
}

// collections are the maps of Kubernetes whose keys have separate owners.
var collections = []string{
	"labels", "annotations", "nodeSelector", "matchLabels", "limits", "requests", "data", "binaryData",
}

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
	// By name, since a record that differed in order alone would make an identical update a change.
	members := maps.Collect(after.Members())
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if was := before.Get(name); was != members[name] {
			entries = additions(entries, at.child(step{Field: name}), made, was, members[name])
		}
	}
	old := before.Items()
	items := after.Items()
	pairs := jsondoc.Pair(old, items)
	for j, s := range itemSteps(items, pairs) {
		var was *jsondoc.Value
		if pairs[j] >= 0 {
			was = old[pairs[j]]
		}
		entries = additions(entries, at.child(s), made, was, items[j])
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
