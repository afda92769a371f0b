package sdk

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/reply"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Reads declares all that the handler looks at in Object and OldObject, and all
// that it writes, as JSON Pointers with * for any one segment, such as
// "/spec/containers/*/image". The pointer "" is the whole object.
//
// Once every handler has declared its reads, the gateway sends a view: those parts,
// and apiVersion, kind, name, generateName, namespace, uid and deletionTimestamp.
// A field that is not declared can then look absent. The contract tests catch that.
// A [Request.Anonymous] request has the name and the uid only if they are declared.
func (m Match) Reads(pointers ...string) Match {
	m.reads = slices.Concat(m.reads, pointers)
	return m
}

// DeriveReads declares the fields of the struct that a [Validator] or [Defaulter]
// takes as its reads. A type of Kubernetes in it is read whole. If the handler also
// looks at the request's JSON, add those parts with [Match.Reads].
func (m Match) DeriveReads() Match {
	m.derive = true
	return m
}

// readsOf returns the reads to describe. A handler that declares none may read anything.
func readsOf(handlers []Handler) ([]string, error) {
	var all []string
	undeclared := false
	for i, h := range handlers {
		if h.match.derive {
			return nil, fmt.Errorf("handler %d: a raw handler has no struct to derive reads from", i)
		}
		all = append(all, h.match.reads...)
		undeclared = undeclared || len(h.match.reads) == 0
	}
	if len(all) == 0 {
		return nil, nil
	}
	if undeclared {
		all = append(all, reads.Whole)
	}
	all = slices.Compact(slices.Sorted(slices.Values(all)))
	set, err := reads.Parse(all)
	switch {
	case errors.Is(err, reads.ErrTooMany):
		return shorten(all), nil
	case err != nil:
		return nil, fmt.Errorf("reads: %w", err)
	case set == nil:
		// The parts that other handlers name still tell which subresources the backend follows.
		return append([]string{reads.Whole}, reads.Named(all).Pointers()...), nil
	}
	return set.Pointers(), nil
}

// shorten returns the reads to describe for a list beyond the limits: the whole object, and the fields of the spec
// that the list is within. Those tell which subresources the backend follows.
func shorten(pointers []string) []string {
	short := []string{reads.Whole}
	for _, pointer := range pointers {
		segments := strings.Split(pointer, "/")[1:]
		if !reads.IsWhole(pointer) && (segments[0] == "spec" || segments[0] == "*") {
			segments[0] = "/spec"
			short = append(short, strings.Join(segments[:min(len(segments), 2)], "/"))
		}
	}
	short = slices.Compact(slices.Sorted(slices.Values(short)))
	if _, err := reads.Parse(short); err != nil {
		return []string{reads.Whole, "/spec"}
	}
	return short
}

// suffices reports whether a request's view holds all that the handlers declare.
func (b *handlerSet) suffices(view []string) bool {
	if len(view) == 0 || reads.Lists(view, b.description.Reads) {
		return true
	}
	given, err := reads.Parse(view)
	return err == nil && given.Covers(b.description.Reads)
}

// keepsToView reports whether the patch is legal for a view. Where it is not, as when it
// inserts into a list of which the view has only parts, the backend asks for the whole object.
func (b *handlerSet) keepsToView(view []string, object *jsondoc.Value, patch jsondoc.Patch) bool {
	if len(view) == 0 || len(patch) == 0 {
		return true
	}
	given := b.reads
	if !slices.Equal(view, given.Pointers()) {
		given, _ = reads.Parse(view) // suffices has checked it.
	}
	_, err := reply.Apply(object, given, patch)
	return !errors.Is(err, reply.ErrUnread)
}

func askForWhole() *backendv1.Verdict {
	return &backendv1.Verdict{Reads: []string{reads.Whole}}
}
