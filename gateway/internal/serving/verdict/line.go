package verdict

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns text as one line of at most limit characters that is safe in a
// terminal and in an HTTP header.
func Line(text string, limit int) string {
	text = strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) ||
			r > unicode.MaxLatin1 && unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			return ' '
		}
		return r
	}, text))
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	head := text[:min(len(text), utf8.UTFMax*limit)]
	return string([]rune(head)[:limit-1]) + "…"
}
