package meter

import (
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/admitgate/admitgate/services/cel/internal/celjson"
)

// What values take in memory, roughly.
const (
	itemBytes  = 32  // a list's item, with a number or a string's header
	entryBytes = 96  // a map's entry
	listBytes  = 128 // a list itself
	mapBytes   = 448 // a map itself, with its first slots
)

// bytesPerStep is the text that is compared in about the time of two numbers.
const bytesPerStep = 256

// Extent is the size of a value with all that it holds. A part counts each time
// that it occurs, so it is exponential for [x, x] around [x, x], as a comparison is.
type Extent struct {
	Values, TextBytes int
	depth             int
	// limit is the steps past which the counting has stopped.
	limit int
}

// Steps returns about how many comparisons it takes to walk the value.
func (e Extent) Steps() int { return e.Values + e.TextBytes/bytesPerStep }

// Bytes estimates the memory of a decoded value.
func (e Extent) Bytes() int { return e.Values*listBytes + e.TextBytes }

// ListBytes estimates the memory of a list, without what its items hold.
func ListBytes(items int) int { return listBytes + items*itemBytes }

// Measure returns the extent of a value. It stops counting past the steps that one call of a function may take.
func Measure(value ref.Val) Extent {
	return MeasureUpTo(value, maxSteps)
}

// MeasureUpTo returns the extent of a value. It stops counting past the given steps.
func MeasureUpTo(value ref.Val, steps int) Extent {
	e := Extent{limit: steps}
	e.add(value, 1)
	return e
}

// measure does not count as reading a withheld value.
func (m *Meter) measure(value ref.Val) Extent {
	read := m.withheld.Read
	e := Measure(value)
	m.withheld.Read = read
	return e
}

func (e *Extent) add(value ref.Val, depth int) {
	e.Values++
	e.depth = max(e.depth, depth)
	switch value := value.(type) {
	case types.String, types.Bytes:
		e.TextBytes += textLength(value)
	case *types.Optional:
		if value.HasValue() {
			e.add(value.GetValue(), depth+1)
		}
	case *celjson.Map:
		members := value.Members()
		for i := 0; i < len(members) && e.Steps() <= e.limit; i++ {
			e.TextBytes += len(members[i].Name)
			e.add(members[i].Value, depth+1)
		}
	case traits.Mapper:
		for keys := value.Iterator(); keys.HasNext() == types.True && e.Steps() <= e.limit; {
			key := keys.Next()
			member, _ := value.Find(key)
			e.add(key, depth+1)
			e.add(member, depth+1)
		}
	case traits.Lister:
		for i, count := 0, length(value); i < count && e.Steps() <= e.limit; i++ {
			e.add(value.Get(types.Int(i)), depth+1)
		}
	}
}

// textLength is the bytes of a string or of bytes, and otherwise 0.
func textLength(value ref.Val) int {
	switch value := value.(type) {
	case types.String:
		return len(value)
	case types.Bytes:
		return len(value)
	}
	return 0
}

// length is the size of a list or a map, and otherwise 0.
func length(value ref.Val) int {
	switch value := value.(type) {
	case traits.Lister:
		return int(value.Size().(types.Int))
	case traits.Mapper:
		return int(value.Size().(types.Int))
	}
	return 0
}
