// Package policyreport turns a scan into the reports of wgpolicyk8s.io or openreports.io, and keeps them in a cluster.
package policyreport

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/offline/scan"
)

const (
	// DefaultOwner names the reports that are only printed.
	DefaultOwner = "admitgate"

	source       = "admitgate"
	ownerLabel   = apis.Group + "/scan"
	backendLabel = apis.Group + "/backend"
	// boundLabel holds the namespace of a binding, since NAMESPACE/NAME is no label's value.
	boundLabel = apis.Group + "/bound-in"
	// maxBytes of results go into one report: a third of what etcd takes.
	maxBytes = 512 << 10
)

// The values of a result.
const (
	pass    = "pass"
	fail    = "fail"
	warn    = "warn"
	skip    = "skip"
	errored = "error"
)

var (
	statuses   = map[scan.Status]string{scan.Denied: fail, scan.Noted: warn, scan.Waived: skip, scan.NotJudged: skip}
	severities = map[string]string{"info": "info", "warning": "medium", "critical": "critical"}
)

// report is a namespaced or a cluster-scoped report of either API.
type report struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Summary           summary  `json:"summary"`
	Results           []result `json:"results,omitempty"`
}

type summary struct {
	Pass  int `json:"pass"`
	Fail  int `json:"fail"`
	Warn  int `json:"warn"`
	Error int `json:"error"`
	Skip  int `json:"skip"`
}

type result struct {
	Source     string           `json:"source"`
	Policy     string           `json:"policy"`
	Rule       string           `json:"rule,omitempty"`
	Category   string           `json:"category,omitempty"`
	Result     string           `json:"result"`
	Severity   string           `json:"severity,omitempty"`
	Message    string           `json:"message"`
	Resources  []scan.Reference `json:"resources,omitempty"`
	Properties properties       `json:"properties,omitzero"`
	Timestamp  metav1.Timestamp `json:"timestamp"`
}

// properties is a map of strings in the schema.
type properties struct {
	// ResultID is how Policy Reporter tells a new result from a known one. Without it, the message counts.
	ResultID  string    `json:"resultID,omitempty"`
	Help      string    `json:"help,omitempty"`
	Mode      apis.Mode `json:"mode,omitempty"`
	Exception string    `json:"exception,omitempty"`
	FoundIn   string    `json:"foundIn,omitempty"`
	Pods      string    `json:"pods,omitempty"`
}

// scope is what one series of reports is about. Its namespace is empty for cluster-scoped objects.
type scope struct{ backend, namespace string }

// Reports are those of one scan.
type Reports struct {
	api      API
	owner    string
	time     metav1.Timestamp
	backends map[string]*scan.Backend
	passed   map[scope]int               // has every scope with something to say
	allowed  map[scope][]*scan.Reference // those that passed, if the scan has listed them
	results  map[scope][]*scan.Result
	gaps     map[scope][]*scan.Gap
	wideGaps map[string][]*scan.Gap // by backend: those that may lie in any namespace
}

// New sorts a scan of one namespace, or with none of the cluster, into reports.
func New(scanned *scan.Report, api API, owner, namespace string, now time.Time) *Reports {
	r := &Reports{
		api: api, owner: owner, time: metav1.Timestamp{Seconds: now.Unix()}, backends: map[string]*scan.Backend{},
		passed: map[scope]int{}, results: map[scope][]*scan.Result{}, gaps: map[scope][]*scan.Gap{},
		wideGaps: map[string][]*scan.Gap{}, allowed: map[scope][]*scan.Reference{},
	}
	for _, gap := range scanned.Gaps {
		if gap.Objects == 0 {
			r.wideGaps[gap.Backend] = append(r.wideGaps[gap.Backend], gap)
			r.passed[scope{gap.Backend, cmp.Or(scan.NamespaceOf(gap.Backend), namespace)}] = 0
			continue
		}
		s := scope{gap.Backend, gap.Namespace}
		r.gaps[s] = append(r.gaps[s], gap)
	}
	for _, b := range scanned.Backends {
		r.backends[b.Name] = &b
		for _, object := range b.AllowedObjects {
			s := scope{b.Name, object.Namespace}
			r.allowed[s] = append(r.allowed[s], object)
		}
		for namespace, tally := range b.Namespaces {
			r.passed[scope{b.Name, namespace}] = tally.Allowed
		}
	}
	for _, found := range scanned.Results {
		s := scope{found.Backend, found.Object.Namespace}
		r.results[s] = append(r.results[s], found)
	}
	return r
}

