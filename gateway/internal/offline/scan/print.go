package scan

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

// maxCell bounds a cell of a table, in characters.
const maxCell = 2048

// WriteJSON writes the report for a program.
func (r *Report) WriteJSON(w io.Writer) error {
	return writeJSON(w, r)
}

func writeJSON(w io.Writer, value any) error {
	return json.MarshalEncode(jsontext.NewEncoder(w, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true)), value)
}

// WriteTable writes the report for a person.
func (r *Report) WriteTable(w io.Writer) error {
	out := bufio.NewWriter(w)
	if slices.ContainsFunc(r.Results, func(result *Result) bool { return result.Status != NotJudged }) {
		writeRows(out, r.resultRows)
		fmt.Fprintln(out)
	}
	return cmp.Or(out.Flush(), r.WriteSummary(w))
}

// WriteSummary writes all of the table but the results.
func (r *Report) WriteSummary(w io.Writer) error {
	out := bufio.NewWriter(w)
	writeRows(out, r.backendRows)
	writeRemarks(out, r.Gaps, r.userRules(), r.Notes)
	return out.Flush()
}

// userRules returns a line for each rule whose result depends on who writes.
func (r *Report) userRules() (lines []string) {
	counts := map[[2]string]int{}
	for _, result := range r.Results {
		if result.Status == NotJudged {
			counts[[2]string{result.Backend, result.Rule}]++
		}
	}
	for rule, count := range counts {
		lines = append(lines, fmt.Sprintf("%s: the rule %s, for %s: it depends on who writes. Name a user with --as.",
			rule[0], rule[1], counted(count, "object")))
	}
	slices.Sort(lines)
	return lines
}

// writeRemarks writes what follows the tables.
func writeRemarks(out *bufio.Writer, gaps []*Gap, userRules, notes []string) {
	if len(gaps)+len(userRules) > 0 {
		fmt.Fprintln(out, "\nNot judged:")
	}
	for _, gap := range gaps {
		fmt.Fprintf(out, "  %s: %s\n", gap.Backend, gap)
	}
	for _, line := range userRules {
		fmt.Fprintf(out, "  %s\n", verdict.Line(line, maxCell))
	}
	if len(notes) > 0 {
		fmt.Fprintln(out)
	}
	for _, note := range notes {
		fmt.Fprintln(out, "Note:", verdict.Line(note, maxCell))
	}
}

// resultRows leaves out what is not judged, which would be a row for every object.
func (r *Report) resultRows(yield func([]string) bool) {
	if !yield([]string{"BACKEND", "RULE", "NAMESPACE", "OBJECT", "RESULT", "MESSAGE"}) {
		return
	}
	for _, result := range r.Results {
		if result.Status != NotJudged && !yield([]string{
			result.Backend, result.Rule, cmp.Or(result.Object.Namespace, "-"), result.title(), result.statusText(),
			result.Message(),
		}) {
			return
		}
	}
}

func (r *Result) title() string {
	title := r.Object.Kind + "/" + r.Object.Name
	if r.Pods > 0 {
		title += " (" + counted(r.Pods, "Pod") + ")"
	}
	return title
}

func (r *Result) statusText() string {
	if r.Exception != "" {
		return r.Status.String() + " by " + r.Exception
	}
	return r.Status.String()
}

// column is one count of the table of backends.
type column struct {
	title string
	count func(Tally) int
}

func (r *Report) columns() []column {
	columns := []column{
		{"ALLOWED", func(t Tally) int { return t.Allowed }}, {"WAIVED", func(t Tally) int { return t.Waived }},
		{"DENIED", func(t Tally) int { return t.Denied }}, {"FAILED", func(t Tally) int { return t.Failed }},
	}
	if r.ofMutators {
		columns[0].title = "UNCHANGED"
		columns = slices.Insert(columns, 2, column{"CHANGED", func(t Tally) int { return t.Changed }})
	}
	if slices.ContainsFunc(r.Backends, func(b Backend) bool { return b.NotJudged > 0 }) {
		columns = append(columns, column{"NOT JUDGED", func(t Tally) int { return t.NotJudged }})
	}
	return columns
}

func (r *Report) backendRows(yield func([]string) bool) {
	columns := r.columns()
	row := []string{"BACKEND", "MODE"}
	for _, c := range columns {
		row = append(row, c.title)
	}
	if !yield(row) {
		return
	}
	for _, b := range r.Backends {
		row = []string{b.Name, string(b.Mode)}
		for _, c := range columns {
			row = append(row, strconv.Itoa(c.count(b.Tally)))
		}
		if !yield(row) {
			return
		}
	}
}

// writeRows goes through the rows twice, where a tabwriter would hold them all.
func writeRows(out *bufio.Writer, rows iter.Seq[[]string]) {
	// One long name must not push every row off the screen.
	const maxWidth = 60
	widths := map[int]int{}
	for row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], min(utf8.RuneCountInString(cell), maxWidth))
		}
	}
	for row := range rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			fmt.Fprintf(out, "%-*s  ", widths[i], verdict.Line(cell, maxCell))
		}
		fmt.Fprintln(out, verdict.Line(row[last], maxCell))
	}
}

// Message returns the findings as one line of bounded length.
func (r *Result) Message() string {
	texts := make([]string, len(r.Findings))
	for i, f := range r.Findings {
		texts[i] = strings.TrimPrefix(f.Field+": "+f.Message, ": ")
	}
	return verdict.Line(strings.Join(texts, "; "), maxCell)
}

func (g *Gap) String() string {
	what := g.Resource
	example := path.Join(g.Namespace, g.Example)
	if g.Objects == 1 {
		what += " " + example
	} else if g.Objects > 1 {
		what += fmt.Sprintf(" %s and %d more", example, g.Objects-1)
	}
	parts := slices.DeleteFunc([]string{g.Side, what, g.Message}, func(part string) bool { return part == "" })
	return verdict.Line(strings.Join(parts, ": "), maxCell)
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
