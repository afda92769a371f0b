package derive

import (
	"slices"
	"strings"
)

// Places is the usage of one object. Its keys are JSON Pointers, in which * stands for any segment.
type Places map[string]Use

// Reads returns the view of the object on which the expressions give what they give on the whole.
func (p Places) Reads() []string {
	return nonEmpty(p.pointers())
}

// UsesValuesOf reports whether more than their presence matters of the values in the map at a path.
func (p Places) UsesValuesOf(path []string) bool {
	for pointer, how := range p {
		segments := strings.Split(pointer, "/")[1:]
		n := min(len(segments), len(path))
		isOnPath := slices.EqualFunc(segments[:n], path[:n], func(segment, name string) bool {
			return segment == name || segment == anySegment
		})
		if isOnPath && (how&Consumed != 0 || len(segments) > len(path) && how&Entered != 0) {
			return true
		}
	}
	return false
}

func nonEmpty(pointers []string) []string {
	if len(pointers) == 0 {
		return []string{"/kind"} // Every view has it, and no reads would mean the whole object.
	}
	return pointers
}

// pointers is allPointers, but gives the whole object for a list beyond the contract's limits.
func (p Places) pointers() []string {
	pointers := p.allPointers()
	isTooLong := func(pointer string) bool { return len(pointer) > maxPointerBytes }
	if len(pointers) > maxPointers || slices.ContainsFunc(pointers, isTooLong) {
		return []string{WholeObject}
	}
	return pointers
}

// allPointers returns the reads of the places, sorted, and with none inside another.
func (p Places) allPointers() []string {
	// A view has the object itself, and each value on the way to a read. A place that is only
	// reached needs a read of its own.
	read := map[string]bool{}
	for pointer, how := range p {
		if how&Consumed != 0 || how&Entered == 0 && pointer != WholeObject {
			for strings.HasSuffix(pointer, "/"+anySegment) {
				pointer = parentOf(pointer)
			}
			read[pointer] = true
		}
	}
	var pointers []string
	for pointer := range read {
		if !hasAncestorIn(read, pointer) {
			pointers = append(pointers, pointer)
		}
	}
	slices.Sort(pointers)
	return pointers
}

func hasAncestorIn(set map[string]bool, pointer string) bool {
	return pointer != WholeObject && (set[parentOf(pointer)] || hasAncestorIn(set, parentOf(pointer)))
}

func parentOf(pointer string) string {
	return pointer[:strings.LastIndexByte(pointer, '/')]
}
