package verdict

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// compareBytes bounds the work for one denial: each distinct set of reads can cost a pass over both objects.
const compareBytes = 32 << 20

// restartedAt is the annotation that kubectl rollout restart gives a Pod template.
const restartedAt = "kubectl.kubernetes.io/restartedAt"

var (
	status = jsondoc.Pointer{"status"}
	// serverMetadata changes along with an update, whatever that is about.
	serverMetadata = []jsondoc.Pointer{
		{"metadata", "resourceVersion"}, {"metadata", "generation"}, {"metadata", "managedFields"},
		{"metadata", "creationTimestamp"}, {"metadata", "uid"},
	}
	// restartMarks are the places of restartedAt in a Pod and in a workload.
	restartMarks = []jsondoc.Pointer{
		{"metadata", "annotations", restartedAt}, {"spec", "template", "metadata", "annotations", restartedAt},
	}
	// namedOnly is the rest of what a finding that reads everything depends on.
	namedOnly = reads.New(append([]jsondoc.Pointer{status}, restartMarks...)...)
	// emptyIfAbsent are maps that the apiserver leaves out while they are empty.
	emptyIfAbsent = []jsondoc.Pointer{{"metadata", "labels"}, {"metadata", "annotations"}}
)

// Baseline says what a write must leave unchanged for a stored fault to be an existing one.
// The zero value compares the review's two objects where each finding reads.
type Baseline struct {
	// Pod is set if what is stored is a Pod template. It is the Pod that the template would make in the place of the
	// review's, and is compared with that. Grounds.Stored is then about the template before any mutator, so it shows
	// only which rules the template itself breaks.
	Pod *jsondoc.Value
	// Prefix leads from the object that the requester wrote to the one that is compared.
	Prefix jsondoc.Pointer
	// Unchanged is what every fault depends on besides its own reads.
	Unchanged  []*reads.Set
	Extensions []Extension
}

// Extension is a change that hands stored faults to new code or to a new holder, although no finding may read it.
type Extension struct {
	// Path is a JSON Pointer into the object that the requester wrote.
	Path string
	// Of limits it to the faults that depend on some of this. Nil is every fault.
	Of *reads.Set
}

// storedFaults are the faults of the stored object. A nil value has none.
type storedFaults struct {
	Baseline
	// before and after are whole, with nothing blanked: a backend must not take two Secrets for the same.
	before, after *jsondoc.Value
	// view is all that the backend read in either call.
	view *reads.Set
	// denial is the verdict on the write, and stored that on the stored object.
	denial, stored *backendv1.Verdict
	// findings counts the stored findings that have not been taken, and rules has the rule of each stored finding.
	findings map[findingKey]int
	rules    map[string]bool
	// changes has the first changed path within a set of reads, or "", by the set's key.
	changes map[string]string
	// changed is the first path whose change has ended a waiver.
	changed string
}

// findingKey is what two findings must share to be the same.
type findingKey struct {
	rule, field, message, reads string
	severity                    backendv1.Severity
}

func keyOf(f *backendv1.Finding) findingKey {
	return findingKey{f.GetRule(), f.GetField(), f.GetMessage(), fmt.Sprintf("%q", f.GetReads()), f.GetSeverity()}
}

// key goes by the rule alone for a template, since a finding's texts can name the Pod or what a mutator has changed.
func (s *storedFaults) key(f *backendv1.Finding) findingKey {
	if s.Pod != nil {
		return findingKey{rule: f.GetRule()}
	}
	return keyOf(f)
}

func newStoredFaults(o *Outcome, grounds Grounds) *storedFaults {
	stored := grounds.Stored
	if stored == nil || stored.Result() != Denied {
		return nil
	}
	s := &storedFaults{
		Baseline: grounds.Baseline,
		before:   cmp.Or(grounds.Baseline.Pod, grounds.Review.OldObject), after: grounds.Review.Object,
		denial: o.Verdict, stored: stored.Verdict,
		findings: map[findingKey]int{}, rules: map[string]bool{}, changes: map[string]string{},
	}
	if o.View.Key() == stored.View.Key() {
		s.view = o.View
	}
	for _, finding := range stored.Verdict.GetFindings() {
		// A rule that cannot be evaluated without the mutators does not show that the template breaks it.
		if s.Pod != nil && slices.Contains(stored.Verdict.GetFailedRules(), finding.GetRule()) {
			continue
		}
		s.findings[s.key(finding)]++
		s.rules[finding.GetRule()] = true
	}
	return s
}

// take reports whether a fault is old: the stored object has it too, and what it depends
// on is unchanged. Each stored finding stands for one, so that one fault cannot become two.
func (s *storedFaults) take(f fault) bool {
	if s == nil {
		return false
	}
	if f.finding == nil {
		return s.isWholeDenialOld()
	}
	key := s.key(f.finding)
	if !s.rules[f.finding.GetRule()] || !s.dependsOnNoChange(f.finding) || s.findings[key] == 0 {
		return false
	}
	s.findings[key]--
	return true
}

