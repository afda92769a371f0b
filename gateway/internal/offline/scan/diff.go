package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
)

// Diff is what an overlay changes in the results of a scan.
type Diff struct {
	// Objects is the number that were read.
	Objects int `json:"objects"`
	// Backends are the validators that the overlay can affect.
	Backends []*BackendDiff `json:"backends"`
	// Changes are in the order of backend, rule, namespace and object.
	Changes []*Change `json:"changes"`
	Gaps    []*Gap    `json:"gaps"`
	Notes   []string  `json:"notes"`

	userRules []string
}

// BackendDiff counts the objects of one validator. A denial in a stronger mode is a new one, and one in a
// milder mode counts as newly allowed.
type BackendDiff struct {
	Name string `json:"name"`
	// A mode is empty on the side where the backend is no validator, or does not exist.
	ModeBefore   apis.Mode `json:"modeBefore,omitempty"`
	ModeAfter    apis.Mode `json:"modeAfter,omitempty"`
	NewlyDenied  int       `json:"newlyDenied"`
	NewlyAllowed int       `json:"newlyAllowed"`
	StillDenied  int       `json:"stillDenied"`
	StillAllowed int       `json:"stillAllowed"`
	// Unknown is for the objects that could not be compared, since one side did not judge them in full.
	Unknown int `json:"unknown"`
}

// Change is one rule that denies an object on only one side, or in different modes.
type Change struct {
	Before string `json:"before"`
	After  string `json:"after"`
	// Result is that of the side with the stronger denial.
	*Result `json:"denial"`
}

// Compare judges each stored object with the Backends before and after an overlay, from one list. It calls only the
// validators that the overlay can affect: see Overlay.Touched. An error means that there is no diff.
func Compare(
	ctx context.Context, config *rest.Config, before, after *reconcile.Snapshot, touched sets.Set[string],
	options Options,
) (*Diff, error) {
	s, err := newScanner(ctx, config, options)
	if err != nil {
		return nil, err
	}
	old := s.newSurvey(before)
	defer old.close()
	next := s.newSurvey(after)
	defer next.close()

	affected := affectedBy(touched, slices.Concat(old.backends, next.backends))
	for _, one := range []*survey{old, next} {
		one.useValidators(slices.DeleteFunc(slices.Clone(one.backends), func(b *backend.Backend) bool {
			return !affected.Has(b.Name())
		}))
	}
	if len(old.position)+len(next.position) == 0 {
		return nil, errors.New("the overlay affects no validator: for what a mutator would change, use --mutations")
	}
	if err := s.run(ctx, old, next); err != nil {
		return nil, err
	}
	d := newDiff(newSide(old.collector, s.objects), newSide(next.collector, s.objects))
	oldVersions, nextVersions := old.versions(touched), next.versions(touched)
	for _, name := range sets.List(touched) {
		d.addUnshown(name, edit{before: oldVersions[name], after: nextVersions[name], userNamed: !isUnknown(s.User)})
	}
	return d, nil
}

// affectedBy returns the touched backends. If one may be a mutator, it adds those that judge the Pods of templates,
// since the mutators make those.
func affectedBy(touched sets.Set[string], backends []*backend.Backend) sets.Set[string] {
	if !slices.ContainsFunc(backends, func(b *backend.Backend) bool {
		return touched.Has(b.Name()) && b.MayPlay(routing.Mutate)
	}) {
		return touched
	}
	affected := touched.Clone()
	for _, b := range backends {
		if b.PodTemplates != "" {
			affected.Insert(b.Name())
		}
	}
	return affected
}

// side is the results of one of the two sets of Backends.
type side struct {
	collected *collector
	report    *Report
	// blind names the backends with a gap that may hide any object.
	blind sets.Set[string]
}

func newSide(collected *collector, objects int) *side {
	s := &side{collected: collected, report: collected.report(objects), blind: sets.New[string]()}
	for _, gap := range s.report.Gaps {
		if gap.Objects == 0 {
			s.blind.Insert(gap.Backend)
		}
	}
	return s
}

// judgement is what one backend of a side has said of one subject.
type judgement struct {
	results []*Result
	// failed is set if any rule may be missing from the results.
	failed bool
}

// judgesOf returns the names of the backends that have judged a subject.
func (s *side) judgesOf(id subjectID) (names []string) {
	if judged := s.collected.subjects[id]; judged != nil {
		for _, one := range judged.statuses {
			names = append(names, s.collected.backends[one.position].Name)
		}
	}
	return names
}

