package jsondoc

import (
	"fmt"
	"maps"
)

// Apply returns v with the whole patch applied, and leaves v as it was. An
// error gives the number of the operation, and no path or value.
func (v *Value) Apply(patch Patch) (*Value, error) {
	e := NewEditor(v)
	for i, o := range patch {
		if err := e.Apply(o); err != nil {
			return nil, fmt.Errorf("operation %d (%s): %w", i, o.Op, err)
		}
	}
	return e.root, nil
}

// With returns the object v with one member set, or removed if value is nil.
// To set it, missing objects along the path are made, and other values there
// are replaced. To remove what is not there changes nothing.
func (v *Value) With(path Pointer, value *Value) *Value {
	if len(path) == 0 {
		return value
	}
	if value == nil && (v.Kind() != Object || v.Get(path...) == nil) {
		return v
	}
	if v.Kind() != Object {
		v = NewObject()
	}
	edited := v.clone()
	edited.put([]byte(path[0]), v.Get(path[0]).With(path[1:], value))
	return edited
}

// Fill returns the object v with the same value for every member.
func (v *Value) Fill(value *Value) *Value {
	filled := v.clone()
	for i, k := range filled.kids {
		if k.value != nil {
			filled.kids[i].value = value
		}
	}
	return filled
}

// clone returns a container with v's kids, which the caller may change.
func (v *Value) clone() *Value {
	kids := v.open()
	kids = append(make([]kid, 0, len(kids)+1), kids...)
	return &Value{kind: v.kind, opened: true, kids: kids, index: maps.Clone(v.index)}
}