// isWholeDenialOld also heeds the findings, since a rule about who writes depends on more than
// its backend sees. A rule that could not be evaluated may be one of those.
func (s *storedFaults) isWholeDenialOld() bool {
	findings := s.denial.GetFindings()
	hasChanged := func(f *backendv1.Finding) bool { return !s.dependsOnNoChange(f) }
	if len(s.denial.GetFailedRules()) > 0 || !s.keepsWaiver(s.view) || slices.ContainsFunc(findings, hasChanged) {
		return false
	}
	if s.Pod != nil {
		isNew := func(f *backendv1.Finding) bool { return !s.rules[f.GetRule()] }
		return len(s.stored.GetFailedRules()) == 0 && !slices.ContainsFunc(findings, isNew)
	}
	return proto.Equal(s.denial.GetDeny(), s.stored.GetDeny())
}

// dependsOnNoChange takes a finding that reads everything to be about the write itself, as a freeze is.
// Such a finding is never old for a new Pod.
func (s *storedFaults) dependsOnNoChange(f *backendv1.Finding) bool {
	if slices.Contains(f.GetReads(), reads.Whole) {
		return s.Pod == nil && s.keepsWaiver(nil) && s.keepsWaiver(namedOnly)
	}
	return s.keepsWaiver(s.readsOf(f))
}

// readsOf falls back on the backend's view.
func (s *storedFaults) readsOf(f *backendv1.Finding) *reads.Set {
	set, err := reads.Parse(f.GetReads())
	if err != nil || len(f.GetReads()) == 0 {
		return s.view
	}
	if _, known := s.changes[set.Key()]; !known && len(s.changes)*(s.before.Size()+s.after.Size()) > compareBytes {
		return s.view
	}
	return set
}

// keepsWaiver reports whether the write leaves a fault with these reads as it was. If not, it notes the path.
func (s *storedFaults) keepsWaiver(set *reads.Set) bool {
	for _, part := range append([]*reads.Set{set}, s.Unchanged...) {
		if change := cmp.Or(s.extensionOf(part), s.changeWithin(part)); change != "" {
			s.changed = cmp.Or(s.changed, change)
			return false
		}
	}
	return true
}

// extensionOf returns the path of the first extension of a fault with these reads, or "".
func (s *storedFaults) extensionOf(set *reads.Set) string {
	for _, extension := range s.Extensions {
		if extension.Of.Overlaps(set) {
			return extension.Path
		}
	}
	return ""
}

// changeWithin returns the first path within a set of reads at which the two objects differ, or "".
func (s *storedFaults) changeWithin(set *reads.Set) string {
	change, known := s.changes[set.Key()]
	if !known {
		change = firstChangeInJSON(s.Prefix, comparedPart(s.before, set), comparedPart(s.after, set))
		s.changes[set.Key()] = change
	}
	return change
}

// comparedPart returns what a set of reads depends on. That includes the status, the server's metadata and
// the time of a restart only where the set names them.
func comparedPart(object *jsondoc.Value, set *reads.Set) []byte {
	isNamed := func(path jsondoc.Pointer) bool {
		prefix := path.String()
		return slices.ContainsFunc(set.Pointers(), func(read string) bool { return strings.HasPrefix(read, prefix) })
	}
	if set == nil {
		object = object.With(status, nil)
	}
	for _, path := range serverMetadata {
		if !isNamed(path) {
			object = object.With(path, nil)
		}
	}
	for _, path := range restartMarks {
		if _, err := time.Parse(time.RFC3339, object.Get(path...).Text()); err == nil && !isNamed(path) {
			object = withoutAnnotation(object, path)
		}
	}
	for _, path := range emptyIfAbsent {
		if object.Get(path...).Kind() <= jsondoc.Null {
			object = object.With(path, jsondoc.NewObject())
		}
	}
	return set.View(object)
}

// withoutAnnotation removes an annotation, and the map too if that was its last one.
func withoutAnnotation(object *jsondoc.Value, path jsondoc.Pointer) *jsondoc.Value {
	if annotations := path[:len(path)-1]; object.Get(annotations...).Len() == 1 {
		path = annotations
	}
	return object.With(path, nil)
}

// anywhere stands for a change that has no narrower path.
const anywhere = "the object"

// FirstChange returns the first path at which two values differ, or "" if they are equal. Both values lie at prefix.
func FirstChange(prefix jsondoc.Pointer, before, after *jsondoc.Value) string {
	if jsondoc.Equal(before, after) {
		return ""
	}
	if patch := jsondoc.Diff(before, after); len(patch) > 0 {
		prefix = slices.Concat(prefix, patch[0].Path)
	}
	return cmp.Or(prefix.String(), anywhere)
}

func firstChangeInJSON(prefix jsondoc.Pointer, a, b []byte) string {
	if bytes.Equal(a, b) {
		return ""
	}
	before, beforeErr := jsondoc.Parse(a)
	after, afterErr := jsondoc.Parse(b)
	if beforeErr != nil || afterErr != nil {
		return anywhere
	}
	return FirstChange(prefix, before, after)
}
