package takeback

import (
	"cmp"
	"slices"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// tree is the paths of some entries, merged, so that an edit copies each map and list once.
type tree struct {
	steps []step // in the order of the entries
	below map[step]*tree
	entry bool // one ends here
	made  bool // it came with an entry below it
}

func newTree(entries []entry) *tree {
	root := &tree{}
	for _, e := range entries {
		t := root
		for i, s := range e.Path {
			if t.below[s] == nil {
				if t.below == nil {
					t.below = map[step]*tree{}
				}
				t.steps = append(t.steps, s)
				t.below[s] = &tree{}
			}
			t = t.below[s]
			t.made = t.made || !s.isItem() && len(e.Path)-1-i <= e.Made
		}
		t.entry = true
	}
	return root
}

// edit returns holder with each value that one of the steps leads to changed.
// For change, a nil argument is a missing value, and a nil result removes it.
func (f finder) edit(
	holder *jsondoc.Value, steps []step, change func(step, *jsondoc.Value) *jsondoc.Value,
) *jsondoc.Value {
	var patch jsondoc.Patch
	items := holder.Items()
	changed := map[int]*jsondoc.Value{}
	for _, s := range steps {
		was := f.find(holder, s)
		is := change(s, was)
		if is == was || s.isItem() != (holder.Kind() == jsondoc.Array) {
			continue
		}
		switch {
		case s.isItem() && was == nil:
			changed[len(items)] = is
			items = append(items, nil)
		case s.isItem():
			i, _ := f.position(holder, s)
			changed[i] = is
		case is == nil:
			patch = append(patch, jsondoc.Operation{Op: jsondoc.Remove, Path: jsondoc.Pointer{s.Field}})
		default:
			patch = append(patch, jsondoc.Operation{Op: jsondoc.Add, Path: jsondoc.Pointer{s.Field}, Value: is})
		}
	}
	if len(changed) > 0 {
		for i, item := range changed {
			items[i] = item
		}
		return jsondoc.NewArray(slices.DeleteFunc(items, func(item *jsondoc.Value) bool { return item == nil })...)
	}
	// A record never causes a failure, so a patch that does not fit changes nothing.
	patched, _ := holder.Apply(patch)
	return cmp.Or(patched, holder)
}

// remove takes the entries out, and the holders that came with them and are left empty.
func (f finder) remove(value *jsondoc.Value, t *tree) *jsondoc.Value {
	if t.entry || value == nil {
		return nil
	}
	left := f.edit(value, t.steps, func(s step, child *jsondoc.Value) *jsondoc.Value {
		return f.remove(child, t.below[s])
	})
	if t.made && left != value && left.Len() == 0 {
		return nil
	}
	return left
}

// restore copies from source the entries that value lacks, unless the list item that they belong in is gone.
func (f finder) restore(value, source *jsondoc.Value, t *tree) *jsondoc.Value {
	if t.entry || source == nil {
		return cmp.Or(value, source)
	}
	holder := value
	if value.Kind() <= jsondoc.Null {
		holder = jsondoc.NewObject()
		if source.Kind() == jsondoc.Array {
			holder = jsondoc.NewArray()
		}
	}
	steps := slices.Clone(t.steps)
	origins := map[step]step{}
	for i, s := range t.steps {
		// An item that is found by its content has another name without the entries.
		if s.Field == byContent && !t.below[s].entry && f.find(holder, s) == nil {
			steps[i] = contentStep(fingerprint(f.remove(f.find(source, s), t.below[s])))
		}
		origins[steps[i]] = s
	}
	restored := f.edit(holder, steps, func(s step, child *jsondoc.Value) *jsondoc.Value {
		s = origins[s]
		if child == nil && s.isItem() && !t.below[s].entry {
			return nil
		}
		return f.restore(child, f.find(source, s), t.below[s])
	})
	if restored == holder {
		return value
	}
	if !isScalarList(source) {
		return restored
	}
	// Items that came first, such as a wrapper in a command, do so again.
	items := restored.Items()
	had := holder.Len()
	added := f.positions(source, t)
	leading := had
	for leading < len(items) && added[leading-had] {
		leading++
	}
	return jsondoc.NewArray(slices.Concat(items[had:leading], items[:had], items[leading:])...)
}

// isScalarList reports whether a value is a list of strings or numbers, such as args.
func isScalarList(value *jsondoc.Value) bool {
	return value.Kind() == jsondoc.Array && value.Get("0").Kind() < jsondoc.Array
}

// positions returns the indexes of the items of a list that are entries.
func (f finder) positions(list *jsondoc.Value, t *tree) map[int]bool {
	added := map[int]bool{}
	for _, s := range t.steps {
		if i, found := f.position(list, s); found && t.below[s].entry {
			added[i] = true
		}
	}
	return added
}

// keepPlaces moves each added list item back behind the item that it followed
// in model. A Pod template in another order would start a rollout.
func (f finder) keepPlaces(value, model *jsondoc.Value, t *tree) *jsondoc.Value {
	if value == nil || model == nil || len(t.steps) == 0 {
		return value
	}
	added := f.positions(value, t)
	if isScalarList(value) {
		// Among changed items, the old place could be between a flag and its value.
		if value.Len() == model.Len() && jsondoc.Equal(f.remove(value, t), f.remove(model, t)) {
			return model
		}
		return value
	}
	value = f.edit(value, t.steps, func(s step, child *jsondoc.Value) *jsondoc.Value {
		return f.keepPlaces(child, f.find(model, s), t.below[s])
	})
	if len(added) == 0 {
		return value
	}
	return jsondoc.NewArray(arrange(value.Items(), model.Items(), added)...)
}

// arrange returns items with the added ones in the model's order. The others stay in theirs.
func arrange(items, model []*jsondoc.Value, added map[int]bool) []*jsondoc.Value {
	now := slices.Repeat([]int{-1}, len(model))
	for j, i := range jsondoc.Pair(model, items) {
		if i >= 0 {
			now[i] = j
		}
	}
	followers := map[int][]*jsondoc.Value{}
	placed := map[int]bool{}
	anchor := -1
	for _, j := range now {
		if added[j] {
			followers[anchor] = append(followers[anchor], items[j])
			placed[j] = true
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
