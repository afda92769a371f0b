// Package withheld fails an expression that reads a secret value which the gateway has blanked.
package withheld

import (
	"errors"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Err is the error of an expression or a patch that reads such a value.
var Err = errors.New("it reads a secret value, which the gateway withholds: " +
	"grant SecretData in spec.include, or list an annotation in spec.secretAnnotations")

// SecretMaps are the paths of the maps in a Secret whose values are withheld.
var SecretMaps = [][]string{{"data"}, {"stringData"}, {"metadata", "annotations"}}

// tokenPath is the path of the withheld value in a TokenReview.
var tokenPath = []string{"spec", "token"}

// Overlaps reports whether a JSON Pointer leads to a withheld value, or to something that holds one.
func Overlaps(pointer string) bool {
	pointer += "/"
	overlaps := func(path []string) bool {
		place := "/" + strings.Join(path, "/") + "/"
		return strings.HasPrefix(pointer, place) || strings.HasPrefix(place, pointer)
	}
	return overlaps(tokenPath) || slices.ContainsFunc(SecretMaps, overlaps)
}

// Marker stands in a decoded object for each value that the gateway has blanked.
// It notes that it was read, since CEL drops an error when it compares two maps.
type Marker struct{ Read bool }

// PutInto replaces the blanks in a Secret or a TokenReview.
func (w *Marker) PutInto(decoded any) {
	object, _ := decoded.(map[string]any)
	in := func(path ...string) map[string]any {
		value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
		fields, _ := value.(map[string]any)
		return fields
	}
	replace := func(fields map[string]any, key string) {
		if fields[key] == "" {
			fields[key] = w
		}
	}
	for _, values := range []map[string]any{in("data"), in("stringData")} {
		for key := range values {
			replace(values, key)
		}
	}
	annotations := in("metadata", "annotations")
	for key, value := range annotations {
		annotations[key] = shown{value}
		if value == "" {
			annotations[key] = w
		}
	}
	replace(in("spec"), "token")
}

// shown stands for an annotation that the gateway has not blanked. It lets holdsWithheld tell the map by any value.
type shown struct{ value any }

// Adapter wraps the adapter of an environment. It sees each value as an expression reads it, and sets Marker.Read.
type Adapter struct{ types.Adapter }

// NativeToValue implements types.Adapter.
func (a Adapter) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case *Marker:
		value.Read = true
		return types.WrapErr(Err)
	case shown:
		return a.NativeToValue(value.value)
	case map[string]any:
		fields := types.NewStringInterfaceMap(a, value)
		if holdsWithheld(value) {
			return withheldValues{fields, value}
		}
		return fields
	}
	return a.Adapter.NativeToValue(value)
}

// holdsWithheld takes constant time: a map holds one as its token, or it holds only those and shown values.
func holdsWithheld(fields map[string]any) bool {
	if _, is := fields["token"].(*Marker); is {
		return true
	}
	for _, value := range fields {
		_, isWithheld := value.(*Marker)
		_, isShown := value.(shown)
		return isWithheld || isShown
	}
	return false
}

// withheldValues is a map whose keys can be asked for without reading a value.
type withheldValues struct {
	traits.Mapper
	fields map[string]any
}

func (m withheldValues) Contains(key ref.Val) ref.Val {
	name, isText := key.(types.String)
	_, found := m.fields[string(name)]
	return types.Bool(isText && found)
}
