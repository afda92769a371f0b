package check

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/pmezard/go-difflib/difflib"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/reads"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// maxLine bounds a printed line that holds text from the input.
const maxLine = 16 << 10

// WriteJSON writes the report for a program, as the API does over HTTP.
func (r *Report) WriteJSON(w io.Writer) error {
	response := r.Response()
	items := response.Items
	response.Items = nil
	return encode(newEncoder(w, jsontext.WithIndent("  ")), response, items)
}

// WriteText writes the report for a person.
func (r *Report) WriteText(w io.Writer) error {
	return r.write(w, (*Item).calls)
}

// WriteExplanation writes the report for a person, step by step.
func (r *Report) WriteExplanation(w io.Writer) error {
	return r.write(w, r.steps)
}

// lineFunc writes one line.
type lineFunc func(indent, text string)

func lines(w io.Writer) lineFunc {
	return func(indent, text string) { _, _ = fmt.Fprintln(w, indent+verdict.Line(text, maxLine)) }
}

func (r *Report) write(w io.Writer, body func(*Item, lineFunc)) error {
	out := bufio.NewWriter(w)
	line := lines(out)
	for _, item := range r.Items {
		item.writeDecision(line, body)
		if item.Object == "" {
			continue
		}
		if err := writeDiff(out, "as sent", item.original, "as mutated", []byte(item.Object)); err != nil {
			return err
		}
	}
	for _, note := range r.Notes {
		line("\n", "Note: "+note)
	}
	line("\n", r.summary())
	return out.Flush()
}

func (item *Item) writeDecision(line lineFunc, body func(*Item, lineFunc)) {
	line("", item.headline())
	body(item, line)
	for _, cause := range item.causes() {
		line("  ", cause)
	}
	for _, warning := range item.Warnings {
		line("  ", "warning: "+warning)
	}
}

func (item *Item) calls(line lineFunc) {
	if len(item.Calls) == 0 {
		line("  ", "no backend matches")
	}
	for i, call := range item.Calls {
		line("  ", summary(call, ""))
		if o := &item.outcomes[i]; o.Help != "" && o.Refuses() {
			line("    ", "help: "+o.Help)
		}
		waivers(call, "    ", line)
	}
}

func (r *Report) steps(item *Item, line lineFunc) {
	for _, phase := range []string{"mutate", "validate"} {
		line("  ", phase+":")
		for _, call := range item.Calls {
			if call.GetPhase() != phase {
				continue
			}
			line("    ", summary(call, fmt.Sprintf(" [%s, %.1f ms]", call.GetMode(), call.GetMilliseconds())))
			line("      ", "sees "+reads.Text(call.GetReads()))
			if call.GetViewMissed() {
				line("      ", "was called twice, as it did not confirm its view")
			}
			if len(call.GetRanWith()) > 0 {
				line("      ", "ran together with "+strings.Join(call.GetRanWith(), ", "))
			}
			waivers(call, "      ", line)
			for _, o := range call.GetPatch() {
				line("      ", fmt.Sprint(o.GetOp(), " ", o.GetPath(), " ", o.GetValue()))
			}
			for _, f := range call.GetFindings() {
				line("      ", fmt.Sprintf("finding %s (%s): %s", f.GetRule(), f.GetSeverity(),
					strings.TrimPrefix(f.GetField()+": "+f.GetMessage(), ": ")))
			}
			line("      ", r.reuse[call.GetBackend()])
		}
		for _, skip := range item.Skipped {
			if skip.GetPhase() == phase {
				line("    ", skip.GetBackend()+": skipped: "+skip.GetReason())
			}
		}
	}
}

// waivers writes each distinct waiver of a call, also of a denial that stands for other findings.
func waivers(call *gatewayv1.Call, indent string, line lineFunc) {
	written := map[string]bool{}
	for _, w := range call.GetWaived() {
		text := cmp.Or(w.GetRule(), "the denial") + " is waived by the exception " + w.GetException()
		if w.GetException() == "" {
			text = cmp.Or(w.GetRule(), "the denial") + " is waived as an existing violation"
		}
		if !written[text] {
			line(indent, text)
		}
		written[text] = true
	}
}

func (item *Item) headline() string {
	word := "ALLOWED"
	switch {
	case item.failed:
		word = "FAILED"
	case !item.Allowed:
		word = fmt.Sprintf("DENIED (%s)", strings.TrimSpace(fmt.Sprint(item.refusal.Code, " ", item.refusal.Reason)))
	}
	return fmt.Sprintf("%s %s %s (%s)", word, item.Operation, item.title(), item.Source)
}

func (item *Item) title() string {
	return item.Kind + " " + path.Join(item.Namespace, cmp.Or(item.Name, "(no name)"))
}

// causes returns the faults that the denials name, but for those that only repeat a message.
func (item *Item) causes() []string {
	if item.refusal == nil || item.refusal.Details == nil {
		return nil
	}
	var lines []string
	for _, cause := range item.refusal.Details.Causes {
		if cause.Type != verdict.MessageCause {
			lines = append(lines, "cause: "+strings.TrimPrefix(cause.Field+": "+cause.Message, ": "))
		}
	}
	return lines
}

func summary(c *gatewayv1.Call, remark string) string {
	if c.PodTemplate {
		remark = " (Pod template)" + remark
	}
	text := c.Backend + remark + ": " + c.Outcome
	if !c.Enforced && c.Outcome != string(verdict.Allowed) {
		text += " (not enforced)"
	}
	if detail := cmp.Or(c.Message, strings.Join(c.Paths, ", ")); detail != "" {
		text += ": " + detail
	}
	return text
}

// writeDiff writes a unified diff of two objects as YAML, which escapes control characters.
func writeDiff(w io.Writer, fromName string, from []byte, toName string, to []byte) error {
	var sides [2][]string
	for i, object := range [][]byte{from, to} {
		text, err := yaml.JSONToYAML(object)
		if err != nil {
			return err
		}
		sides[i] = difflib.SplitLines(strings.TrimSuffix(string(text), "\n"))
	}
	return difflib.WriteUnifiedDiff(w, difflib.UnifiedDiff{
		A: sides[0], B: sides[1], FromFile: fromName, ToFile: toName, Context: 3,
	})
}
