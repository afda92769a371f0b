package check

import (
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/manifest"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// place is a line of a file.
type place struct {
	file string
	line int
}

func placeOf(document *manifest.Document, field string) place {
	return place{document.File, document.Line(field)}
}

// placeOf returns the place of an item's field. Standard input's lines are not those of the file that it was made from.
func (r *Report) placeOf(item *Item, field string) place {
	if item.document.File == manifest.Stdin && r.stdinName != "" {
		return place{r.stdinName, 1}
	}
	return placeOf(&item.document, field)
}

// object is one of JSON.
type object = map[string]any

// sarifRun collects the results of a log in SARIF 2.1.0.
type sarifRun struct {
	report         *Report
	rules, results []object
	listed         map[string]bool
}

// WriteSARIF writes a result for each finding of a denial, and for each failure. What refuses the request is an error.
func (r *Report) WriteSARIF(w io.Writer) error {
	run := &sarifRun{report: r, rules: []object{}, results: []object{}, listed: map[string]bool{}}
	for i := range r.Items {
		calls := r.Items[i].Calls
		for n, call := range calls {
			// A mutator that is reinvoked can say the same again.
			saysSame := func(earlier *gatewayv1.Call) bool {
				return earlier.GetBackend() == call.GetBackend() && earlier.GetPhase() == call.GetPhase() &&
					earlier.GetOutcome() == call.GetOutcome() && earlier.GetMessage() == call.GetMessage()
			}
			if !slices.ContainsFunc(calls[:n], saysSame) {
				run.addCall(&r.Items[i], call)
			}
		}
	}
	if r.validation != nil {
		for _, b := range r.validation.backends {
			if b.fault != "" {
				run.add(b.name, "", "error", b.fault, b.place)
			}
		}
	}
	notes := []object{}
	for _, note := range append(r.Notes[:len(r.Notes):len(r.Notes)], r.summary()) {
		notes = append(notes, object{"level": "note", "message": sarifMessage(note)})
	}
	if r.failure != nil {
		notes = append(notes, object{"level": "error", "message": sarifMessage(r.failure.Error())})
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(object{"version": "2.1.0", "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
		"runs": []object{{
			"tool":        object{"driver": object{"name": "admitgate", "rules": run.rules}},
			"invocations": []object{{"executionSuccessful": r.Err() == nil, "toolExecutionNotifications": notes}},
			"results":     run.results,
		}}})
}

func (s *sarifRun) addCall(item *Item, call *gatewayv1.Call) {
	level := "warning"
	if call.GetEnforced() {
		level = "error"
	}
	help := item.helpOf(call.GetBackend())
	switch verdict.Result(call.GetOutcome()) {
	case verdict.Failed:
		s.add(call.GetBackend(), help, level, fmt.Sprintf("%s was not judged: %s", item.title(), call.GetMessage()),
			s.report.placeOf(item, ""))
	case verdict.Denied:
		waived := map[string]bool{}
		for _, w := range call.GetWaived() {
			waived[w.GetRule()] = true
		}
		before := len(s.results)
		for _, f := range call.GetFindings() {
			if !waived[f.GetRule()] {
				s.add(call.GetBackend()+"/"+f.GetRule(), help, level, item.title()+": "+f.GetMessage(),
					s.report.placeOf(item, f.GetField()))
			}
		}
		if len(s.results) == before { // a rule is waived in one place, and denies in another
			s.add(call.GetBackend(), help, level, item.title()+": "+call.GetMessage(),
				s.report.placeOf(item, ""))
		}
	}
}

func (s *sarifRun) add(rule, help, level, text string, p place) {
	if !s.listed[rule] {
		s.rules = append(s.rules, sarifRule(rule, help))
	}
	s.listed[rule] = true
	result := object{"ruleId": rule, "level": level, "message": sarifMessage(text)}
	if p.file != "" {
		uri := url.URL{Path: filepath.ToSlash(filepath.Clean(p.file))}
		if filepath.IsAbs(p.file) {
			uri.Scheme = "file"
		}
		result["locations"] = []object{{
			"physicalLocation": object{
				"artifactLocation": object{"uri": uri.String()}, "region": object{"startLine": p.line},
			},
		}}
	}
	s.results = append(s.results, result)
}

func sarifRule(id, help string) object {
	rule := object{"id": id}
	if help != "" {
		rule["help"] = sarifMessage(help)
	}
	link, err := url.Parse(help)
	if err == nil && (link.Scheme == "https" || link.Scheme == "http") && !strings.Contains(help, " ") {
		rule["helpUri"] = link.String()
	}
	return rule
}

// sarifEscapes keep a text from being read as a link or a placeholder.
var sarifEscapes = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}")

func sarifMessage(text string) object {
	return object{"text": sarifEscapes.Replace(verdict.Line(text, maxLine))}
}
