package jsondoc

import (
	"errors"
	"slices"
	"strings"
)

// Pointer is an RFC 6901 JSON Pointer, as its unescaped segments.
type Pointer []string

var (
	escaper   = strings.NewReplacer("~", "~0", "/", "~1")
	unescaper = strings.NewReplacer("~1", "/", "~0", "~")
)

// ParsePointer reads the text form of a pointer.
func ParsePointer(text string) (Pointer, error) {
	if text == "" {
		return nil, nil
	}
	if text[0] != '/' {
		return nil, errors.New("a JSON Pointer must start with /")
	}
	pointer := strings.Split(text[1:], "/")
	for i, segment := range pointer {
		tildes := strings.Count(segment, "~")
		if tildes == 0 {
			continue
		}
		if tildes != strings.Count(segment, "~0")+strings.Count(segment, "~1") {
			return nil, errors.New("in a JSON Pointer, ~ must be written ~0")
		}
		pointer[i] = unescaper.Replace(segment)
	}
	return pointer, nil
}

// String returns the text form of p.
func (p Pointer) String() string {
	var text strings.Builder
	text.Grow(16 * len(p))
	for _, segment := range p {
		text.WriteByte('/')
		text.WriteString(escaper.Replace(segment))
	}
	return text.String()
}

// Child returns a new pointer, one segment longer.
func (p Pointer) Child(segment string) Pointer {
	return append(slices.Clip(p), segment)
}

// Within reports whether p is at or below ancestor.
func (p Pointer) Within(ancestor Pointer) bool {
	return len(p) >= len(ancestor) && slices.Equal(p[:len(ancestor)], ancestor)
}

// Overlaps reports whether one of the two pointers is at or below the other.
func (p Pointer) Overlaps(other Pointer) bool {
	return p.Within(other) || other.Within(p)
}
