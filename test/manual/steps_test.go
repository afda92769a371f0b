package manual

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/admitgate/admitgate/test/internal/markdown"
)

// step is a code block with the directives in the comments before it, or a hidden script.
type step struct {
	page string
	markdown.Block
	directives map[string]string
}

// selfSufficient are the directives that account for a block, whatever its language.
var selfSufficient = []string{"file", "apply", "output", "from", "test", "installed", "diagram"}

func (s step) String() string { return fmt.Sprintf("%s:%d", s.page, s.Line) }

func (s step) has(directive string) bool {
	_, found := s.directives[directive]
	return found
}

// isTyped reports whether the reader types the block into a shell.
func (s step) isTyped() bool {
	return (s.Language == "sh" || s.Language == "console") && !slices.ContainsFunc(selfSufficient, s.has)
}

// withFutureDates moves each date in 2027 to next year, so that the pages' exceptions never expire.
func withFutureDates(text string) string {
	return regexp.MustCompile(`\b2027(-\d\d-\d\d)`).ReplaceAllString(text, strconv.Itoa(time.Now().Year()+1)+"$1")
}

// parse returns the steps of a page. It fails if the page has a code block that nothing would run.
func parse(page, source string) (steps []step, err error) {
	directives := map[string]string{}
	for _, block := range markdown.Parse([]byte(source)).Blocks {
		if block.IsComment {
			name, argument, _ := strings.Cut(block.Text, ":")
			argument = strings.TrimSpace(argument)
			if name != "hidden" {
				if !slices.Contains(selfSufficient, name) && name != "retry" && name != "exit" {
					return nil, fmt.Errorf("%s:%d: %q is not a directive", page, block.Line, name)
				}
				directives[name] = argument
				continue
			}
			block.Text = argument
			block.Language = "sh"
			if strings.HasPrefix(argument, "$ ") {
				block.Language = "console"
			}
		}
		steps = append(steps, step{page, block, directives})
		directives = map[string]string{}
	}
	if len(directives) > 0 {
		return nil, fmt.Errorf("%s: no code block follows the last directive", page)
	}
	for i, s := range steps {
		err = errors.Join(err, checkIsRun(s, steps[i+1:]))
	}
	return steps, err
}

func checkIsRun(s step, later []step) error {
	if !s.isTyped() && !slices.ContainsFunc(selfSufficient, s.has) {
		return fmt.Errorf("%v: nothing runs this code block", s)
	}
	file := s.directives["file"]
	usesFile := func(next step) bool {
		folder := path.Dir(file)
		return next.isTyped() &&
			(strings.Contains(next.Text, path.Base(file)) || folder != "." && strings.Contains(next.Text, folder))
	}
	if s.has("file") && !s.has("apply") && !slices.ContainsFunc(later, usesFile) {
		return fmt.Errorf("%v: no later command names %s or its folder", s, file)
	}
	return nil
}

// command is one command of a console block, and the output that is shown below it.
type command struct{ script, shown string }

var (
	continued    = regexp.MustCompile(`(\\|\||&&)\n$`)
	hereDocument = regexp.MustCompile(`<<['"]?(\w+)`)
)

// commands splits a console block at each "$ ". A command goes on after a \, a | or a &&, and through a here-document.
func commands(session string) (all []command, err error) {
	for line := range strings.Lines(session) {
		if len(all) > 0 && isIncomplete(all[len(all)-1].script) {
			all[len(all)-1].script += line
		} else if script, found := strings.CutPrefix(line, "$ "); found {
			all = append(all, command{script: script})
		} else if len(all) > 0 {
			all[len(all)-1].shown += line
		} else {
			return nil, errors.New(`a console block must start with "$ "`)
		}
	}
	return all, nil
}

func isIncomplete(script string) bool {
	if match := hereDocument.FindStringSubmatch(script); match != nil {
		return !strings.HasSuffix(script, "\n"+match[1]+"\n")
	}
	return continued.MatchString(script)
}

// matches reports whether the shown text is all of the printed text. In it ... is any text, and any run of white space
// equals any other.
func matches(shown, printed string) bool {
	parts := strings.Split(shown, "...")
	for i, part := range parts {
		parts[i] = regexp.QuoteMeta(squeeze(part))
	}
	return regexp.MustCompile("^" + strings.Join(parts, ".*") + "$").MatchString(squeeze(printed))
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestAPageWithABlockThatNothingRunsIsRefused(t *testing.T) {
	for source, want := range map[string]string{
		"```yaml\na: b\n```":                            "page:2: nothing runs this code block",
		"text\n\n    indented":                          "page:3: nothing runs this code block",
		"<!-- retry -->\n```text\na\n```":               "page:3: nothing runs this code block",
		"<!-- file: a.yaml -->\n```yaml\na: b\n```":     "page:3: no later command names a.yaml or its folder",
		"<!-- skip -->\n```sh\nfalse\n```":              `page:1: "skip" is not a directive`,
		"```sh\ntrue\n```\n<!-- test: test/e2e Foo -->": "page: no code block follows the last directive",
	} {
		if _, err := parse("page", source); err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", source, err, want)
		}
	}
}

func TestShownOutputMustBeAllOfTheOutput(t *testing.T) {
	const printed = "NAME   READY\nweb    True\ndb     False\n"
	for shown, want := range map[string]bool{
		"NAME READY\nweb True\ndb False": true, "NAME READY\n...\nweb True\n...": true, "...Fal...": true,
		"NAME READY\nweb True": false, "web True\n...": false, "...db...web...": false, "...w.b...": false,
	} {
		if matches(shown, printed) != want {
			t.Errorf("%q: want %v", shown, want)
		}
	}
}
