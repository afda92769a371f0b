// Package pattern compiles a regular expression only if its memory, and that of a match, stay within a bound.
package pattern

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

const (
	// MaxBytes bounds the memory of one regular expression, of which a{1000} takes a thousand instructions.
	MaxBytes = 2 << 20
	// maxMatchBytes bounds that of a match, which may have a thread at each instruction, with room for every group.
	maxMatchBytes = 8 << 20
)

// ErrTooLarge is the error of a regular expression that passes a bound.
var ErrTooLarge = errors.New("the regular expression is too large")

// Pattern is a compiled regular expression.
type Pattern struct {
	*regexp.Regexp
	text string
	// Instructions is the most that a match runs for each character.
	Instructions int
	// Bytes estimates its memory.
	Bytes int
}

var ignoresCase = regexp.MustCompile(`\(\?[a-zA-Z-]*i`)

// Compile estimates the memory of parsing and of compiling, each before it begins.
func Compile(text string) (*Pattern, error) {
	const instructionBytes, groupBytes = 64, 32
	bytes := ParsingBytes(text)
	if bytes > MaxBytes {
		return nil, ErrTooLarge
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	instructions := countInstructions(tree) + 1
	bytes += instructions * instructionBytes
	if bytes > MaxBytes || instructions*tree.MaxCap()*groupBytes > maxMatchBytes {
		return nil, ErrTooLarge
	}
	// The empty group keeps Go from building its one-pass form, which copies a class for each repetition.
	compiled, err := regexp.Compile("()" + text)
	if err != nil {
		return nil, err
	}
	return &Pattern{Regexp: compiled, text: text, Instructions: instructions, Bytes: bytes}, nil
}

// AfterOneCharacter returns a regular expression that matches any character, and then the pattern as its first group.
func (p *Pattern) AfterOneCharacter() (*regexp.Regexp, error) {
	later, err := regexp.Compile(`(?s:.)(` + p.text + `)`)
	if err != nil {
		return regexp.Compile(`(?s:.)(` + p.text + `\E)`) // It ends inside \Q.
	}
	return later, nil
}

// ParsingBytes estimates the memory that the parser needs. It counts a whole table for each Unicode class. To ignore
// case, the parser visits each character of a range, so a range that may be wide counts as two tables.
func ParsingBytes(text string) int {
	const baseBytes, characterBytes, classBytes = 1 << 10, 32, 16 << 10
	classes := strings.Count(text, `\p`) + strings.Count(text, `\P`)
	if ignoresCase.MatchString(text) {
		for rest := text; rest != ""; {
			_, rest, _ = strings.Cut(rest, "-")
			if strings.HasPrefix(rest, `\x{`) || rest != "" && rest[0] >= utf8.RuneSelf {
				classes += 2
			}
		}
	}
	return baseBytes + len(text)*characterBytes + classes*classBytes
}

func countInstructions(tree *syntax.Regexp) int {
	count := 0
	for _, part := range tree.Sub {
		count += countInstructions(part)
	}
	switch tree.Op {
	case syntax.OpLiteral:
		return len(tree.Rune)
	case syntax.OpConcat:
		return count
	case syntax.OpRepeat:
		return count*max(tree.Min, tree.Max, 1) + max(tree.Max-tree.Min, 1)
	case syntax.OpCapture:
		return count + 2
	}
	return count + max(len(tree.Sub), 1)
}
