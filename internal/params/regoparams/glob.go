package regoparams

import (
	"fmt"
	"slices"
	"strings"
)

const wildcard = "*"

// Glob is a name that may start or end with a wildcard.
type Glob string

// Matches reports whether a name fits the glob.
func (g Glob) Matches(name string) bool {
	text, openStart := strings.CutPrefix(string(g), wildcard)
	text, openEnd := strings.CutSuffix(text, wildcard)
	switch {
	case openStart && openEnd:
		return strings.Contains(name, text)
	case openStart:
		return strings.HasSuffix(name, text)
	case openEnd:
		return strings.HasPrefix(name, text)
	}
	return name == text
}

// MatchesGenerated reports whether every name that is generated from a prefix matches.
func (g Glob) MatchesGenerated(prefix string) bool {
	return strings.HasSuffix(string(g), wildcard) && g.Matches(prefix)
}

func (g Glob) validate() error {
	if strings.Contains(strings.TrimSuffix(strings.TrimPrefix(string(g), wildcard), wildcard), wildcard) {
		return fmt.Errorf("%q may have a * only at its start and its end", g)
	}
	return nil
}

// Globs match what any of them matches.
type Globs []Glob

// Match reports whether a name fits one of the globs.
func (list Globs) Match(name string) bool {
	return slices.ContainsFunc(list, func(g Glob) bool { return g.Matches(name) })
}

// Validate returns an error for the first glob that has a wildcard inside it.
func (list Globs) Validate() error {
	for _, g := range list {
		if err := g.validate(); err != nil {
			return err
		}
	}
	return nil
}
