// Package reply judges whether what a backend sent is legal. Its errors hold
// nothing that the backend wrote about an object, so they are safe to log.
package reply

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// The ways in which a reply can be illegal.
var (
	ErrNoVerdict  = errors.New("the reply has neither allow nor deny")
	ErrNoObject   = errors.New("the reply has a patch, but the request has no object")
	ErrLargePatch = fmt.Errorf("the patch is larger than %d MiB, or has more than %d values", MaxPatchBytes>>20,
		maxPatchValues)
	ErrBadPatch = errors.New("the patch does not apply")
	ErrWithheld = errors.New("the patch touches withheld content")
	ErrUnread   = errors.New("the patch reaches beyond what the backend reads")
	ErrIdentity = errors.New("the patch changes the object's identity")
)

var identity = []jsondoc.Pointer{{"apiVersion"}, {"kind"}, {"metadata", "namespace"}, {"metadata", "uid"}}

// Judge checks the reply to r of a backend that was given that view with those
// includes, and returns the object as the reply leaves it. A denial is legal whatever
// comes with it, and the patch for a housekeeping update is dropped.
func Judge(
	r *review.Review, include review.Includes, view *reads.Set, verdict *backendv1.Verdict, sent *Patch,
) (*jsondoc.Value, error) {
	if verdict.GetDeny() != nil {
		return r.Object, nil
	}
	if verdict.GetAllow() == nil {
		return nil, ErrNoVerdict
	}
	if r.Request.GetHousekeeping() {
		return r.Object, nil
	}
	patch, err := sent.operations()
	switch {
	case err != nil:
		return nil, err
	case len(patch) == 0:
		return r.Object, nil
	case r.Object == nil || r.Request.GetOperation() == backendv1.Operation_OPERATION_DELETE:
		return nil, ErrNoObject
	}
	for _, withheld := range r.Withheld(include) {
		for i, o := range patch {
			if o.Path.Overlaps(withheld) || o.HasFrom() && o.From.Overlaps(withheld) {
				return nil, fmt.Errorf("%w: operation %d is at, below or above %s", ErrWithheld, i, withheld)
			}
		}
	}
	// The patch stays clear of those paths, so it means the same for the whole object.
	patched, err := applyBesideAnnotations(r.Object, r.WithheldAnnotations(r.Object, include), view, patch)
	if err != nil {
		return nil, err
	}
	if patched.Kind() != jsondoc.Object {
		return nil, fmt.Errorf("%w: the result is not an object", ErrIdentity)
	}
	for _, path := range identity {
		if !jsondoc.Equal(r.Object.Get(path...), patched.Get(path...)) {
			return nil, fmt.Errorf("%w: %s", ErrIdentity, path)
		}
	}
	return patched, nil
}

// applyBesideAnnotations applies a patch as its backend meant it: to the object with the withheld annotations blank.
// Those that it leaves blank get their values back. It may remove one, or write the value that is there already,
// as a mutator does on each update. Any other value would replace something that the backend has not seen,
// and a rename would lose it.
func applyBesideAnnotations(
	object *jsondoc.Value, withheld []string, view *reads.Set, patch jsondoc.Patch,
) (*jsondoc.Value, error) {
	shown := review.BlankAnnotations(object, withheld)
	patched, err := Apply(shown, view, patch)
	if err != nil || len(withheld) == 0 {
		return patched, err
	}
	before := object.Get(review.Annotations...)
	after := patched.Get(review.Annotations...)
	mayRename := slices.ContainsFunc(patch, mayWriteBlank) || hasNewBlank(shown, patched)
	var kept []string
	for _, key := range withheld {
		value := after.Get(key)
		if value == nil && mayRename && before.Get(key).Text() != "" {
			return nil, fmt.Errorf(
				"%w: it renames the annotation %.253q, which spec.secretAnnotations does not list", ErrWithheld, key)
		}
		if value == nil {
			continue
		}
		if !isBlank(value) && !jsondoc.Equal(value, before.Get(key)) && before.Get(key).Text() != "" {
			return nil, fmt.Errorf(
				"%w: it overwrites the annotation %.253q, which spec.secretAnnotations does not list", ErrWithheld, key)
		}
		if isBlank(value) {
			kept = append(kept, key)
		}
	}
	return review.SetAnnotations(patched, kept, func(key string) *jsondoc.Value { return before.Get(key) }), nil
}

// mayWriteBlank reports whether an operation may write the blank value of a withheld annotation somewhere else.
// An SDK sends a rename as a removal and an addition.
func mayWriteBlank(o jsondoc.Operation) bool {
	if o.HasFrom() {
		return o.From.Overlaps(review.Annotations)
	}
	return o.Op != "test" && isBlank(o.Value)
}

// hasNewBlank reports whether after has an empty string in a place where before has none.
// It finds a blank value that a patch has written inside a map or a list.
func hasNewBlank(before, after *jsondoc.Value) bool {
	if before == after {
		return false
	}
	for name, member := range after.Members() {
		if hasNewBlank(before.Get(name), member) {
			return true
		}
	}
	for i, item := range after.Items() {
		if hasNewBlank(before.Get(strconv.Itoa(i)), item) {
			return true
		}
	}
	return isBlank(after) && !isBlank(before)
}

// isBlank reports whether a value is the empty string, which a backend sees in place of a withheld annotation.
func isBlank(value *jsondoc.Value) bool {
	return value.Kind() == jsondoc.String && value.Text() == ""
}

// Apply returns the object after the patch of a backend that was given that view of it.
func Apply(object *jsondoc.Value, view *reads.Set, patch jsondoc.Patch) (*jsondoc.Value, error) {
	editor := jsondoc.NewEditor(object)
	for i, o := range patch {
		if !view.Permits(editor.Root(), o) {
			return nil, fmt.Errorf("%w: operation %d (%s)", ErrUnread, i, o.Op)
		}
		if err := editor.Apply(o); err != nil {
			return nil, fmt.Errorf("%w: operation %d (%s): %w", ErrBadPatch, i, o.Op, err)
		}
	}
	return editor.Root(), nil
}

// Confirms reports whether a reply says that the view was all that the backend reads.
func Confirms(view *reads.Set, verdict *backendv1.Verdict) bool {
	return view == nil || len(verdict.GetReads()) > 0 && view.Covers(verdict.GetReads())
}

// CheckDescription checks a reply to Describe. A role or an include from a
// newer contract is an error: the backend would not get what it relies on.
func CheckDescription(description *backendv1.DescribeResponse) error {
	if len(description.GetRoles()) == 0 {
		return errors.New("roles: must not be empty")
	}
	for _, role := range description.GetRoles() {
		if role == 0 || backendv1.Role_name[int32(role)] == "" {
			return fmt.Errorf("roles: %v is not a known role", role)
		}
	}
	if len(description.GetRules()) == 0 {
		return errors.New("rules: must not be empty")
	}
	for i, rule := range description.GetRules() {
		if err := rules.Validate(rule); err != nil {
			return fmt.Errorf("rules[%d].%w", i, err)
		}
	}
	for i, rule := range description.GetValidatorRules() {
		if err := rules.Validate(rule); err != nil {
			return fmt.Errorf("validator_rules[%d].%w", i, err)
		}
	}
	for _, include := range description.GetInclude() {
		if include == 0 || backendv1.Include_name[int32(include)] == "" {
			return fmt.Errorf("include: %v is not known to this version of admitgate", include)
		}
	}
	if _, err := reads.Parse(description.GetReads()); err != nil {
		return fmt.Errorf("reads: %w", err)
	}
	return nil
}
