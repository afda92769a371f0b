package reads

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// View returns as JSON the subtrees of an object that are read, and the values on
// the way to them. A list item that is not read keeps its place, emptied.
func (s *Set) View(object *jsondoc.Value) []byte {
	return s.ViewWith(object, FullIdentity)
}

// ViewWith is View, but has only those fields of the identity that are kept or read.
func (s *Set) ViewWith(object *jsondoc.Value, kept Identity) []byte {
	if s == nil || object == nil {
		return object.Bytes()
	}
	here := append(make(nodes, 0, 16), s.tree, always[kept])
	return appendView(make([]byte, 0, 384), object, here)
}

// appendView keeps the nodes of each child in the spare capacity of here.
func appendView(out []byte, value *jsondoc.Value, here nodes) []byte {
	switch {
	case len(here) == 0 && value.Kind() < jsondoc.Array:
		return append(out, "null"...)
	case value.Kind() < jsondoc.Array, here.whole():
		return value.AppendTo(out)
	case value.Kind() == jsondoc.Array:
		return append(appendItems(append(out, '['), value, here), ']')
	}
	return append(appendMembers(append(out, '{'), value, here), '}')
}

func appendItems(out []byte, list *jsondoc.Value, here nodes) []byte {
	if len(here) == 0 {
		return out
	}
	for i, item := range list.Items() {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendView(out, item, here.appendNext(here[len(here):], strconv.Itoa(i)))
	}
	return out
}

func appendMembers(out []byte, object *jsondoc.Value, here nodes) []byte {
	if len(here) == 0 {
		return out
	}
	start := len(out)
	for name, member := range object.Members() {
		next := here.appendNext(here[len(here):], name)
		if len(next) == 0 {
			continue
		}
		if len(out) > start {
			out = append(out, ',')
		}
		out, _ = jsontext.AppendQuote(out, name) // A document holds valid UTF-8 alone.
		out = appendView(append(out, ':'), member, next)
	}
	return out
}
