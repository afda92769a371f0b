package derive

import (
	"strings"

	"github.com/admitgate/admitgate/services/cel/internal/vars"
)

// Lookup is the form of a look-up's value: one object, a map of lists of objects, or else a list of objects.
type Lookup struct {
	Name string
	// IsSingle is set if the value is one object.
	IsSingle bool
	// IndexBy, if it is not empty, is the place in each object that has its keys in the map.
	IndexBy string
}

// Path returns the path of the look-up's value in a Usage.
func (l Lookup) Path() string {
	return vars.Lookups + "/" + l.Name
}

// Places returns what a usage needs of each of the look-up's objects. It is empty if the look-up is not used.
func (l Lookup) Places(used Usage) Places {
	places := Places{}
	for path, how := range used {
		if path == l.Path() || strings.HasPrefix(path, l.Path()+"/") {
			places[l.pointerOf(path)] |= how
		}
	}
	if len(places) > 0 && l.IndexBy != "" {
		places[l.IndexBy] |= Consumed
	}
	return places
}

// depth returns how many lists and maps lie around each object in the look-up's value.
func (l Lookup) depth() int {
	switch {
	case l.IsSingle:
		return 0
	case l.IndexBy != "":
		return 2
	}
	return 1
}

// pointerOf returns where a path into the look-up's value leads in its objects. Above them that is the whole object.
func (l Lookup) pointerOf(path string) string {
	depth := l.depth()
	segments := strings.SplitN(strings.TrimPrefix(path, l.Path()), "/", depth+2)
	if len(segments) < depth+2 {
		return WholeObject
	}
	return "/" + segments[depth+1]
}
