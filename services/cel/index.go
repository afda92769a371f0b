package cel

import (
	"reflect"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/admitgate/admitgate/services/cel/internal/celjson"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/lookup"
)

// index is the value of a look-up with indexBy. To ask it for one key takes no longer in a large cluster.
type index struct {
	objects *lookup.Objects[ref.Val]
	// namespace is the only one whose objects it shows, or "".
	namespace string
	meter     *meter.Meter
}

func (x *index) Find(key ref.Val) (ref.Val, bool) {
	text, isText := key.(types.String)
	if !isText { // No key would be found, and a rule against duplicates would hold.
		return types.NewErr("the key of an index must be a string, not the type %s", key.Type().TypeName()), true
	}
	found := slices.DeleteFunc(x.objects.Indexed(string(text)), func(object *lookup.Object[ref.Val]) bool {
		return x.namespace != "" && object.Namespace != x.namespace
	})
	if len(found) == 0 {
		return nil, false
	}
	x.meter.Build(meter.ListBytes(len(found)))
	return listOf(found), true
}

func (x *index) Get(key ref.Val) ref.Val {
	if value, found := x.Find(key); found {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (x *index) Contains(key ref.Val) ref.Val {
	value, found := x.Find(key)
	if types.IsError(value) {
		return value
	}
	return types.Bool(found)
}

// whole returns all of the index as a map, for whatever needs more than one key.
func (x *index) whole() *celjson.Map {
	var members []celjson.Member
	for _, key := range x.objects.Keys() {
		if value, found := x.Find(types.String(key)); found {
			members = append(members, celjson.Member{Name: key, Value: value})
		}
	}
	return celjson.NewMap(members)
}

func (x *index) Type() ref.Type                               { return types.MapType }
func (x *index) Size() ref.Val                                { return x.whole().Size() }
func (x *index) Iterator() traits.Iterator                    { return x.whole().Iterator() }
func (x *index) Equal(other ref.Val) ref.Val                  { return x.whole().Equal(other) }
func (x *index) Value() any                                   { return x.whole().Value() }
func (x *index) ConvertToType(to ref.Type) ref.Val            { return x.whole().ConvertToType(to) }
func (x *index) ConvertToNative(to reflect.Type) (any, error) { return x.whole().ConvertToNative(to) }
