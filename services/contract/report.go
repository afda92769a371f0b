package contract

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Report is how a backend fared with each obligation.
type Report struct {
	address   string
	strict    bool
	abandoned bool
	results   []*result
}

type grade string

const (
	passed       grade = "passed"
	failed       grade = "FAILED"
	warned       grade = "warning"
	notExercised grade = "not exercised"
)

// untested is in every report, so that a pass is not taken for more than it is.
const untested = "Not tested: that a dry run has no side effect. That cannot be seen from outside, " +
	"so test it in your own code."

// maxShown bounds the failures shown for one obligation.
const maxShown = 5

func (r *Report) grade(result *result) grade {
	switch {
	case result.tried == 0:
		return notExercised
	case result.broken == 0:
		return passed
	case result.GetLevel() == backendv1.Level_LEVEL_SHOULD && !r.strict:
		return warned
	}
	return failed
}

func (r *Report) count(g grade) (n int) {
	for _, result := range r.results {
		if r.grade(result) == g {
			n++
		}
	}
	return n
}

// Passed reports whether the backend broke no MUST, and under Options.Strict no SHOULD.
func (r *Report) Passed() bool { return r.count(failed) == 0 && !r.abandoned }

// WriteText writes a line for each obligation, the evidence for each broken one, and a summary.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, result := range r.results {
		line := fmt.Sprintf("%-14s %-23s %-7s", r.grade(result), result.GetId(), result.Keyword())
		if result.tried > 0 {
			line += fmt.Sprintf("%d/%d", result.tried-result.broken, result.tried)
		}
		fmt.Fprintln(&text, strings.TrimSpace(line))
	}
	for _, result := range r.results {
		if result.broken > 0 {
			fmt.Fprintf(&text, "\n%s %s: %s\n%s", r.grade(result), result.GetId(), result.GetText(), result.evidence())
		}
	}
	if r.abandoned {
		fmt.Fprintf(&text, "\nThe run stopped calling after %d calls that hung or found no server.\n", maxLost)
	}
	fmt.Fprintf(&text, "\n%s\n", untested)
	fmt.Fprintf(&text, "\n%s: %d passed, %d failed, %d with warnings, %d not exercised\n",
		r.address, r.count(passed), r.count(failed), r.count(warned), r.count(notExercised))
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *result) evidence() string {
	var text strings.Builder
	for _, f := range r.failures[:min(len(r.failures), maxShown)] {
		fmt.Fprintf(&text, "  problem: %s\n     sent: %s\n      got: %s\n", f.problem, f.sent, f.got)
	}
	if more := len(r.failures) - maxShown; more > 0 {
		fmt.Fprintf(&text, "  and %d more\n", more)
	}
	fmt.Fprintf(&text, "      fix: %s\n", r.GetFix())
	return text.String()
}

// WriteJUnit writes a test case for each obligation. One that was not exercised
// is skipped, and one with a warning passes and has the evidence as its output.
func (r *Report) WriteJUnit(w io.Writer) error {
	type note struct {
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
	type testCase struct {
		Class   string `xml:"classname,attr"`
		Name    string `xml:"name,attr"`
		Failure *note  `xml:"failure"`
		Skipped *note  `xml:"skipped"`
		Output  string `xml:"system-out,omitempty"`
	}
	suite := struct {
		XMLName  xml.Name   `xml:"testsuite"`
		Name     string     `xml:"name,attr"`
		Tests    int        `xml:"tests,attr"`
		Failures int        `xml:"failures,attr"`
		Skipped  int        `xml:"skipped,attr"`
		Cases    []testCase `xml:"testcase"`
		Output   string     `xml:"system-out"`
	}{
		Output: untested, Name: "admitgate contract " + r.address, Tests: len(r.results), Failures: r.count(failed),
		Skipped: r.count(notExercised),
	}
	for _, result := range r.results {
		c := testCase{Class: "contract", Name: result.GetId()}
		switch r.grade(result) {
		case failed:
			c.Failure = &note{result.GetText(), result.evidence()}
		case warned:
			c.Output = result.evidence()
		case notExercised:
			c.Skipped = &note{Message: string(notExercised)}
		}
		suite.Cases = append(suite.Cases, c)
	}
	return writeXML(w, suite)
}

// WriteUnfinishedJUnit writes the JUnit of a server that could not be tested: one test case, with the error.
func WriteUnfinishedJUnit(w io.Writer, address string, failure error) error {
	type testCase struct {
		Class string `xml:"classname,attr"`
		Name  string `xml:"name,attr"`
		Error string `xml:"error"`
	}
	return writeXML(w, struct {
		XMLName xml.Name `xml:"testsuite"`
		Name    string   `xml:"name,attr"`
		Tests   int      `xml:"tests,attr"`
		Errors  int      `xml:"errors,attr"`
		Case    testCase `xml:"testcase"`
	}{
		Name: "admitgate contract " + address, Tests: 1, Errors: 1,
		Case: testCase{Class: "contract", Name: "The server is tested", Error: failure.Error()},
	})
}

func writeXML(w io.Writer, suite any) error {
	data, err := xml.MarshalIndent(suite, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, data)
	}
	return err
}
