package scan

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strconv"
)

// WriteJSON writes the diff for a program.
func (d *Diff) WriteJSON(w io.Writer) error {
	return writeJSON(w, d)
}

// WriteTable writes the diff for a person.
func (d *Diff) WriteTable(w io.Writer) error {
	out := bufio.NewWriter(w)
	if len(d.Changes) > 0 {
		writeRows(out, d.changeRows)
		fmt.Fprintln(out)
	}
	writeRows(out, d.backendRows)
	writeRemarks(out, d.Gaps, d.userRules, d.Notes)
	return out.Flush()
}

func (d *Diff) changeRows(yield func([]string) bool) {
	if !yield([]string{"BACKEND", "RULE", "NAMESPACE", "OBJECT", "BEFORE", "AFTER", "MESSAGE"}) {
		return
	}
	for _, c := range d.Changes {
		namespace := cmp.Or(c.Object.Namespace, "-")
		if !yield([]string{c.Backend, c.Rule, namespace, c.title(), c.Before, c.After, c.Message()}) {
			return
		}
	}
}

func (d *Diff) backendRows(yield func([]string) bool) {
	titles := []string{"BACKEND", "MODE", "NEWLY DENIED", "NEWLY ALLOWED", "STILL DENIED", "STILL ALLOWED", "UNKNOWN"}
	if !yield(titles) {
		return
	}
	for _, b := range d.Backends {
		mode := cmp.Or(b.ModeAfter, b.ModeBefore)
		if b.ModeBefore != "" && b.ModeBefore != mode {
			mode = b.ModeBefore + " -> " + mode
		}
		row := []string{b.Name, string(mode)}
		for _, count := range []int{b.NewlyDenied, b.NewlyAllowed, b.StillDenied, b.StillAllowed, b.Unknown} {
			row = append(row, strconv.Itoa(count))
		}
		if !yield(row) {
			return
		}
	}
}
