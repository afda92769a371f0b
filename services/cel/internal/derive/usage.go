package derive

import (
	"maps"
	"slices"
	"strings"

	"github.com/admitgate/admitgate/services/cel/internal/patch"
	"github.com/admitgate/admitgate/services/cel/internal/vars"
)

// WholeObject is the JSON Pointer that reads all of an object.
const WholeObject = ""

const (
	anySegment = "*"
	// The contract's limits for a list of reads.
	maxPointers     = 256
	maxPointerBytes = 512
)

// Use is what expressions do with one place in the input.
type Use uint8

// The uses, of which a place can have several.
const (
	Reached  Use = 1 << iota // its presence and type matter, and its value if it is a scalar
	Entered                  // a place inside it is reached
	Consumed                 // all of it matters
	Written                  // a patch may change it
)

// Usage has a path for each place that is reached: a variable's name and a JSON Pointer, as in object/spec.
type Usage map[string]Use

// identifying are the fields of request that say which object it is, and nothing of the write.
var identifying = []string{"name", "namespace", "kind", "resource", "subResource"}

// Add merges another usage into this one.
func (u Usage) Add(other Usage) {
	for path, how := range other {
		u[path] |= how
	}
}

// AddWrites adds the places of the object that a patch may depend on or change.
func (u Usage) AddWrites(pointers []string) {
	for _, pointer := range pointers {
		if len(pointer) > maxPointerBytes {
			pointer = WholeObject
		}
		u[vars.Object+pointer] |= Reached | Consumed | Written
		for pointer != WholeObject {
			pointer = parentOf(pointer)
			u[vars.Object+pointer] |= Reached | Entered
		}
	}
}

// AfterWritesOf returns the usage of a mutation that follows the expressions with the earlier usage. It sees the
// defaults of what they wrote, so it needs all of each top-level field in which both are at work.
func (u Usage) AfterWritesOf(earlier Usage) Usage {
	writtenFields := earlier.topLevelFields(Written)
	all := maps.Clone(u)
	for field := range u.topLevelFields(Reached) {
		mayBeWritten := writtenFields[field] || writtenFields[anySegment] ||
			field == anySegment && len(writtenFields) > 0
		if mayBeWritten && patch.HasDefaults(field) {
			all[vars.Object+"/"+field] |= Consumed
		}
	}
	return all
}

// topLevelFields returns the fields of object in which some place is used in that way.
func (u Usage) topLevelFields(how Use) map[string]bool {
	fields := map[string]bool{}
	for path := range u {
		if rest, inObject := strings.CutPrefix(path, vars.Object+"/"); inObject && u[path]&how != 0 {
			field, _, _ := strings.Cut(rest, "/")
			fields[field] = true
		}
	}
	return fields
}

// Uses reports whether an expression uses one of the names in package vars.
func (u Usage) Uses(name string) bool {
	return u[name] != 0
}

// ReadsCluster reports whether an expression uses a look-up or the authorizer.
func (u Usage) ReadsCluster() bool {
	return u.Uses(vars.Lookups) || u.Uses(vars.Authorizer)
}

// BeyondFields returns the first part of a variable that is used and is none of these fields, such as
// request.userInfo, or "" if there is none.
func (u Usage) BeyondFields(variable string, fields []string) string {
	if u[variable]&Consumed != 0 || u.Uses(variable+"/"+anySegment) {
		return "all of " + variable
	}
	for _, path := range slices.Sorted(maps.Keys(u)) {
		rest, inside := strings.CutPrefix(path, variable+"/")
		if field, _, _ := strings.Cut(rest, "/"); inside && !slices.Contains(fields, field) {
			return variable + "." + field
		}
	}
	return ""
}

// Reads returns the view of both objects on which the expressions give what they give on the whole.
func (u Usage) Reads() []string {
	return nonEmpty(u.pointers())
}

// DeclaredReads is Reads, but beside the whole object it keeps the parts that expressions name.
// The SDK brings the list within the contract's limits.
func (u Usage) DeclaredReads() []string {
	parts := u.places()
	maps.DeleteFunc(parts, func(pointer string, _ Use) bool {
		return strings.ReplaceAll(pointer, "/"+anySegment, "") == WholeObject
	})
	return slices.Concat(u.Reads(), parts.allPointers())
}

// FindingReads returns what an update must leave alone for a fault to be the same, old one.
// A rule that looks beyond the object, or not at it, may forbid the write itself, as a
// freeze does. Then no change to the object is harmless.
func (u Usage) FindingReads() []string {
	for path, how := range u {
		if !isAboutObject(path, how) {
			return []string{WholeObject}
		}
	}
	pointers := u.pointers()
	if len(pointers) == 0 {
		return []string{WholeObject}
	}
	return pointers
}

// isAboutObject reports whether a use of a place depends only on the object, and on which object it is.
func isAboutObject(path string, how Use) bool {
	variable, rest, inside := strings.Cut(path, "/")
	if variable != vars.Request {
		return variable == vars.Object
	}
	field, _, _ := strings.Cut(rest, "/")
	return !inside && how&Consumed == 0 || slices.Contains(identifying, field)
}

// pointers returns what is read of the two objects, sorted, and with none inside another.
func (u Usage) pointers() []string {
	return u.places().pointers()
}

// places returns the usage of both objects, as that of one.
func (u Usage) places() Places {
	places := Places{}
	for path, how := range u {
		variable, _, _ := strings.Cut(path, "/")
		if isObjectVariable(variable) {
			places[path[len(variable):]] |= how
		}
	}
	return places
}

func isObjectVariable(name string) bool {
	return name == vars.Object || name == vars.OldObject
}