// WriteYAML writes the reports as documents that kubectl takes.
func (r *Reports) WriteYAML(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, s := range slices.SortedFunc(maps.Keys(r.passed), compareScopes) {
		for _, one := range r.series(s, r.resultsIn(s)) {
			if err := one.writeYAML(out); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

// writeYAML converts one result at a time, since the YAML library needs many times the size of its input.
func (r *report) writeYAML(out *bufio.Writer) error {
	head := *r
	head.Results = nil
	text, err := yaml.Marshal(head)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "---\n%s", text)
	if len(r.Results) > 0 {
		fmt.Fprintln(out, "results:")
	}
	for item := range slices.Chunk(r.Results, 1) {
		text, err := yaml.Marshal(item)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s", text)
	}
	return nil
}

func compareScopes(a, b scope) int {
	return cmp.Or(cmp.Compare(a.backend, b.backend), cmp.Compare(a.namespace, b.namespace))
}

func (r *Reports) gapsIn(s scope) []*scan.Gap {
	return slices.Concat(r.wideGaps[s.backend], r.gaps[s])
}

// resultsIn returns the errors of a scope, its findings, and then what passed.
func (r *Reports) resultsIn(s scope) []result {
	var results []result
	b := r.backends[s.backend]
	add := func(one result, subject string) {
		one.Source, one.Policy, one.Category, one.Timestamp = source, b.Name, b.Category, r.time
		one.Properties.ResultID = resultID(r.owner, b.Name, s.namespace, one.Rule, one.Result, subject)
		results = append(results, one)
	}
	for _, gap := range r.gapsIn(s) {
		add(result{Rule: "not-judged", Result: errored, Message: gap.String()}, gap.Key())
	}
	for _, found := range r.results[s] {
		details := properties{Mode: b.Mode, Help: b.Help, Exception: found.Exception, FoundIn: found.FoundIn}
		if found.Pods > 0 {
			details.Pods = strconv.Itoa(found.Pods)
		}
		add(result{
			Rule: found.Rule, Result: statuses[found.Status], Severity: severities[found.Findings[0].Severity],
			Message: found.Message(), Resources: []scan.Reference{*found.Object}, Properties: details,
		}, found.Status.String()+" "+found.Object.UID+" "+found.Object.Name)
	}
	for _, object := range r.allowed[s] {
		add(result{Result: pass, Message: "allowed", Resources: []scan.Reference{*object}}, object.UID+" "+object.Name)
	}
	return results
}

// resultID returns a digest of what identifies a result. Policy Reporter needs it to be unique among all reports.
func resultID(parts ...string) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(digest[:12])
}

// series returns at least one report, and as many as the results need.
func (r *Reports) series(s scope, results []result) []*report {
	last := r.empty(s, 1)
	last.Summary.Pass = r.passed[s] - len(r.allowed[s]) // The listed ones are counted where they are added.
	series := []*report{last}
	size := 0
	for _, one := range results {
		encoded, _ := json.Marshal(one) // It holds only strings and numbers.
		if size+len(encoded) > maxBytes {
			last = r.empty(s, len(series)+1)
			series = append(series, last)
			size = 0
		}
		size += len(encoded)
		last.add(one)
	}
	return series
}

// empty returns the nth report of a scope. A Backend's name has no dot, so no two share a name.
func (r *Reports) empty(s scope, n int) *report {
	labels := map[string]string{"app.kubernetes.io/managed-by": source, ownerLabel: r.owner, backendLabel: s.backend}
	if namespace, name, bound := strings.Cut(s.backend, "/"); bound {
		labels[boundLabel] = namespace
		labels[backendLabel] = name
	}
	return &report{
		TypeMeta: metav1.TypeMeta{APIVersion: r.api.String(), Kind: r.api.kindIn(s.namespace)},
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("%s.%s.%d", r.owner, strings.ReplaceAll(s.backend, "/", "."), n), Namespace: s.namespace,
			Labels: labels,
		},
	}
}

func (r *report) add(one result) {
	r.Results = append(r.Results, one)
	switch one.Result {
	case pass:
		r.Summary.Pass++
	case fail:
		r.Summary.Fail++
	case warn:
		r.Summary.Warn++
	case skip:
		r.Summary.Skip++
	case errored:
		r.Summary.Error++
	}
}
