package celjson

import (
	"reflect"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// Map is a JSON object as a CEL map. The apiserver writes a map's keys in order,
// so it is built in one pass, where a large Go map costs more for each key than a small
// one. And a loop over it gives the same result each time.
type Map struct{ members []Member }

// Member is a key of a Map with its value.
type Member struct {
	Name  string
	Value ref.Val
}

// NewMap takes over the slice. It keeps the last of the members that share a name, as the apiserver does.
func NewMap(members []Member) *Map {
	byName := func(a, b Member) int { return strings.Compare(a.Name, b.Name) }
	if !slices.IsSortedFunc(members, byName) {
		slices.SortStableFunc(members, byName)
	}
	kept := members[:0]
	for i, m := range members {
		if i+1 == len(members) || members[i+1].Name != m.Name {
			kept = append(kept, m)
		}
	}
	return &Map{kept}
}

// Members returns the members in the order of their names. The caller must not change them.
func (m *Map) Members() []Member { return m.members }

// Find implements traits.Mapper.
func (m *Map) Find(key ref.Val) (ref.Val, bool) {
	name, isText := key.(types.String)
	i, found := slices.BinarySearchFunc(m.members, string(name), func(m Member, name string) int {
		return strings.Compare(m.Name, name)
	})
	if !isText || !found {
		return nil, false
	}
	return m.members[i].Value, true
}

// Get implements traits.Indexer.
func (m *Map) Get(key ref.Val) ref.Val {
	if value, found := m.Find(key); found {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

// Contains implements traits.Container.
func (m *Map) Contains(key ref.Val) ref.Val {
	_, found := m.Find(key)
	return types.Bool(found)
}

// Equal implements ref.Val.
func (m *Map) Equal(other ref.Val) ref.Val {
	those, isMap := other.(traits.Mapper)
	if !isMap || those.Size() != m.Size() {
		return types.False
	}
	for _, this := range m.members {
		that, found := those.Find(types.String(this.Name))
		if !found || types.Equal(this.Value, that) == types.False {
			return types.False
		}
	}
	return types.True
}

// Iterator implements traits.Iterable.
func (m *Map) Iterator() traits.Iterator {
	return &keys{Val: types.IteratorType, left: m.members}
}

// Size implements traits.Sizer.
func (m *Map) Size() ref.Val { return types.Int(len(m.members)) }

// IsZeroValue implements traits.Zeroer.
func (m *Map) IsZeroValue() bool { return len(m.members) == 0 }

// Type implements ref.Val.
func (m *Map) Type() ref.Type { return types.MapType }

// String keeps the content out of an error's text.
func (m *Map) String() string { return "{...}" }

// Value implements ref.Val.
func (m *Map) Value() any {
	fields := make(map[string]any, len(m.members))
	for _, member := range m.members {
		fields[member.Name] = member.Value
	}
	return fields
}

// ConvertToNative implements ref.Val.
func (m *Map) ConvertToNative(to reflect.Type) (any, error) {
	return types.DefaultTypeAdapter.NativeToValue(m.Value()).ConvertToNative(to)
}

// ConvertToType implements ref.Val.
func (m *Map) ConvertToType(to ref.Type) ref.Val {
	switch to {
	case types.MapType:
		return m
	case types.TypeType:
		return types.MapType
	}
	return types.NewErr("type conversion error from '%s' to '%s'", types.MapType, to)
}

// keys iterates over a Map. No expression gets hold of it as a value.
type keys struct {
	ref.Val
	left []Member
}

func (k *keys) HasNext() ref.Val { return types.Bool(len(k.left) > 0) }

func (k *keys) Next() ref.Val {
	if len(k.left) == 0 {
		return nil
	}
	name := k.left[0].Name
	k.left = k.left[1:]
	return types.String(name)
}
