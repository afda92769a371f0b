package check

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/admitgate/admitgate/internal/cases"
)

const suiteName = "admitgate test"

// WriteText writes a line for each case, and the decision on each that failed.
func (s *Suite) WriteText(w io.Writer) error {
	out := bufio.NewWriter(w)
	line := lines(out)
	for i, t := range s.trials {
		if t.err == nil {
			line("ok    ", s.name(i)+s.uncalled(i))
			continue
		}
		line("FAIL  ", fmt.Sprintf("%s (%s:%d)", s.name(i), t.Document.File, t.Document.Line("")))
		evidence, err := s.evidence(i)
		if err != nil {
			return err
		}
		line("      ", t.err.Error())
		for text := range strings.Lines(evidence) {
			_, _ = out.WriteString("      " + text) // Flush has the error.
		}
	}
	for _, text := range s.closing() {
		line("\n", text)
	}
	return out.Flush()
}

// WriteJUnit writes a test case for each case.
func (s *Suite) WriteJUnit(w io.Writer) error {
	suite := junitSuite{Name: suiteName, Output: strings.Join(s.closing(), "\n")}
	for i, t := range s.trials {
		c := newJUnitCase(s.name(i), placeOf(&t.Document, ""))
		if t.err != nil {
			evidence, err := s.evidence(i)
			if err != nil {
				return err
			}
			c.Failure = &junitNote{t.err.Error(), evidence}
		}
		suite.Cases = append(suite.Cases, c)
	}
	return suite.write(w)
}

// WriteUnfinishedSuite writes the JUnit of cases that could not be run: one test case, with the error.
func WriteUnfinishedSuite(w io.Writer, failure error) error {
	suite := junitSuite{Name: suiteName, Cases: []junitCase{
		{Class: suiteName, Name: "The cases are run", Error: &junitNote{Message: failure.Error()}},
	}}
	return suite.write(w)
}

func (s *Suite) name(i int) string {
	return cmp.Or(s.trials[i].Want.GetName(), s.trials[i].Document.Source)
}

// uncalled returns a remark for a case that a backend could have judged and none did, or else "".
func (s *Suite) uncalled(i int) string {
	if len(s.report.Items[i].GetCalls()) > 0 || len(s.trials[i].leftOut) == 0 {
		return ""
	}
	return " (no backend was called; " + strings.Join(s.trials[i].leftOut, "; ") + ")"
}

// evidence returns the decision on a case, and how its object differs from the expected one, or
// else from what was sent.
func (s *Suite) evidence(i int) (string, error) {
	t := s.trials[i]
	item := &s.report.Items[i]
	if item.Item == nil { // The case was not run.
		return "", nil
	}
	var text strings.Builder
	item.writeDecision(lines(&text), (*Item).callsAndRules)
	for _, skipped := range t.leftOut {
		lines(&text)("  ", skipped)
	}
	if item.withheld {
		return text.String(), nil
	}
	var err error
	switch {
	case errors.Is(t.err, cases.ErrResult):
		err = writeDiff(&text, "expected", t.Review.View(t.Result, 0).Bytes(), "as mutated",
			t.Review.View(t.result, 0).Bytes())
	case item.Object != "":
		err = writeDiff(&text, "as sent", item.original, "as mutated", []byte(item.Object))
	}
	return text.String(), err
}

// callsAndRules adds what a case can name to the calls.
func (item *Item) callsAndRules(line lineFunc) {
	item.calls(line)
	for _, call := range item.Calls {
		for _, f := range call.GetFindings() {
			line("  ", "finding: "+call.GetBackend()+"/"+f.GetRule())
		}
	}
}

// closing returns the paragraphs that follow the cases.
func (s *Suite) closing() (texts []string) {
	for _, note := range s.report.Notes {
		texts = append(texts, "Note: "+note)
	}
	if len(s.untested) > 0 {
		texts = append(texts, "No case made these deny: "+strings.Join(s.untested, ", ")+".")
	}
	return append(texts, fmt.Sprintf("Passed %d of %s.", len(s.trials)-s.Failed(), count(len(s.trials), "case")))
}
