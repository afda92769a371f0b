// Package reads holds what a backend reads of an object, and makes the view that it gets.
package reads

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// The limits of a list of reads.
const (
	MaxPointers     = 256
	MaxPointerBytes = 512
)

// Whole is the pointer to the whole object.
const Whole = ""

// wildcard is any one segment.
const wildcard = "*"

// ErrTooMany is the error for a list beyond the limits.
var ErrTooMany = fmt.Errorf("must have at most %d pointers, of at most %d bytes each", MaxPointers, MaxPointerBytes)

// Set is parts of an object. A nil Set is the whole object. A Set never changes.
type Set struct {
	tree     *node
	pointers []string
	key      string
	identity Identity
}

// Parse reads JSON Pointers, in which * is any one segment. It returns nil if
// there are none, or if they take in the whole object.
func Parse(texts []string) (*Set, error) {
	pointers := make([]jsondoc.Pointer, len(texts))
	for i, text := range texts {
		var err error
		pointers[i], err = jsondoc.ParsePointer(text)
		if err != nil {
			return nil, fmt.Errorf("%.80q: %w", text, err)
		}
	}
	tooLong := func(text string) bool { return len(text) > MaxPointerBytes }
	if len(texts) > MaxPointers || slices.ContainsFunc(texts, tooLong) {
		return nil, ErrTooMany
	}
	return New(pointers...), nil
}

// Normalize returns a list with the same meaning that is sorted and within the
// limits. If it must, it widens the list to the whole object.
func Normalize(texts []string) ([]string, error) {
	s, err := Parse(slices.Compact(slices.Sorted(slices.Values(texts))))
	switch {
	case err != nil && !errors.Is(err, ErrTooMany):
		return nil, err
	case s == nil:
		return []string{Whole}, nil
	}
	return s.pointers, nil
}

// Named returns the set of those pointers that name a part of the object, or nil if there is none. A list that has the
// whole object can have them too, since they tell which subresources its validator follows.
func Named(texts []string) *Set {
	named, _ := Parse(slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(texts))), IsWhole))
	return named
}

// IsWhole reports whether a pointer takes in the whole object, as /* does too.
func IsWhole(text string) bool {
	return strings.ReplaceAll(text, "/*", "") == Whole
}

// New is Parse for pointers that are parsed already.
func New(pointers ...jsondoc.Pointer) *Set {
	s := &Set{tree: newTree(pointers)}
	if len(pointers) == 0 || s.tree.whole {
		return nil
	}
	s.pointers = s.tree.appendPointers(nil, nil)
	slices.Sort(s.pointers)
	s.key = fmt.Sprintf("%q", s.pointers)
	s.identity = IdentityIn(s.pointers)
	return s
}

// Pointers returns the reads in their shortest form, or nil for the whole object. The caller must not change them.
func (s *Set) Pointers() []string {
	if s == nil {
		return nil
	}
	return s.pointers
}

// Key is the same for two sets if their pointers are.
func (s *Set) Key() string {
	if s == nil {
		return ""
	}
	return s.key
}

// String returns the reads for a person.
func (s *Set) String() string {
	return Text(s.Pointers())
}

// Text returns a list of reads for a person.
func Text(pointers []string) string {
	if len(pointers) == 0 {
		return "the whole object"
	}
	return strings.Join(pointers, ", ")
}

// Covers reports whether a view of s holds all that the pointers name. It holds none that is not valid.
func (s *Set) Covers(texts []string) bool {
	if s == nil || slices.Equal(texts, s.pointers) {
		return true
	}
	if len(texts) > MaxPointers {
		return false
	}
	for _, text := range texts {
		pointer, err := jsondoc.ParsePointer(text)
		if err != nil || len(text) > MaxPointerBytes || !s.at(pointer).whole() {
			return false
		}
	}
	return true
}

// Lists reports whether a sorted list has each of the pointers, or one above it. It is the quick part of Covers,
// for a list that has not been parsed. It may overlook one in a list that is not sorted.
func Lists(sorted, pointers []string) bool {
	for _, pointer := range pointers {
		for {
			if _, found := slices.BinarySearch(sorted, pointer); found {
				break
			}
			last := strings.LastIndexByte(pointer, '/')
			if last < 0 {
				return false
			}
			pointer = pointer[:last]
		}
	}
	return true
}

// Overlaps reports whether some value can be in both sets. It leaves out what is in every view.
func (s *Set) Overlaps(other *Set) bool {
	return s == nil || other == nil || s.tree.overlaps(other.tree)
}

// LeavesOut reports whether a view of s has nothing at or below a path.
func (s *Set) LeavesOut(path jsondoc.Pointer) bool {
	return s != nil && len(s.at(path)) == 0
}

// at returns the nodes that a path leads to.
func (s *Set) at(path jsondoc.Pointer) nodes {
	here := append(make(nodes, 0, 8), s.tree, always[FullIdentity])
	for _, segment := range path {
		if here.whole() {
			break
		}
		here = here.appendNext(here[len(here):], segment)
	}
	return here
}