func (s *side) judgement(id subjectID, name string) judgement {
	j := judgement{failed: s.blind.Has(name)}
	judged := s.collected.subjects[id]
	if judged == nil {
		return j
	}
	for _, one := range judged.statuses {
		if s.collected.backends[one.position].Name == name {
			j.failed = one.status == failed
		}
	}
	for _, result := range judged.results {
		if result.Backend == name {
			j.results = append(j.results, result)
			j.failed = j.failed || result.Rule == conditionsRule && result.Status == NotJudged
		}
	}
	return j
}

// ofRule returns the part of a judgement that is about one rule.
func (j judgement) ofRule(rule string) judgement {
	j.results = slices.DeleteFunc(slices.Clone(j.results), func(r *Result) bool { return r.Rule != rule })
	return j
}

// force returns that of the strongest denial.
func (j judgement) force() (strongest force) {
	for _, result := range j.results {
		strongest = max(strongest, result.force)
	}
	return strongest
}

// isPartial reports whether there may be a denial that the results lack.
func (j judgement) isPartial() bool {
	return j.failed || slices.ContainsFunc(j.results, func(r *Result) bool { return r.Status == NotJudged })
}

// text says how one rule stands. Its results start with the worst.
func (j judgement) text() string {
	for mode, f := range forces {
		if f == j.force() && mode != apis.Enforce {
			return fmt.Sprintf("%s (%s)", Denied, mode)
		}
	}
	switch {
	case j.force() == 0 && j.isPartial():
		return "not judged"
	case len(j.results) == 0 || j.results[0].Status == Noted:
		return Allowed.String()
	}
	return j.results[0].statusText()
}

func newDiff(before, after *side) *Diff {
	d := &Diff{Objects: after.report.Objects, Notes: after.report.Notes}
	backends := map[string]*BackendDiff{}
	for _, b := range before.report.Backends {
		backends[b.Name] = &BackendDiff{Name: b.Name, ModeBefore: b.Mode}
	}
	for _, b := range after.report.Backends {
		backends[b.Name] = cmp.Or(backends[b.Name], &BackendDiff{Name: b.Name})
		backends[b.Name].ModeAfter = b.Mode
	}
	for id := range sets.KeySet(before.collected.subjects).Union(sets.KeySet(after.collected.subjects)) {
		for name := range sets.New(before.judgesOf(id)...).Insert(after.judgesOf(id)...) {
			old, next := before.judgement(id, name), after.judgement(id, name)
			backends[name].count(old, next)
			d.Changes = append(d.Changes, changesBetween(old, next)...)
		}
	}
	d.Backends = slices.SortedFunc(maps.Values(backends), func(a, b *BackendDiff) int {
		return cmp.Compare(a.Name, b.Name)
	})
	slices.SortFunc(d.Changes, func(a, b *Change) int {
		return cmp.Or(cmp.Compare(a.Backend, b.Backend), cmp.Compare(a.Rule, b.Rule),
			compareObjects(a.Object, b.Object))
	})
	d.addRemarks(before, "without the overlay")
	d.addRemarks(after, "with the overlay")
	return d
}

func (d *Diff) addRemarks(s *side, label string) {
	for _, gap := range s.report.Gaps {
		gap.Side = label
		d.Gaps = append(d.Gaps, gap)
	}
	d.userRules = sets.List(sets.New(d.userRules...).Insert(s.report.userRules()...))
}

// count files one object. The side with the milder result must be complete, or it may hide the same denial.
func (b *BackendDiff) count(before, after judgement) {
	switch {
	case after.force() > before.force() && !before.isPartial():
		b.NewlyDenied++
	case after.force() < before.force() && !after.isPartial():
		b.NewlyAllowed++
	case before.isPartial() || after.isPartial():
		b.Unknown++
	case after.force() > 0:
		b.StillDenied++
	default:
		b.StillAllowed++
	}
}

func changesBetween(before, after judgement) (changes []*Change) {
	for rule := range namesOf(slices.Concat(before.results, after.results), func(r *Result) string { return r.Rule }) {
		old, next := before.ofRule(rule), after.ofRule(rule)
		if old.force() == next.force() {
			continue
		}
		stronger := next
		if old.force() > next.force() {
			stronger = old
		}
		changes = append(changes, &Change{Result: stronger.results[0], Before: old.text(), After: next.text()})
	}
	return changes
}

// Clean reports whether no rule's result changes.
func (d *Diff) Clean() bool {
	return len(d.Changes) == 0
}

// Err returns an error if something could not be compared.
func (d *Diff) Err() error {
	if len(d.Gaps) == 0 && len(d.userRules) > 0 {
		return errors.New("the diff is incomplete: " + d.userRules[0])
	}
	return incomplete(d.Gaps)
}
