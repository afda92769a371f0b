package check

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
	Output   string      `xml:"system-out"`
}

type junitCase struct {
	Class   string     `xml:"classname,attr"`
	Name    string     `xml:"name,attr"`
	File    string     `xml:"file,attr,omitempty"`
	Line    int        `xml:"line,attr,omitempty"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
	Output  string     `xml:"system-out,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func newJUnitCase(name string, p place) junitCase {
	return junitCase{Class: p.file, Name: name, File: p.file, Line: p.line}
}

// WriteJUnit writes a test case for each object. One that no Backend judged is skipped.
func (r *Report) WriteJUnit(w io.Writer) error {
	suite := junitSuite{
		Name: "admitgate check", Output: strings.Join(append(r.Notes[:len(r.Notes):len(r.Notes)], r.summary()), "\n"),
	}
	for i := range r.Items {
		item := &r.Items[i]
		var text strings.Builder
		item.writeDecision(lines(&text), (*Item).calls)
		c := newJUnitCase(item.GetOperation()+" "+item.title(), r.placeOf(item, ""))
		switch {
		case item.failed:
			c.Error = &junitNote{item.refusal.Message, text.String()}
		case !item.GetAllowed():
			c.Failure = &junitNote{item.refusal.Message, text.String()}
		case len(item.judges()) == 0:
			c.Skipped = &junitNote{"no Backend judged it", text.String()}
		default:
			c.Output = text.String()
		}
		suite.Cases = append(suite.Cases, c)
	}
	if r.validation != nil {
		for _, b := range r.validation.backends {
			c := newJUnitCase("Backend "+b.name, b.place)
			if b.fault != "" {
				c.Error = &junitNote{Message: b.fault}
			}
			suite.Cases = append(suite.Cases, c)
		}
	}
	if r.failure != nil {
		suite.Cases = append(suite.Cases,
			junitCase{Class: suite.Name, Name: "The check is complete", Error: &junitNote{Message: r.failure.Error()}})
	}
	return suite.write(w)
}

// repeatMessage puts the message into the text of a note, which may be nil. GitLab shows only the text.
func (n *junitNote) repeatMessage() {
	if n == nil {
		return
	}
	n.Message = verdict.Line(n.Message, maxLine)
	if !strings.Contains(n.Text, n.Message) {
		n.Text = n.Message + "\n" + n.Text
	}
}

func (s *junitSuite) write(w io.Writer) error {
	s.Tests = len(s.Cases)
	seen := map[[2]string]int{}
	for i, c := range s.Cases {
		// GitLab drops a case that has the class and the name of an earlier one.
		key := [2]string{c.Class, c.Name}
		if seen[key]++; seen[key] > 1 {
			s.Cases[i].Name += fmt.Sprintf(" (%d)", seen[key])
		}
		cmp.Or(c.Failure, c.Error, c.Skipped).repeatMessage()
		switch {
		case c.Failure != nil:
			s.Failures++
		case c.Error != nil:
			s.Errors++
		case c.Skipped != nil:
			s.Skipped++
		}
	}
	data, err := xml.MarshalIndent(s, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, data)
	}
	return err
}
