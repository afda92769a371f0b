package scan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/proto/admitgate/backend/requester"
)

const (
	// maxMessage bounds the text of a gap, and maxValue a value that a mutator writes, in characters.
	maxMessage = 1024
	maxValue   = 200
	// patchRule is the rule of a mutator's changes.
	patchRule = "patch"
)

// Report is the result of a scan.
type Report struct {
	// Objects is the number that were read.
	Objects  int       `json:"objects"`
	Backends []Backend `json:"backends"`
	// Results are in the order of backend, rule, namespace and object.
	Results []*Result `json:"results"`
	// Gaps are what could not be listed or judged.
	Gaps  []*Gap   `json:"gaps"`
	Notes []string `json:"notes"`

	ofMutators bool
}

// Backend is what one Backend or binding made of the objects.
type Backend struct {
	Name string    `json:"name"`
	Mode apis.Mode `json:"mode"`
	Help string    `json:"help,omitempty"`
	Tally
	Category string `json:"-"`
	// AllowedObjects are those that Tally.Allowed counts, if Options.ListAllowed is set.
	AllowedObjects []*Reference `json:"-"`
	// Namespaces has the tally of each, and under "" that of cluster-scoped objects.
	Namespaces map[string]*Tally `json:"-"`
}

// Tally counts objects. A workload and all that it made count as one, by the worst of them.
type Tally struct {
	Allowed int `json:"allowed"`
	Waived  int `json:"waived"`
	Denied  int `json:"denied"`
	Failed  int `json:"failed"`
	// NotJudged is for the objects whose result depends on who writes them.
	NotJudged int `json:"notJudged,omitzero"`
	Changed   int `json:"changed,omitzero"`
}

// Status is what a backend made of an object. A greater one is worse.
type Status int8

// The statuses.
const (
	unjudged Status = iota
	Allowed
	// Noted is a finding that came with an allow.
	Noted
	Waived
	// NotJudged is a rule whose result depends on who writes the object.
	NotJudged
	// Changed is a mutator's patch, whatever the Backend's mode.
	Changed
	// Denied is a denial, whatever the Backend's mode.
	Denied
	failed
)

func (s Status) String() string {
	return [...]string{"unjudged", "allowed", "noted", "waived", "not-judged", "changed", "denied", "failed"}[s]
}

func (s Status) isAllowed() bool {
	return s == Allowed || s == Noted
}

// MarshalText implements encoding.TextMarshaler.
func (s Status) MarshalText() ([]byte, error) {
	return []byte(s.String()), nil
}

// Result is one rule that fired for one object, or for one workload and all that it made.
type Result struct {
	Backend string     `json:"backend"`
	Rule    string     `json:"rule"`
	Object  *Reference `json:"object"`
	Status  Status     `json:"result"`
	// Exception is the one that waived it.
	Exception string `json:"exception,omitempty"`
	// Pods is the number of the workload's Pods for which the rule fired.
	Pods int `json:"pods,omitzero"`
	// FoundIn is KIND/NAME of the object that the findings are about, unless that is Object.
	FoundIn  string    `json:"foundIn,omitempty"`
	Findings []Finding `json:"findings"`

	// force is the strongest mode in which the rule denied.
	force force
}

// force is how much a denial counts. The zero value is no denial.
type force int8

var forces = map[apis.Mode]force{apis.Audit: 1, apis.Warn: 2, apis.Enforce: 3}

// Finding is one place where a rule fired.
type Finding struct {
	Severity string `json:"severity"`
	Field    string `json:"field,omitempty"`
	Message  string `json:"message"`
}

// Gap is something that a backend did not judge.
type Gap struct {
	Backend string `json:"backend"`
	// Resource is empty if the backend judged nothing.
	Resource string `json:"resource,omitempty"`
	// Objects is the number of failed calls, in Namespace, and Example the name in one of them.
	// It is 0 for a gap that is not about single objects: that may lie in any namespace.
	Objects   int    `json:"objects,omitzero"`
	Namespace string `json:"namespace,omitempty"`
	Example   string `json:"example,omitempty"`
	Message   string `json:"message"`
	// Side says in a Diff whether the gap is with the overlay or without it.
	Side string `json:"side,omitempty"`

	cause verdict.Cause
}

