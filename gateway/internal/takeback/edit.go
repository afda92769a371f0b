package takeback

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// set returns object with the value at an existing place replaced, or removed if it is nil.
func set(object *jsondoc.Value, at jsondoc.Pointer, value *jsondoc.Value) *jsondoc.Value {
	operation := jsondoc.Operation{Op: jsondoc.Replace, Path: at, Value: value}
	if value == nil {
		operation.Op = jsondoc.Remove
	}
	return apply(object, jsondoc.Patch{operation})
}

// apply leaves object as it is if the patch does not fit: a record never causes a failure.
func apply(object *jsondoc.Value, patch jsondoc.Patch) *jsondoc.Value {
	if patched, err := object.Apply(patch); err == nil {
		return patched
	}
	return object
}

// remove takes the entries out, and then the holders that came with them and are left empty.
func (f finder) remove(object *jsondoc.Value, entries []entry) *jsondoc.Value {
	var patch jsondoc.Patch
	seen := map[string]int{}
	for _, e := range entries {
		parent, at := f.find(object, e.Path[:len(e.Path)-1])
		last := e.Path[len(e.Path)-1]
		id := at.String() + "/" + last.Field + last.Key
		seen[id]++
		if !last.isItem() {
			if parent.Kind() == jsondoc.Object && parent.Get(last.Field) != nil && seen[id] == 1 {
				patch = append(patch, jsondoc.Operation{Op: jsondoc.Remove, Path: at.Child(last.Field)})
			}
		} else if positions := f.positions(parent, last); seen[id] <= len(positions) { // equal items go from the end
			patch = append(patch, jsondoc.Operation{Op: jsondoc.Remove, Path: at.Child(strconv.Itoa(positions[len(positions)-seen[id]]))})
		}
	}
	// Later places go first, so that no removal shifts another. A longer index is a larger one.
	slices.SortFunc(patch, func(a, b jsondoc.Operation) int {
		return slices.CompareFunc(b.Path, a.Path, func(x, y string) int {
			return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
		})
	})
	object = apply(object, slices.CompactFunc(patch, func(a, b jsondoc.Operation) bool { return slices.Equal(a.Path, b.Path) }))

	for _, e := range entries {
		for end := len(e.Path) - 1; end >= max(len(e.Path)-e.Made, 1) && !e.Path[end-1].isItem(); end-- {
			if holder, at := f.find(object, e.Path[:end]); holder.Kind() >= jsondoc.Array && holder.Len() == 0 {
				object = set(object, at, nil)
			}
		}
	}
	return object
}

// put adds value at p, with any holders that it needs, unless the list item that it belongs in is gone.
func (f finder) put(object *jsondoc.Value, p path, value *jsondoc.Value) *jsondoc.Value {
	parent, at := f.find(object, p[:len(p)-1])
	last := p[len(p)-1]
	switch {
	case parent != nil && last.isItem():
		return apply(object, jsondoc.Patch{{Op: jsondoc.Add, Path: at.Child("-"), Value: value}})
	case parent != nil:
		return apply(object, jsondoc.Patch{{Op: jsondoc.Add, Path: at.Child(last.Field), Value: value}})
	case p[len(p)-2].isItem():
		return object
	case last.isItem():
		return f.put(object, p[:len(p)-1], jsondoc.NewArray(value))
	}
	return f.put(object, p[:len(p)-1], jsondoc.NewObject().With(jsondoc.Pointer{last.Field}, value))
}

// keepPlaces moves each added list item back behind the item that it followed
// in model. A Pod template in another order would start a rollout.
func (f finder) keepPlaces(object, model *jsondoc.Value, entries []entry) *jsondoc.Value {
	lists := map[string][]entry{}
	for _, e := range entries {
		if _, at := f.find(object, e.Path); at != nil && e.Path[len(e.Path)-1].isItem() {
			id := at[:len(at)-1].String()
			lists[id] = append(lists[id], e)
		}
	}
	for _, added := range lists {
		listPath := added[0].Path[:len(added[0].Path)-1]
		list, at := f.find(object, listPath)
		modelList, _ := f.find(model, listPath)
		ours := map[int]bool{}
		for _, e := range added {
			for _, i := range f.positions(list, e.Path[len(e.Path)-1]) {
				ours[i] = true
			}
		}
		if list != nil {
			object = set(object, at, jsondoc.NewArray(arrange(list.Items(), modelList.Items(), ours)...))
		}
	}
	return object
}

// arrange returns items with those of ours that the model has put in its order. The others stay in theirs.
func arrange(items, model []*jsondoc.Value, ours map[int]bool) []*jsondoc.Value {
	now := slices.Repeat([]int{-1}, len(model))
	for j, i := range jsondoc.Pair(model, items) {
		if i >= 0 {
			now[i] = j
		}
	}
	followers, placed, anchor := map[int][]*jsondoc.Value{}, map[int]bool{}, -1
	for _, j := range now {
		if ours[j] {
			followers[anchor], placed[j] = append(followers[anchor], items[j]), true
		} else if j >= 0 {
			anchor = j
		}
	}
	arranged := followers[-1]
	for j, item := range items {
		if !placed[j] {
			arranged = append(append(arranged, item), followers[j]...)
		}
	}
	return arranged
}
