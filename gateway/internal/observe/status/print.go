package status

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/admitgate/admitgate/gateway/internal/offline/check"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// maxCell and maxLine bound, in characters, what is shown of a replica's or a backend's text.
const (
	maxCell = 512
	maxLine = 4096
)

// terminalControl matches the characters that JSON need not escape, and that a terminal would obey.
var terminalControl = regexp.MustCompile(`[\x7f-\x9f\x{061c}\x{200e}\x{200f}\x{2028}-\x{202e}\x{2066}-\x{2069}]`)

// WriteJSON prints a report as JSON.
func WriteJSON(w io.Writer, report *gatewayv1.StatusReport) error {
	var text bytes.Buffer
	if err := check.EncodeJSON(&text, report, jsontext.WithIndent("  ")); err != nil {
		return err
	}
	_, err := io.WriteString(w, terminalControl.ReplaceAllStringFunc(text.String(), func(control string) string {
		return fmt.Sprintf(`\u%04x`, []rune(control)[0])
	}))
	return err
}

// WriteText prints a report for a terminal.
func WriteText(w io.Writer, report *gatewayv1.StatusReport) error {
	t := table{tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)}
	t.backends(report.GetBackends())
	t.recentCalls(report)
	t.replicas(report)
	if len(report.GetDisagreements()) > 0 {
		t.paragraph("The replicas disagree:", report.GetDisagreements()...)
	}
	if report.GetPending() != "" {
		t.paragraph("The latest Backends are not in force: " + report.GetPending())
	}
	return t.out.Flush()
}

// table writes lines that are safe in a terminal. Flush reports their errors.
type table struct{ out *tabwriter.Writer }

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(verdict.Line(cell, maxCell), "-")
	}
	_, _ = fmt.Fprintln(t.out, strings.Join(cells, "\t"))
}

// paragraph writes an empty line, a heading and indented lines. The rows after it have columns of their own.
func (t table) paragraph(heading string, lines ...string) {
	_, _ = fmt.Fprintf(t.out, "\n%s\n", verdict.Line(heading, maxLine))
	for _, line := range lines {
		_, _ = fmt.Fprintf(t.out, "  %s\n", verdict.Line(line, maxLine))
	}
}

func (t table) recentCalls(report *gatewayv1.StatusReport) {
	called := slices.DeleteFunc(slices.Clone(report.GetBackends()), func(b *gatewayv1.Backend) bool {
		return b.GetRecent() == nil
	})
	if len(called) == 0 {
		return
	}
	slices.SortStableFunc(called, func(a, b *gatewayv1.Backend) int {
		return cmp.Or(cmp.Compare(failedShare(b.GetRecent()), failedShare(a.GetRecent())),
			cmp.Compare(b.GetRecent().GetP99Milliseconds(), a.GetRecent().GetP99Milliseconds()))
	})
	t.paragraph(fmt.Sprintf("In the last %s, the failing and the slowest first:", period(report.GetRecentSeconds())))
	t.row("BACKEND", "REQUESTS", "DENIED", "FAILED", "FAILED OPEN", "P50", "P99")
	for _, b := range called {
		r := b.GetRecent()
		t.row(b.GetName(), fmt.Sprint(r.GetRequests()), fmt.Sprint(r.GetDenied()), fmt.Sprint(r.GetFailed()),
			fmt.Sprint(r.GetFailedOpen()), latency(r.GetP50Milliseconds()), latency(r.GetP99Milliseconds()))
	}
}

func failedShare(t *gatewayv1.Traffic) float64 {
	return float64(t.GetFailed()) / float64(max(t.GetRequests(), 1))
}

func (t table) replicas(report *gatewayv1.StatusReport) {
	row := func(name string, seconds uint32, reviews *gatewayv1.Traffic, version string) {
		t.row(name, period(seconds), fmt.Sprint(reviews.GetRequests()), fmt.Sprint(reviews.GetDenied()),
			latency(reviews.GetP50Milliseconds()), latency(reviews.GetP99Milliseconds()), version)
	}
	_, _ = fmt.Fprintln(t.out)
	t.row("REPLICA", "PERIOD", "REVIEWS", "REFUSED", "P50", "P99", "VERSION")
	for _, replica := range report.GetReplicas() {
		switch state := replica.GetState(); {
		case state == nil:
			t.row(replica.GetName(), "", "", "", "", "", "unknown: it gave no answer")
		case state.GetReviews() == nil:
			t.row(replica.GetName(), "", "", "", "", "", "an older release: its requests are not counted")
		default:
			row(replica.GetName(), state.GetRecentSeconds(), state.GetReviews(), state.GetVersion())
		}
	}
	if len(report.GetReplicas()) > 1 && report.GetReviews() != nil {
		row("(total)", report.GetRecentSeconds(), report.GetReviews(), "")
	}
}

func period(seconds uint32) string {
	return (time.Duration(seconds) * time.Second).String()
}

// latency returns "" for 0, which stands for no measurement.
func latency(milliseconds float64) string {
	switch {
	case milliseconds == 0:
		return ""
	case milliseconds < 10:
		return fmt.Sprintf("%.1fms", milliseconds)
	case milliseconds < 1000:
		return fmt.Sprintf("%.0fms", milliseconds)
	}
	return fmt.Sprintf("%.1fs", milliseconds/1000)
}
