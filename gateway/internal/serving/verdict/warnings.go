package verdict

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/admitgate/admitgate/gateway/internal/apis"
)

const (
	// The apiserver keeps 4,096 characters of warnings for a request, and each phase gets half.
	warningBudget = 2048
	// Past its budget the apiserver cuts each warning to this length, and so does the gateway.
	shortWarning = 256
	// noticeRoom is kept for the warning that says how many were left out.
	noticeRoom = 64
)

// warnings returns the warnings of all outcomes, within the budget.
func warnings(outcomes []Outcome) []string {
	var lists [][]string
	total := 0
	for i := range outcomes {
		if list := outcomes[i].Warnings(); len(list) > 0 && outcomes[i].Mode != apis.Audit {
			lists = append(lists, list)
			for _, warning := range list {
				total += utf8.RuneCountInString(warning)
			}
		}
	}
	if total <= warningBudget {
		return slices.Concat(lists...)
	}
	return share(lists)
}

// Warnings returns what the client is told about this outcome, each line under the backend's name.
func (o *Outcome) Warnings() []string {
	texts := o.Verdict.GetWarnings()
	if warning := o.waiverWarning(); warning != "" {
		texts = append([]string{warning}, texts...)
	}
	if o.Mode == apis.Warn && o.Result() != Allowed && o.Result() != Waived {
		texts = append([]string{o.wouldHave()}, texts...)
	}
	if len(texts) == 0 {
		return nil
	}
	var lines []string
	seen := map[string]bool{"": true}
	for _, text := range texts {
		text = Line(text, warningBudget)
		if !seen[text] {
			seen[text] = true
			lines = append(lines, o.Backend+": "+text)
		}
	}
	return lines
}

func (o *Outcome) wouldHave() string {
	switch o.Result() {
	case Denied:
		return "would deny: " + o.WithHelp(o.Message())
	case Patched:
		return "would change " + strings.Join(o.Changes.Paths(), ", ")
	default:
		return "failed: " + o.Message()
	}
}

// share fits too many warnings into the budget. The backends take turns, so a
// talkative one cannot silence the others.
func share(lists [][]string) []string {
	left := warningBudget - noticeRoom
	length := min(shortWarning, max(left/len(lists), shortWarning/4))
	kept := make([][]string, len(lists))
	omitted := 0
	for turn, more := 0, true; more; turn++ {
		more = false
		for i, list := range lists {
			if turn >= len(list) {
				continue
			}
			more = true
			if warning := Line(list[turn], length); utf8.RuneCountInString(warning) <= left {
				kept[i] = append(kept[i], warning)
				left -= utf8.RuneCountInString(warning)
			} else {
				omitted++
			}
		}
	}
	if omitted > 0 {
		kept = append(kept, []string{fmt.Sprintf("admitgate: %d more warnings were left out", omitted)})
	}
	return slices.Concat(kept...)
}
