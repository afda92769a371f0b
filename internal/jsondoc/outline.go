package jsondoc

import (
	"bytes"
	"strings"
)

// The outline of a document is its containers of this size, down to this level.
const (
	outlineBytes  = 512
	outlineLevels = 8
)

// scanner checks JSON and notes its outline in one pass, so that opening a path
// does not scan the same bytes again at every level. Checking with a library and
// outlining in a second pass would take a sixth of the gateway's time for a review.
type scanner struct {
	data    []byte
	i       int // the next byte; at the fault when a method returns false
	tooDeep bool
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.i < len(s.data); s.i++ {
		if c := s.data[s.i]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// next steps over c if that comes next, after any white space.
func (s *scanner) next(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.i++
	return true
}

// value steps over a value, and adds it to large if it belongs to the outline.
func (s *scanner) value(level int, large *[]kid) bool {
	switch c := s.peek(); c {
	case '"':
		return s.text()
	case '{', '[':
		s.tooDeep = level == MaxDepth
		if s.tooDeep {
			return false
		}
		var inner []kid
		start := s.i
		if !s.container(c == '{', level+1, &inner) {
			return false
		}
		if level < outlineLevels && s.i-start >= outlineBytes {
			v := newValue(s.data[start:s.i])
			v.kids = inner
			*large = append(*large, kid{value: new(v)})
		}
		return true
	case 't', 'f', 'n':
		return s.word("true") || s.word("false") || s.word("null")
	}
	return s.number()
}

func (s *scanner) container(object bool, level int, large *[]kid) bool {
	closing := byte(']')
	if object {
		closing = '}'
	}
	if s.i++; s.next(closing) {
		return true
	}
	for {
		if object && (s.peek() != '"' || !s.text() || !s.next(':')) || !s.value(level, large) {
			return false
		}
		if !s.next(',') {
			return s.next(closing)
		}
	}
}

// plain marks the bytes that stand for themselves in a string.
var plain = func() (table [256]bool) {
	for c := ' '; c < 256; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

func (s *scanner) text() bool {
	for s.i++; ; {
		i := s.i
		data := s.data
		for i < len(data) && plain[data[i]] {
			i++
		}
		s.i = i
		if i < len(data) && data[i] == '"' {
			s.i++
			return true
		}
		if !s.oneOf(`\`) || !s.oneOf(`"\/bfnrt`) && !s.unicodeEscape() {
			return false
		}
	}
}

func (s *scanner) unicodeEscape() bool {
	const hex = "0123456789abcdefABCDEF"
	return s.oneOf("u") && s.oneOf(hex) && s.oneOf(hex) && s.oneOf(hex) && s.oneOf(hex)
}

func (s *scanner) number() bool {
	s.oneOf("-")
	if !s.oneOf("0") && !s.digits() || s.oneOf(".") && !s.digits() {
		return false
	}
	if !s.oneOf("eE") {
		return true
	}
	s.oneOf("+-")
	return s.digits()
}

func (s *scanner) digits() bool {
	start := s.i
	for s.i < len(s.data) && '0' <= s.data[s.i] && s.data[s.i] <= '9' {
		s.i++
	}
	return s.i > start
}

// oneOf steps over the very next byte if it is in the set.
func (s *scanner) oneOf(set string) bool {
	if s.i == len(s.data) || strings.IndexByte(set, s.data[s.i]) < 0 {
		return false
	}
	s.i++
	return true
}

func (s *scanner) word(word string) bool {
	if !bytes.HasPrefix(s.data[s.i:], []byte(word)) {
		return false
	}
	s.i += len(word)
	return true
}
