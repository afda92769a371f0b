package meter

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/cel-go/common/types"

	"github.com/admitgate/admitgate/services/cel/internal/pattern"
)

func TestSearchesGiveWhatGoGives(t *testing.T) {
	for _, source := range []string{
		``, `a`, `a*`, `a*?`, `a|ab`, `|a`, `^a`, `(?m)^a*`, `a$`, `(?m)$`, `\b`, `\B`, `\ba\w`, `(?i)A(b)?`,
		`é*`, `.`, `\Qa)`, `x|^b`, `[^a]{2}`,
	} {
		p, err := pattern.Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		reference := regexp.MustCompile(source)
		for _, text := range []string{"", "a", "baaab ab\naé éa)", "a\xffa\xc3", "\naa\n"} {
			for _, limit := range []int{-1, 0, 2} {
				got, err := findAllStoppably(&Meter{}, p, text, limit)
				if want := reference.FindAllString(text, limit); err != nil || !slices.Equal(got, want) {
					t.Errorf("%q in %q, at most %d: got %q, %v, want %q", source, text, limit, got, err, want)
				}
			}
			// With so many instructions any text is long.
			slow := *p
			slow.Instructions = maxSteps + 1
			for _, p := range []*pattern.Pattern{p, &slow} {
				if matches(&Meter{}, p, text, 0) != types.Bool(reference.MatchString(text)) ||
					find(&Meter{}, p, text, 0) != types.String(reference.FindString(text)) {
					t.Errorf("%q in %q differs, with %d instructions", source, text, p.Instructions)
				}
			}
		}
	}
}

// alternatives joins n copies of a regular expression, each with its number.
func alternatives(n int, format string) string {
	copies := make([]string, n)
	for i := range copies {
		copies[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(copies, "|")
}

func TestLongPatternsOfRealUseCompile(t *testing.T) {
	for _, source := range []string{
		"^(" + alternatives(1000, `registry-%d\.example\.com`) + ")/",
		"^(" + alternatives(30, `([0-9a-f]{1,4}:){1,7}%d(:[0-9a-f]{1,4})`) + ")$",
		"^" + strings.Repeat(`[\pL\pN][-\pL\pN]{0,252}/`, 10) + "$",
		`(?i)^[а-яё]{1,1000}$`,
	} {
		if _, err := pattern.Compile(source); err != nil {
			t.Errorf("%.60s: %v", source, err)
		}
	}
}
