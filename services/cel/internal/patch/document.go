package patch

import (
	"errors"
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
)

// ResultTypes returns the types that an expression of a form may have, besides dyn, or nil if there is no such form.
func ResultTypes(form registrationv1.PatchType) []*types.Type {
	switch form {
	case registrationv1.PatchTypeApplyConfiguration:
		return []*types.Type{types.NewObjectType(objectTypeName)}
	case registrationv1.PatchTypeJSONPatch:
		return []*types.Type{
			types.NewListType(types.NewObjectType(operationTypeName)), types.NewListType(types.DynType),
		}
	}
	return nil
}

// ErrTooLarge marks the error of a patch that would take too long or too much memory for the size of its object.
var ErrTooLarge = errors.New("the object is too large for the patch")

// Document is an object, or a view of one, on its way through the mutations of a policy.
type Document struct {
	// WithoutDefaults shows each mutation exactly what the one before wrote, as Kyverno does.
	WithoutDefaults bool

	// shown has the defaults of what the mutations wrote, as the next one would see it in an apiserver.
	// The patch leads to written, which lacks them, so that no default counts as this mutator's work.
	original, written, shown *jsondoc.Value
	// blanked is set if the gateway has withheld secret values from the object.
	blanked bool
}

// NewDocument starts with an object as the gateway sent it.
func NewDocument(object []byte, blanked bool) (*Document, error) {
	original, err := jsondoc.Parse(object)
	return &Document{original: original, written: original, shown: original, blanked: blanked}, err
}

// Object returns the object for the next mutation.
func (d *Document) Object() []byte {
	return d.shown.Bytes()
}

// Apply applies the value of a mutation's expression, and reports whether that has changed the object.
func (d *Document) Apply(form registrationv1.PatchType, value ref.Val) (changed bool, err error) {
	var patched *jsondoc.Value
	if form == registrationv1.PatchTypeApplyConfiguration {
		patched, err = applyConfiguration(d.shown, value)
	} else {
		patched, err = applyOperations(d.shown, value, d.blanked)
	}
	if err != nil || jsondoc.Equal(d.shown, patched) {
		return false, err
	}
	if d.WithoutDefaults {
		d.written, d.shown = patched, patched
		return true, nil
	}
	shown, err := withDefaults(d.shown, patched)
	if errors.Is(err, apiobject.ErrTooManyDefaults) {
		return false, ErrTooLarge
	}
	if err != nil {
		return false, fmt.Errorf("the result does not fit its kind: %w", err)
	}
	if d.written == d.shown {
		d.written = patched
	} else {
		d.written = jsondoc.Rebase(d.written, d.shown, patched)
	}
	d.shown = shown
	return true, nil
}

// Patch returns the JSON Patch for all that the mutations have done, or nil.
//
// It holds a default only if the apiserver could no longer derive it, as when one mutation adds a container with the
// tag latest, and the next pins its image.
func (d *Document) Patch() ([]byte, error) {
	if d.written == d.original {
		return nil, nil
	}
	derived, err := withDefaults(d.original, d.written)
	if err != nil {
		return nil, err
	}
	if d.WithoutDefaults {
		return jsondoc.Diff(d.original, d.written).Bytes(), nil
	}
	return jsondoc.Diff(d.original, jsondoc.Rebase(d.written, derived, d.shown)).Bytes(), nil
}

// withDefaults checks the types of a change, and normalises each top-level field that it touches but the metadata.
// It leaves the rest alone, since in a view a field that is not read would pass for one that needs a default.
func withDefaults(before, after *jsondoc.Value) (*jsondoc.Value, error) {
	normal, err := apiobject.KindOf(before).NormalizeChange(before, after)
	if err != nil {
		return nil, err
	}
	return after.MapMembers(func(name string, member *jsondoc.Value) *jsondoc.Value {
		if !HasDefaults(name) || jsondoc.Equal(before.Get(name), member) {
			return member
		}
		return normal.Get(name)
	}), nil
}

// HasDefaults reports whether a change in a top-level field can bring defaults. Those may depend on any part of that
// field, so a mutation that uses it after such a change needs all of it.
func HasDefaults(field string) bool {
	return field != "metadata"
}