// Key tells a gap from the others of its backend. It stays the same when the gap's message or its objects change.
func (g *Gap) Key() string {
	return g.Resource + " " + g.Namespace + " " + string(g.cause)
}

// Clean reports whether nothing would be denied or changed.
func (r *Report) Clean() bool {
	return !slices.ContainsFunc(r.Backends, func(b Backend) bool { return b.Denied > 0 || b.Changed > 0 })
}

// Err returns an error if the scan is incomplete. A rule that depends on who writes counts only if the report is
// otherwise clean, which it would then only seem to be.
func (r *Report) Err() error {
	if userRules := r.userRules(); len(r.Gaps) == 0 && len(userRules) > 0 && r.Clean() {
		return errors.New("the scan is incomplete: " + userRules[0])
	}
	return r.GapErr()
}

// GapErr returns an error if something could not be listed, or a backend has failed.
func (r *Report) GapErr() error {
	return incomplete(r.Gaps)
}

// GapErrWithoutTeams is GapErr without the gaps that a team can cause: a binding that cannot be called,
// or whose calls fail.
func (r *Report) GapErrWithoutTeams() error {
	return incomplete(slices.DeleteFunc(slices.Clone(r.Gaps), func(gap *Gap) bool {
		return NamespaceOf(gap.Backend) != "" && (gap.Resource == "" || gap.Objects > 0)
	}))
}

func incomplete(gaps []*Gap) error {
	switch len(gaps) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("the scan is incomplete: %s: %s", gaps[0].Backend, gaps[0])
	}
	return fmt.Errorf("the scan is incomplete: %s: %s (and %d more)", gaps[0].Backend, gaps[0], len(gaps)-1)
}

func (b *Backend) add(namespace string, status Status) {
	if b.Namespaces[namespace] == nil {
		b.Namespaces[namespace] = &Tally{}
	}
	b.Namespaces[namespace].count(status)
	b.count(status)
}

func (t *Tally) count(status Status) {
	switch status {
	case Allowed, Noted:
		t.Allowed++
	case Waived:
		t.Waived++
	case NotJudged:
		t.NotJudged++
	case Changed:
		t.Changed++
	case Denied:
		t.Denied++
	case failed:
		t.Failed++
	}
}

// resultsOf returns one for each finding and each change of an outcome, as yet without an object.
func resultsOf(o *verdict.Outcome, userUnknown bool) []*Result {
	results := changesOf(o)
	findings := redact.Findings(o)
	if len(findings) == 0 && o.AllWaived { // It was waived as a whole, or a mutator was not called.
		findings = []redact.Finding{{Rule: patchRule, Severity: "info", Message: "the mutator is not called"}}
		if deny := o.Verdict.GetDeny(); deny != nil {
			message := redact.Message(deny.GetMessage())
			findings[0] = redact.Finding{Rule: "denied", Severity: "warning", Message: message}
		}
	}
	for i, f := range findings {
		result := &Result{
			Backend: o.Backend, Rule: f.Rule, Status: Noted,
			Findings: []Finding{{Severity: f.Severity, Field: f.Field, Message: f.Message}},
		}
		switch waiver := o.WaiverOf(i); {
		case waiver != nil:
			result.Status = Waived
			result.Exception = waiver.Exception
		case userUnknown && f.Field == requester.Field:
			result.Status = NotJudged
		case o.Verdict.GetDeny() != nil:
			result.Status = Denied
			result.force = forces[o.Mode]
		}
		results = append(results, result)
	}
	return results
}

// changesOf returns a result for each change of a mutator. The last one counts those for which there is no room.
func changesOf(o *verdict.Outcome) (results []*Result) {
	for i, change := range o.Changes[:min(len(o.Changes), maxFindings)] {
		finding := Finding{Severity: "info", Field: redact.Name(change.Path.String()), Message: string(change.Op)}
		if change.Value != nil {
			finding.Message += " " + verdict.Line(string(change.Value.Bytes()), maxValue)
		}
		if o.PodTemplate {
			finding.Message += " (in the template's Pod)"
		}
		if rest := len(o.Changes) - i; i == maxFindings-1 && rest > 1 {
			finding = Finding{Severity: "info", Message: fmt.Sprintf("and %d more", rest)}
		}
		results = append(results,
			&Result{Backend: o.Backend, Rule: patchRule, Status: Changed, Findings: []Finding{finding}})
	}
	return results
}
