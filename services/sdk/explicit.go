package sdk

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// WithExplicit makes a [Defaulter] write fields of its object even if they are zero or
// empty. Each argument is the address of one, such as &widget.Spec.Suspend.
//
// A bool, a number or a string looks the same whether it is absent or set to its zero
// value, and omitempty hides an empty list or map. A field that is a pointer needs none of this.
// A field with omitempty that is set back to zero is removed, unless it is named here.
// An address that is not in the object, such as that of a loop's copy, fails the call.
func (v Verdict) WithExplicit(fields ...any) Verdict {
	v.explicit = slices.Concat(v.explicit, fields)
	return v
}

// writeExplicit adds to edited, which is object as JSON, those of the fields that it lacks.
func writeExplicit(edited *jsondoc.Value, object any, fields []any) (*jsondoc.Value, error) {
	wanted := places{}
	for _, field := range fields {
		if reflect.ValueOf(field).Kind() != reflect.Pointer {
			return nil, fmt.Errorf("WithExplicit needs the address of a field, not a %T", field)
		}
		wanted[field] = nil
	}
	wanted.find(reflect.ValueOf(object), nil)
	editor := jsondoc.NewEditor(edited)
	for _, field := range fields {
		path := wanted[field]
		if path == nil {
			return nil, fmt.Errorf("WithExplicit got a %T that is no JSON field of the object: is it one of a copy, "+
				"such as a loop's variable?", field)
		}
		if editor.Root().Get(path...).Kind() > jsondoc.Null {
			continue
		}
		value, err := explicitValue(field)
		if err == nil {
			err = editor.Apply(addition(editor.Root(), path, value))
		}
		if err != nil {
			return nil, fmt.Errorf("WithExplicit: writing %s: %w", path, err)
		}
	}
	return editor.Root(), nil
}

// addition adds a value, along with the parents that it lacks.
func addition(object *jsondoc.Value, path jsondoc.Pointer, value *jsondoc.Value) jsondoc.Operation {
	end := len(path)
	for end > 1 && object.Get(path[:end-1]...).Kind() <= jsondoc.Null {
		end--
	}
	add := jsondoc.Operation{Op: jsondoc.Add, Path: path[:end], Value: jsondoc.NewObject().With(path[end:], value)}
	if object.Get(add.Path...) != nil {
		add.Op = jsondoc.Replace // To add at a null in a list would insert.
	}
	return add
}

// explicitValue encodes a field, with a nil list or map as an empty one.
func explicitValue(field any) (*jsondoc.Value, error) {
	switch value := reflect.ValueOf(field).Elem(); {
	case value.Kind() == reflect.Slice && value.IsNil():
		field = reflect.MakeSlice(value.Type(), 0, 0).Interface()
	case value.Kind() == reflect.Map && value.IsNil():
		field = reflect.MakeMap(value.Type()).Interface()
	}
	data, err := encode(field)
	if err != nil {
		return nil, err
	}
	value, err := jsondoc.Parse(data)
	if value.Kind() == jsondoc.Null {
		return nil, errors.New("the field has no value")
	}
	return value, err
}

// places maps the address of a field to where it stands in JSON. A struct and its
// first field have one address, but as keys they differ by their types.
type places map[any]jsondoc.Pointer

// find fills in the places of the addresses that are at or below value.
func (p places) find(value reflect.Value, path jsondoc.Pointer) {
	if value.CanAddr() && value.CanInterface() {
		address := value.Addr().Interface()
		if known, wanted := p[address]; wanted && known == nil {
			p[address] = path
		}
	}
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		p.find(value.Elem(), path)
	case reflect.Slice, reflect.Array:
		for i := 0; i < value.Len() && value.Type().Elem().Kind() != reflect.Uint8; i++ {
			p.find(value.Index(i), path.Child(strconv.Itoa(i)))
		}
	case reflect.Map:
		for key, item := range value.Seq2() {
			if key.Kind() == reflect.String {
				p.find(item, path.Child(key.String()))
			}
		}
	case reflect.Struct:
		p.findInFields(value, path)
	}
}

func (p places) findInFields(value reflect.Value, path jsondoc.Pointer) {
	for field, member := range value.Fields() {
		tag := field.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-":
		case field.Anonymous && name == "" && isStruct(field.Type):
			p.find(member, path)
		case field.IsExported():
			p.find(member, path.Child(cmp.Or(name, field.Name)))
		}
	}
}
