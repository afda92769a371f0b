package patch

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/laxpatch"
	"github.com/admitgate/admitgate/services/cel/internal/withheld"
)

// applyOperations applies a list of JSONPatch to an object, as the apiserver does. If a test fails, none applies.
func applyOperations(object *jsondoc.Value, result ref.Val, blanked bool) (*jsondoc.Value, error) {
	list, isList := result.(traits.Lister)
	if !isList {
		return nil, fmt.Errorf("gave the type %s, not a list of %s", result.Type().TypeName(), operationTypeName)
	}
	var operations []map[string]any
	for items := list.Iterator(); items.HasNext() == types.True; {
		item := items.Next()
		if item.Type().TypeName() != operationTypeName {
			return nil, fmt.Errorf("its list holds the type %s, not %s", item.Type().TypeName(), operationTypeName)
		}
		operation, err := membersToJSON(item.(traits.Mapper), func(string) string { return "" })
		if err != nil {
			return nil, err
		}
		if blanked && readsBlanked(operation, object) {
			return nil, withheld.Err
		}
		operations = append(operations, operation)
	}
	if len(operations) == 0 {
		return object, nil
	}
	text, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	patched, err := laxpatch.Apply(object.Bytes(), text)
	if errors.Is(err, jsonpatch.ErrTestFailed) {
		return object, nil
	}
	if _, copiesTooMuch := errors.AsType[*jsonpatch.AccumulatedCopySizeError](err); copiesTooMuch ||
		errors.Is(err, laxpatch.ErrTooLarge) {
		return nil, ErrTooLarge
	}
	return patched, err
}

// readsBlanked reports whether an operation copies, moves or tests a value that the gateway has withheld.
func readsBlanked(operation map[string]any, object *jsondoc.Value) bool {
	source, reads := operation["from"].(string)
	if operation["op"] == "test" {
		source, reads = operation["path"].(string)
	}
	// The gateway shows some annotations of a Secret.
	if key, isAnnotation := strings.CutPrefix(source, "/metadata/annotations/"); isAnnotation {
		value := object.Get("metadata", "annotations", unescape(key))
		return value != nil && value.Text() == ""
	}
	return reads && withheld.Overlaps(pointerOf(source, true))
}
