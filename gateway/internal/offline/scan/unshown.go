package scan

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// This file finds what an overlay can change although no stored object shows it. Without that, a diff that has no
// changes would pass for proof that there are none.

// version is one backend on one side of a diff.
type version struct {
	*backend.Backend
	// spec is for a binding what it amounts to under its offer. It is nil if the backend is blocked.
	spec       *apis.Spec
	exceptions map[string]apis.ExceptionSpec
	// offered are the rules of a binding's offer, and otherwise nil.
	offered []*backendv1.Rule
}

// versions returns those of the survey's backends that have one of the names.
func (s *survey) versions(names sets.Set[string]) map[string]*version {
	bindings := map[string]*apis.AppliedBinding{}
	for i := range s.snapshot.BindingStates {
		state := &s.snapshot.BindingStates[i]
		bindings[state.Desired.Key()] = state.Version()
	}
	versions := map[string]*version{}
	for _, b := range s.backends {
		if !names.Has(b.Name()) {
			continue
		}
		v := &version{Backend: b, exceptions: map[string]apis.ExceptionSpec{}}
		versions[b.Name()] = v
		if b.Blocked {
			continue
		}
		state := s.snapshot.State(cmp.Or(b.Offer, b.Name()))
		v.spec = &state.Version().Spec
		if b.Kind == backend.Binding {
			v.spec = new(v.spec.Bind(b.Namespace, &bindings[b.Name()].Spec))
			v.offered = state.Serving.Rules
		}
		for _, e := range s.snapshot.Exceptions {
			if e.Spec.BackendName == state.Desired.Name {
				v.exceptions[e.Name] = e.Spec
			}
		}
	}
	return versions
}

// The methods of version take nil for a backend that does not exist on that side.

func (v *version) plays(role backendv1.Role) bool {
	return v != nil && v.Plays(role)
}

func (v *version) enforces(role backendv1.Role) bool {
	return v.plays(role) && v.Mode == apis.Enforce
}

func (v *version) isBlocked() bool {
	return v != nil && v.Blocked
}

// behavior returns all that decides the backend's answer to a write that its rules cover, for reflect.DeepEqual.
// It is decoded from JSON, so that the order of the keys in params does not count.
func (v *version) behavior() (decoded any) {
	if v == nil || v.Blocked {
		return nil
	}
	spec := *v.spec
	spec.Rules, spec.Roles, spec.Help = nil, nil, ""
	// These have defaults, so their effective values are compared below.
	spec.Mode, spec.FailurePolicy, spec.Timeout = "", "", ""
	spec.PodTemplates, spec.ExistingViolations, spec.Subresources = "", "", ""
	text, _ := json.Marshal([]any{ // All of it was decoded from JSON.
		spec, v.exceptions, v.Roles, v.Mode, v.FailsClosed, v.Timeout, v.PodTemplates, v.AllowsExisting,
		v.spec.FollowsSubresources(),
	})
	_ = json.Unmarshal(text, &decoded)
	return decoded
}

var updateVariable = regexp.MustCompile(`(oldObject|\.operation)\b`)

// tellsUpdatesApart reports whether the backend's params or conditions name what differs between an update and the
// creation of the same object.
func (v *version) tellsUpdatesApart() bool {
	if v == nil || v.Blocked {
		return false
	}
	text, _ := json.Marshal([]any{v.spec.Params, v.spec.MatchConditions}) // Both were decoded from JSON.
	return updateVariable.Match(text)
}

// write is one operation on one resource of a rule. Any of its names may be a wildcard.
type write struct {
	operation                             backendv1.Operation
	group, version, resource, subresource string
	scope                                 backendv1.Scope
}

func (w write) String() string {
	resource := path.Join(strings.TrimSuffix(w.resource+"."+w.group, "."), w.subresource)
	if w.subresource != "" {
		return resource
	}
	return rules.OperationName(w.operation) + " " + resource
}

// creation returns the creation of the object that w is about.
func (w write) creation() write {
	w.operation = backendv1.Operation_OPERATION_CREATE
	w.subresource = ""
	return w
}

// exists reports whether the apiserver has such a write: only a subresource is connected to, and none is deleted.
func (w write) exists() bool {
	if w.subresource == "" {
		return w.operation != backendv1.Operation_OPERATION_CONNECT
	}
	return w.operation != backendv1.Operation_OPERATION_DELETE
}

// isScanned reports whether w is the creation of something that the apiserver stores.
func (w write) isScanned() bool {
	unstored := w.group == "authentication.k8s.io" || w.group == "authorization.k8s.io" ||
		w.group == "" && w.resource == "bindings"
	return w == w.creation() && !unstored
}

func (w write) isIn(offered []*backendv1.Rule) bool {
	return rules.Overlap(offered, []*backendv1.Rule{{
		Operations: []backendv1.Operation{w.operation}, ApiGroups: []string{w.group},
		Resources: []string{path.Join(w.resource, w.subresource)},
	}})
}

