package reads

import (
	"slices"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// node is a place in an object that is read whole, or lies on the way to such a place.
type node struct {
	whole    bool
	named    map[string]*node
	wildcard *node
	// lengths has the lengthBit of each name. Most members of an object are not read, and this spares their look-up.
	lengths uint64
}

func lengthBit(name string) uint64 {
	return 1 << (len(name) % 64)
}

func newTree(pointers []jsondoc.Pointer) *node {
	root := &node{}
	for _, pointer := range pointers {
		root.add(pointer)
	}
	return root
}

func (n *node) add(pointer jsondoc.Pointer) {
	switch {
	case n.whole:
	// All the children of a value are the value.
	case !slices.ContainsFunc(pointer, func(segment string) bool { return segment != wildcard }):
		*n = node{whole: true}
	case pointer[0] == wildcard:
		if n.wildcard == nil {
			n.wildcard = &node{}
		}
		n.wildcard.add(pointer[1:])
	default:
		if n.named == nil {
			n.named = map[string]*node{}
		}
		if n.named[pointer[0]] == nil {
			n.named[pointer[0]] = &node{}
			n.lengths |= lengthBit(pointer[0])
		}
		n.named[pointer[0]].add(pointer[1:])
	}
}

func (n *node) appendPointers(out []string, path jsondoc.Pointer) []string {
	if n.whole {
		return append(out, path.String())
	}
	if n.wildcard != nil {
		out = n.wildcard.appendPointers(out, path.Child(wildcard))
	}
	for name, child := range n.named {
		out = child.appendPointers(out, path.Child(name))
	}
	return out
}

func (n *node) overlaps(other *node) bool {
	if n == nil || other == nil {
		return false
	}
	if n.whole || other.whole || n.wildcard.overlaps(other.wildcard) {
		return true
	}
	for name, child := range n.named {
		if child.overlaps(other.named[name]) || child.overlaps(other.wildcard) {
			return true
		}
	}
	if n.wildcard == nil {
		return false
	}
	for _, child := range other.named {
		if child.overlaps(n.wildcard) {
			return true
		}
	}
	return false
}

// nodes are all that one path leads to, by its names and by wildcards. There are none for a path that is not read.
type nodes []*node

func (here nodes) whole() bool {
	return slices.ContainsFunc(here, func(n *node) bool { return n.whole })
}

// appendNext appends the nodes that are one segment further.
func (here nodes) appendNext(next nodes, segment string) nodes {
	for _, n := range here {
		if n.lengths&lengthBit(segment) != 0 && n.named[segment] != nil {
			next = append(next, n.named[segment])
		}
		if n.wildcard != nil {
			next = append(next, n.wildcard)
		}
	}
	return next
}
