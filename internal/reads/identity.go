package reads

import (
	"strings"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// Identity is a set of the fields that differ between objects which are otherwise equal.
// Every view has both, except that of an anonymous request.
type Identity uint8

// The members of Identity.
const (
	Name Identity = 1 << iota
	UID

	FullIdentity = Name | UID
)

var identityFields = map[string]Identity{"name": Name, "uid": UID}

// always has, for each Identity, what is in a view whatever the reads are.
var always = func() (trees [FullIdentity + 1]*node) {
	for kept := range FullIdentity + 1 {
		trees[kept] = newTree([]jsondoc.Pointer{
			{"apiVersion"}, {"kind"}, {"metadata", "generateName"}, {"metadata", "namespace"},
			{"metadata", "deletionTimestamp"},
		})
		for field, member := range identityFields {
			if kept.Has(member) {
				trees[kept].add(jsondoc.Pointer{"metadata", field})
			}
		}
	}
	return trees
}()

// IdentityIn returns the fields that some reads name. No reads stand for the whole object.
func IdentityIn(pointers []string) (named Identity) {
	if len(pointers) == 0 {
		return FullIdentity
	}
	for _, pointer := range pointers {
		first, rest, deeper := strings.Cut(strings.TrimPrefix(pointer, "/"), "/")
		if pointer != Whole && first != "metadata" && first != wildcard {
			continue
		}
		second, _, _ := strings.Cut(rest, "/")
		if !deeper || second == wildcard {
			return FullIdentity
		}
		named |= identityFields[second]
	}
	return named
}

// Identity returns the fields that the set names itself.
func (s *Set) Identity() Identity {
	if s == nil {
		return FullIdentity
	}
	return s.identity
}

// Has reports whether i holds all of other.
func (i Identity) Has(other Identity) bool {
	return i&other == other
}

// Omits reports whether a path is at, below or above a field that i lacks.
func (i Identity) Omits(path jsondoc.Pointer) bool {
	switch {
	case len(path) > 0 && path[0] != "metadata":
		return false
	case len(path) < 2:
		return i != FullIdentity
	}
	return !i.Has(identityFields[path[1]])
}
