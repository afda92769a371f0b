package takeback

import (
	"reflect"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// WithoutRecord returns an object without its record, and without the annotations' map if that held nothing else.
func WithoutRecord(object *jsondoc.Value) *jsondoc.Value {
	if object.Get(recordPath...) == nil {
		return object
	}
	if annotations := recordPath[:len(recordPath)-1]; object.Get(annotations...).Len() == 1 {
		return object.With(annotations, nil)
	}
	return object.With(recordPath, nil)
}

// EntriesDiffer reports whether the records of two objects hold different additions of a backend.
func EntriesDiffer(a, b *jsondoc.Value, backend string) bool {
	return !reflect.DeepEqual(readRecord(a).Added[backend], readRecord(b).Added[backend])
}
