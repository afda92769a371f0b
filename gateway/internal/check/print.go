package check

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/gateway/internal/verdict"
)

// maxLine bounds a printed line that holds text from the input.
const maxLine = 16 << 10

// WriteJSON writes the report for a program.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// WriteText writes the report for a person.
func (r *Report) WriteText(w io.Writer) error {
	out := bufio.NewWriter(w)
	line := func(indent, text string) { _, _ = fmt.Fprintln(out, indent+verdict.Line(text, maxLine)) }
	for _, item := range r.Items {
		line("", item.headline())
		if len(item.Calls) == 0 {
			line("  ", "no backend matches")
		}
		for _, call := range item.Calls {
			line("  ", call.String())
		}
		for _, cause := range item.causes() {
			line("  ", cause)
		}
		for _, warning := range item.Warnings {
			line("  ", "warning: "+warning)
		}
		if err := item.writeDiff(out); err != nil {
			return err
		}
	}
	for _, note := range r.Notes {
		line("\n", "Note: "+note)
	}
	return out.Flush()
}

func (item *Item) headline() string {
	word := "ALLOWED"
	switch {
	case item.failed:
		word = "FAILED"
	case !item.Allowed:
		word = fmt.Sprintf("DENIED (%s)", strings.TrimSpace(fmt.Sprint(item.Status.Code, " ", item.Status.Reason)))
	}
	name := path.Join(item.Namespace, cmp.Or(item.Name, "(no name)"))
	return fmt.Sprintf("%s %s %s %s (%s)", word, item.Operation, item.Kind, name, item.Source)
}

// causes returns the faults that the denials name, but for those that only repeat a message.
func (item *Item) causes() []string {
	if item.Status == nil || item.Status.Details == nil {
		return nil
	}
	var lines []string
	for _, cause := range item.Status.Details.Causes {
		if cause.Type != verdict.MessageCause {
			lines = append(lines, "cause: "+strings.TrimPrefix(cause.Field+": "+cause.Message, ": "))
		}
	}
	return lines
}

func (c Call) String() string {
	text := fmt.Sprintf("%s: %s", c.Backend, c.Outcome)
	if !c.Enforced && c.Outcome != verdict.Allowed {
		text += " (not enforced)"
	}
	if detail := cmp.Or(c.Message, strings.Join(c.Paths, ", ")); detail != "" {
		text += ": " + detail
	}
	return text
}

// writeDiff writes the mutation as a unified diff of YAML, which escapes control characters.
func (item *Item) writeDiff(w io.Writer) error {
	if item.Object == nil {
		return nil
	}
	var sides [2][]string
	for i, object := range [][]byte{item.original, item.Object} {
		text, err := yaml.JSONToYAML(object)
		if err != nil {
			return err
		}
		sides[i] = difflib.SplitLines(strings.TrimSuffix(string(text), "\n"))
	}
	return difflib.WriteUnifiedDiff(w, difflib.UnifiedDiff{A: sides[0], B: sides[1], FromFile: "as sent", ToFile: "as mutated", Context: 3})
}
