// Package patch holds the two forms of a MutatingAdmissionPolicy's mutation: their CEL types, the places that an
// expression may write, and what its value does to an object.
package patch

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apiserver/pkg/cel/library"
)

// The names of the types. A part of an object has its path for a name, as in Object.spec.containers.
const (
	objectTypeName    = "Object"
	operationTypeName = "JSONPatch"
)

// operationFields are those of a JSONPatch.
var operationFields = map[string]*types.Type{
	"op": types.StringType, "path": types.StringType, "from": types.StringType, "value": types.DynType,
}

// Library returns the options that add the types, and the function jsonpatch.escapeKey, to an environment.
//
// The apiserver's own values of these types hide their fields, so nothing could measure one before it is compared or
// converted, and an object that holds another twice doubles that work with each level.
func Library(env *celgo.Env) []celgo.EnvOption {
	return []celgo.EnvOption{library.JSONPatch(), celgo.CustomTypeProvider(provider{env.CELTypeProvider()})}
}

// IsType reports whether a name is that of one of the types.
func IsType(name string) bool {
	return name == operationTypeName || name == objectTypeName || strings.HasPrefix(name, objectTypeName+".")
}

// provider knows the types. It leaves the checking of an Object's fields to the schema.
type provider struct{ types.Provider }

func (p provider) FindStructType(name string) (*types.Type, bool) {
	if IsType(name) {
		return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
	}
	return p.Provider.FindStructType(name)
}

func (p provider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	switch {
	case name == operationTypeName:
		return &types.FieldType{Type: operationFields[field]}, operationFields[field] != nil
	case IsType(name):
		return &types.FieldType{Type: types.DynType}, true
	}
	return p.Provider.FindStructFieldType(name, field)
}

func (p provider) NewValue(name string, fields map[string]ref.Val) ref.Val {
	if !IsType(name) {
		return p.Provider.NewValue(name, fields)
	}
	members := make(map[string]any, len(fields))
	for field, value := range fields {
		members[field] = value
	}
	return &structValue{types.NewStringInterfaceMap(types.DefaultTypeAdapter, members), name}
}

// structValue is an Object or a JSONPatch: a map of its fields, with the name of its type.
type structValue struct {
	traits.Mapper
	typeName string
}

func (s *structValue) Type() ref.Type    { return types.NewObjectType(s.typeName) }
func (s *structValue) IsZeroValue() bool { return s.Size() == types.IntZero }

// String keeps the content out of an error's text.
func (s *structValue) String() string { return s.typeName + "{...}" }

func (s *structValue) Equal(other ref.Val) ref.Val {
	if o, ok := other.(*structValue); ok && o.typeName == s.typeName {
		return s.Mapper.Equal(o.Mapper)
	}
	return types.False
}

func (s *structValue) ConvertToType(to ref.Type) ref.Val {
	if to == types.TypeType {
		return types.NewObjectType(s.typeName)
	}
	return types.NewErr("type conversion error from '%s' to '%s'", s.typeName, to)
}

// toJSON returns a value as the Go values of JSON. An Object in it must have the name of its place, which typeName is
// for the value itself. With "" it may have any.
func toJSON(value ref.Val, typeName string) (any, error) {
	switch value := value.(type) {
	case *types.Err:
		return nil, value.Unwrap()
	case types.Null:
		return nil, nil
	case types.String, types.Bool, types.Int:
		return value.Value(), nil
	case types.Uint:
		if value > math.MaxInt64 {
			return nil, errors.New("a number is too large for an object")
		}
		return int64(value), nil
	case types.Double:
		if math.IsNaN(float64(value)) || math.IsInf(float64(value), 0) {
			return nil, errors.New("a number is not finite")
		}
		return float64(value), nil
	case types.Bytes:
		return base64.StdEncoding.EncodeToString(value), nil
	case types.Duration, types.Timestamp:
		return value.ConvertToType(types.StringType).Value(), nil
	case *types.Optional:
		if !value.HasValue() {
			return nil, nil
		}
		return toJSON(value.GetValue(), typeName)
	case *structValue:
		if typeName != "" && value.typeName != typeName {
			return nil, fmt.Errorf("the type %s stands in the place of %s", value.typeName, typeName)
		}
		return membersToJSON(value, func(field string) string { return value.typeName + "." + field })
	case traits.Mapper:
		return membersToJSON(value, func(string) string { return typeName })
	case traits.Lister:
		return itemsToJSON(value, typeName)
	}
	return nil, fmt.Errorf("the type %s cannot be written into an object", value.Type().TypeName())
}

func membersToJSON(value traits.Mapper, typeNameOf func(member string) string) (map[string]any, error) {
	members := map[string]any{}
	for keys := value.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		name, isText := key.(types.String)
		if !isText {
			return nil, fmt.Errorf("a map's key has the type %s, not string", key.Type().TypeName())
		}
		member, err := toJSON(value.Get(key), typeNameOf(string(name)))
		if err != nil {
			return nil, err
		}
		members[string(name)] = member
	}
	return members, nil
}

func itemsToJSON(value traits.Lister, typeName string) ([]any, error) {
	items := []any{}
	for all := value.Iterator(); all.HasNext() == types.True; {
		item, err := toJSON(all.Next(), typeName)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
