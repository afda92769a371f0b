package takeback

import (
	"slices"
	"strings"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
)

// declarations is what the user has said is theirs, in the incoming object.
// The apiserver updates managedFields before admission, so nobody owns what a mutator adds.
type declarations struct {
	finder
	lastApplied *jsondoc.Value
	managers    []*jsondoc.Value
	requester   string // the field manager of this request
}

func readDeclarations(r *review.Review, f finder) declarations {
	lastApplied, _ := jsondoc.Parse([]byte(r.Object.Get(review.LastApplied...).Text()))
	options, _ := jsondoc.Parse(r.Request.GetOptions())
	return declarations{f, lastApplied, r.Object.Get("metadata", "managedFields").Items(), options.Get("fieldManager").Text()}
}

func (d declarations) cover(p path) bool {
	applied, _ := d.find(d.lastApplied, p)
	return applied != nil || slices.ContainsFunc(d.managers, func(manager *jsondoc.Value) bool { return d.owns(manager, p) })
}

// owns reports whether a manager's fields make the value at p its own.
//
// Any field of an Apply manager does. An Update manager also owns each value
// that `kubectl rollout undo` set back, so it counts only if it created the
// value, a part of it, or the list item that holds it.
func (d declarations) owns(manager *jsondoc.Value, p path) bool {
	applies := manager.Get("operation").Text() == "Apply"
	fields, created := manager.Get("fieldsV1"), false
	for _, s := range p {
		if fields.Len() == 0 {
			// It owns a list or map as one value. Only its own apply shows what it has there.
			return applies && manager.Get("manager").Text() == d.requester
		}
		if fields = s.in(fields); fields == nil {
			return false
		}
		created = created || s.isItem() && fields.Get(".") != nil
	}
	return applies || created || strings.Contains(string(fields.Bytes()), `".":`)
}

// in returns the part of a manager's fields that s leads to.
func (s step) in(fields *jsondoc.Value) *jsondoc.Value {
	if !s.isItem() {
		return fields.Get("f:" + s.Field)
	}
	for name, part := range fields.Members() {
		// An item is named k:{its keys}, or in a set v:its value.
		_, text, _ := strings.Cut(name, ":")
		if item, err := jsondoc.Parse([]byte(text)); err == nil && stepTo(item, s.Field) == s {
			return part
		}
	}
	return nil
}
