package scan

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
)

// maxFindings are kept for one result.
const maxFindings = 10

// collector gathers a report, whose content does not depend on the order in which objects are judged.
// Of an object that is allowed it keeps only the name.
type collector struct {
	listAllowed bool

	mu       sync.Mutex
	backends []Backend
	position map[string]int32 // in backends, by name
	subjects map[subjectID]*subject
	gaps     map[gapKey]*Gap
	notes    sets.Set[string]
}

// subjectID has no version, so that an object which is read in two counts once.
type subjectID struct{ namespace, name, uid string }

// subject is an object, or a workload with all that it made.
type subject struct {
	Reference
	// statuses has only the backends that judged it, since a cluster may have thousands of bindings.
	statuses []backendStatus
	results  []*Result // in the order of compareRules
}

type backendStatus struct {
	position int32 // in collector.backends
	status   Status
}

// worsen raises the subject's status with a backend.
func (s *subject) worsen(position int32, status Status) {
	i := slices.IndexFunc(s.statuses, func(known backendStatus) bool { return known.position == position })
	if i < 0 {
		s.statuses = append(s.statuses, backendStatus{position, status})
	} else {
		s.statuses[i].status = max(s.statuses[i].status, status)
	}
}

type gapKey struct {
	backend, resource, namespace string
	cause                        verdict.Cause
}

func newCollector(listAllowed bool) *collector {
	return &collector{
		listAllowed: listAllowed, position: map[string]int32{}, subjects: map[subjectID]*subject{},
		gaps: map[gapKey]*Gap{}, notes: sets.New[string](),
	}
}

// addBackend must precede the first object.
func (c *collector) addBackend(b Backend) {
	b.Namespaces = map[string]*Tally{}
	c.position[b.Name] = int32(len(c.backends))
	c.backends = append(c.backends, b)
}

func (c *collector) note(texts ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notes.Insert(texts...)
}

func (c *collector) addGap(gap Gap) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := gapKey{gap.Backend, gap.Resource, gap.Namespace, gap.cause}
	if known := c.gaps[key]; known != nil {
		gap.Objects += known.Objects
		if known.Example <= gap.Example {
			gap.Example = known.Example
			gap.Message = known.Message
		}
	}
	c.gaps[key] = &gap
}

// add files an object's status with each backend, and its results, under top, which is itself or its workload.
func (c *collector) add(top, object Reference, statuses map[string]Status, results []*Result) {
	results = byRule(results)

	c.mu.Lock()
	defer c.mu.Unlock()
	id := subjectID{top.Namespace, top.Name, top.UID}
	s := c.subjects[id]
	if s == nil {
		s = &subject{Reference: top, statuses: make([]backendStatus, 0, len(statuses))}
		c.subjects[id] = s
	}
	for name, status := range statuses {
		s.worsen(c.position[name], status)
	}
	for _, result := range results {
		result.Object = &s.Reference
		if object != top {
			result.FoundIn = object.Kind + "/" + object.Name
			if object.kind() == pod {
				result.Pods = 1
			}
		}
		i, found := slices.BinarySearchFunc(s.results, result, compareRules)
		if found {
			s.results[i] = merge(s.results[i], result)
		} else {
			s.results = slices.Insert(s.results, i, result)
		}
	}
}

func compareRules(a, b *Result) int {
	return cmp.Or(cmp.Compare(a.Backend, b.Backend), cmp.Compare(a.Rule, b.Rule), cmp.Compare(b.Status, a.Status))
}

// byRule takes the results of one object, each with one finding, and joins those of the same rule.
func byRule(results []*Result) []*Result {
	slices.SortStableFunc(results, compareRules)
	var joined []*Result
	for _, result := range results {
		if len(joined) == 0 || compareRules(joined[len(joined)-1], result) != 0 {
			joined = append(joined, result)
			continue
		}
		last := joined[len(joined)-1]
		last.force = max(last.force, result.force)
		if len(last.Findings) < maxFindings && !slices.Contains(last.Findings, result.Findings[0]) {
			last.Findings = append(last.Findings, result.Findings[0])
		}
	}
	return joined
}

// merge keeps the findings in the workload itself, or else those of the first object by name.
func merge(known, next *Result) *Result {
	if known == nil {
		return next
	}
	pods, force := known.Pods+next.Pods, max(known.force, next.force)
	if next.FoundIn < known.FoundIn {
		known = next
	}
	known.Pods, known.force = pods, force
	return known
}

func compareObjects(a, b *Reference) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name),
		cmp.Compare(a.UID, b.UID))
}

func (c *collector) report(objects int) *Report {
	r := &Report{Objects: objects}
	for _, s := range c.subjects {
		r.Results = append(r.Results, s.results...)
		for _, judged := range s.statuses {
			b := &c.backends[judged.position]
			b.add(s.Namespace, judged.status)
			if c.listAllowed && judged.status.isAllowed() {
				b.AllowedObjects = append(b.AllowedObjects, &s.Reference)
			}
		}
	}
	r.Backends = slices.SortedFunc(slices.Values(c.backends), func(a, b Backend) int {
		return cmp.Compare(a.Name, b.Name)
	})
	slices.SortFunc(r.Results, func(a, b *Result) int {
		return cmp.Or(cmp.Compare(a.Backend, b.Backend), cmp.Compare(a.Rule, b.Rule),
			compareObjects(a.Object, b.Object), cmp.Compare(b.Status, a.Status))
	})
	r.Gaps = slices.SortedFunc(maps.Values(c.gaps), func(a, b *Gap) int {
		return cmp.Or(cmp.Compare(a.Backend, b.Backend), cmp.Compare(a.Resource, b.Resource),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.cause, b.cause))
	})
	incomplete := namesOf(r.Gaps, func(gap *Gap) string { return gap.Backend })
	for _, b := range r.Backends {
		slices.SortFunc(b.AllowedObjects, compareObjects)
		if b.Tally == (Tally{}) && !incomplete.Has(b.Name) {
			c.note(b.Name + " judged nothing: its rules for CREATE and UPDATE, its selectors and its matchConditions " +
				"fit no object in this scan.")
		}
	}
	r.Notes = sets.List(c.notes)
	return r
}