func writesOf(rule *backendv1.Rule) sets.Set[write] {
	writes := sets.New[write]()
	for _, operation := range rule.GetOperations() {
		for _, group := range rule.GetApiGroups() {
			for _, version := range rule.GetApiVersions() {
				for _, pattern := range rule.GetResources() {
					resource, subresource, _ := strings.Cut(pattern, "/")
					writes.Insert(write{operation, group, version, resource, subresource, rule.GetScope()})
					if subresource == rules.Any { // It covers the resource itself too.
						writes.Insert(write{operation, group, version, resource, "", rule.GetScope()})
					}
				}
			}
		}
	}
	return writes
}

// writes returns those that the backend's rules cover. The value is true if the creation of a stored object can stand
// for the write: that is so for a creation or an update, if each rule that names it names that creation too.
func (v *version) writes() map[write]bool {
	all := map[write]bool{}
	if v == nil {
		return all
	}
	for _, rule := range slices.Concat(v.Rules, v.Masked) {
		writes := writesOf(rule)
		for w := range writes {
			if !w.exists() || v.offered != nil && !w.isIn(v.offered) {
				continue
			}
			soFar, seen := all[w]
			all[w] = (soFar || !seen) && slices.Contains(createFirst, w.operation) && writes.Has(w.creation()) &&
				w.creation().isScanned()
		}
	}
	return all
}

// edit is what an overlay does to one backend.
type edit struct {
	before, after *version
	// userNamed is set if the diff is only about the writes of one user.
	userNamed bool
}

func (e edit) changesBehavior() bool {
	return !reflect.DeepEqual(e.before.behavior(), e.after.behavior())
}

// unshownWrites returns the writes whose result may change, other than those that the diff makes.
// A creation stands for the writes in approximated, and nothing does for those in unknown.
func (e edit) unshownWrites() (unknown, approximated []string) {
	before, after := e.before.writes(), e.after.writes()
	changed := e.changesBehavior()
	updatesDiffer := e.before.tellsUpdatesApart() || e.after.tellsUpdatesApart()
	unknownSet, approximatedSet := sets.New[string](), sets.New[string]()
	for w := range sets.KeySet(before).Union(sets.KeySet(after)) {
		oldStands, inOld := before[w]
		newStands, inNew := after[w]
		_, createdInOld := before[w.creation()]
		_, createdInNew := after[w.creation()]
		if w.isScanned() || inOld && inNew && !changed {
			continue
		}
		// A creation stands for another write only if the two are covered on the same sides.
		sameSides := oldStands == inOld && newStands == inNew && createdInOld == inOld && createdInNew == inNew
		if sameSides && !updatesDiffer {
			approximatedSet.Insert(w.String())
		} else {
			unknownSet.Insert(w.String())
		}
	}
	return sets.List(unknownSet), sets.List(approximatedSet.Difference(unknownSet))
}

// unshownFields returns the changed fields of a validator that have no effect in a scan.
func (e edit) unshownFields() (fields []string) {
	if !e.before.plays(routing.Validate) || !e.after.plays(routing.Validate) {
		return nil
	}
	old, next := e.before.spec, e.after.spec
	sameExclusions := sets.New(old.Exclude.Users...).Equal(sets.New(next.Exclude.Users...)) &&
		sets.New(old.Exclude.Groups...).Equal(sets.New(next.Exclude.Groups...))
	for field, changed := range map[string]bool{
		"spec.failurePolicy":      e.before.Mode == e.after.Mode && e.before.FailsClosed != e.after.FailsClosed,
		"spec.existingViolations": old.AllowsExisting() != next.AllowsExisting(),
		"spec.subresources":       old.FollowsSubresources() != next.FollowsSubresources(),
		"spec.reuseAnswers":       !reflect.DeepEqual(old.ReusePeriod(), next.ReusePeriod()),
		"spec.exclude":            !sameExclusions && !e.userNamed,
	} {
		if changed {
			fields = append(fields, field)
		}
	}
	slices.Sort(fields)
	return fields
}

// addUnshown adds what the comparison of stored objects does not show of an edit.
// It is a gap if the backend is enforced on either side, and otherwise a note, since no write is then affected.
func (d *Diff) addUnshown(name string, e edit) {
	add := func(role backendv1.Role, message string) {
		message = verdict.Line(message, maxMessage)
		if e.before.enforces(role) || e.after.enforces(role) {
			d.Gaps = append(d.Gaps, &Gap{Backend: name, Message: message})
		} else {
			d.Notes = append(d.Notes, name+": "+message+".")
		}
	}
	blocked := e.before.isBlocked() || e.after.isBlocked()
	if (e.before.plays(routing.Mutate) || e.after.plays(routing.Mutate)) &&
		(blocked || e.changesBehavior() || !maps.Equal(e.before.writes(), e.after.writes())) {
		add(routing.Mutate, "the overlay changes this mutator, but stored objects have been mutated already: "+
			"use --mutations, or try manifests with admitgate check")
	}
	// A blocked validator is a gap already.
	if blocked || !e.before.plays(routing.Validate) && !e.after.plays(routing.Validate) {
		return
	}
	unknown, approximated := e.unshownWrites()
	if unshown := slices.Concat(e.unshownFields(), unknown); len(unshown) > 0 {
		add(routing.Validate, "stored objects do not show what changes for: "+strings.Join(unshown, ", "))
	}
	if len(approximated) > 0 {
		d.Notes = append(d.Notes, name+": only creations were compared, and not: "+strings.Join(approximated, ", ")+".")
	}
}
