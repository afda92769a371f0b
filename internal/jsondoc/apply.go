package jsondoc

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// maxCopied bounds the bytes that one patch may copy and move. Without it,
// forty operations that each double a value would fill any memory.
const maxCopied = 32 << 20

var errNoSuchPath = errors.New("the path does not exist")

// Apply returns v with the whole patch applied, and leaves v as it was. An
// error gives the number of the operation, and no path or value.
func (v *Value) Apply(patch Patch) (*Value, error) {
	e := &editor{root: v}
	for i, o := range patch {
		if err := e.apply(o); err != nil {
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

// editor applies one patch. It copies a container the first time that it
// changes it, and changes that copy in place from then on, so a long patch
// costs no more for each operation than a short one.
type editor struct {
	root   *Value
	copied int
}

func (e *editor) apply(o Operation) error {
	switch o.Op {
	case Test:
		if !Equal(e.root.Get(o.Path...), o.Value) {
			return errors.New("the value is not the one tested for")
		}
		return nil
	case Move, Copy:
		return e.transfer(o)
	default:
		return e.write(o.Op, o.Path, o.Value)
	}
}

func (e *editor) transfer(o Operation) error {
	source := e.root.Get(o.From...)
	if source == nil {
		return errors.New(`"from" does not exist`)
	}
	if e.copied += source.size(); e.copied > maxCopied {
		return fmt.Errorf("the patch copies or moves more than %d MiB", maxCopied>>20)
	}
	value := newValue(source.Bytes())
	if o.Op == Move {
		if len(o.Path) > len(o.From) && o.Path.Within(o.From) {
			return errors.New("a value cannot move into itself")
		}
		if err := e.write(Remove, o.From, nil); err != nil {
			return err
		}
	}
	return e.write(Add, o.Path, &value)
}

// write adds, replaces or removes the value at path.
func (e *editor) write(op Op, path Pointer, value *Value) error {
	if deeperThan(MaxDepth-len(path), value.Bytes()) {
		return ErrTooDeep
	}
	if len(path) == 0 {
		if op == Remove {
			return errors.New("the whole document cannot be removed")
		}
		e.root = value
		return nil
	}
	parent, last := e.ownPath(path[:len(path)-1]), path[len(path)-1]
	switch {
	case parent == nil, op != Add && parent.Get(last) == nil:
		return errNoSuchPath
	case parent.kind == Object:
		parent.put([]byte(last), value)
		return nil
	}
	i, ok := len(parent.kids), true
	if last != "-" {
		i, ok = arrayIndex(last)
	}
	switch {
	case !ok || i > len(parent.kids):
		return errNoSuchPath
	case op == Add:
		parent.kids = slices.Insert(parent.kids, i, kid{value: value})
	case op == Replace:
		parent.kids[i].value = value
	case i == 0:
		parent.kids = parent.kids[1:]
	default:
		parent.kids = slices.Delete(parent.kids, i, i+1)
	}
	return nil
}

// ownPath makes every container down to path the editor's own, and returns the
// last. It returns nil if there is no container there.
func (e *editor) ownPath(path Pointer) *Value {
	slot := &e.root
	for {
		if (*slot).Kind() < Array {
			return nil
		}
		if (*slot).editor != e {
			*slot = (*slot).clone()
			(*slot).editor = e
		}
		if len(path) == 0 {
			return *slot
		}
		i := (*slot).position(path[0])
		if i < 0 {
			return nil
		}
		slot, path = &(*slot).kids[i].value, path[1:]
	}
}
