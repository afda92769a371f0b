package cel

import (
	"errors"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

var errWithheld = errors.New("it reads a secret value, which the gateway withholds: grant SecretData in spec.include")

// withheld stands in a decoded object for each value that the gateway has blanked.
// It notes that it was read, since CEL drops an error when it compares two maps.
type withheld struct{ read bool }

// putInto replaces the blanks in a Secret or a TokenReview.
func (w *withheld) putInto(decoded any) {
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
	replace(in("metadata", "annotations"), corev1.LastAppliedConfigAnnotation)
	replace(in("spec"), "token")
}

// watchingAdapter sees each value as an expression reads it.
type watchingAdapter struct{ types.Adapter }

func (a watchingAdapter) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case *withheld:
		value.read = true
		return types.WrapErr(errWithheld)
	case map[string]any:
		fields := types.NewStringInterfaceMap(a, value)
		if holdsWithheld(value) {
			return withheldValues{fields, value}
		}
		return fields
	}
	return a.Adapter.NativeToValue(value)
}

// holdsWithheld takes constant time: a map holds one under a known key, or nothing else.
func holdsWithheld(fields map[string]any) bool {
	for _, key := range []string{corev1.LastAppliedConfigAnnotation, "token"} {
		if _, is := fields[key].(*withheld); is {
			return true
		}
	}
	for _, value := range fields {
		_, is := value.(*withheld)
		return is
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
