package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reply"
)

// maxLaxCopied bounds what the operations of one patch copy and move, which the strict patch spells out.
const maxLaxCopied = 3 << 20

// strictPatch returns the RFC 6902 patch that does to object what the apiserver
// would do with a webhook's patch. Its library, evanphx/json-patch v4, takes an
// absent member or value for null and counts negative indexes from the end, and
// webhooks rely on that.
func strictPatch(ctx context.Context, object, patch []byte) ([]byte, error) {
	if err := reply.CheckPatchSize(patch); err != nil {
		return nil, err
	}
	document, err := jsondoc.ParseOptional(object)
	if err != nil || document == nil {
		return patch, err
	}
	if parsed, err := jsondoc.ParsePatch(patch); err == nil {
		if _, err := document.Apply(parsed); err == nil {
			return patch, nil
		}
	}
	list, err := jsondoc.Parse(patch)
	if err != nil || list.Kind() != jsondoc.Array {
		return nil, fmt.Errorf("%w: it is not a JSON array", reply.ErrBadPatch)
	}
	null, _ := jsondoc.Parse([]byte("null"))
	t := &translation{editor: jsondoc.NewEditor(document), null: null}
	for i, item := range list.Items() {
		if err := cmp.Or(ctx.Err(), t.translate(item)); err != nil {
			return nil, fmt.Errorf("%w: operation %d", reply.ErrBadPatch, i)
		}
	}
	return t.patch.Bytes(), nil
}

// translation is a strict patch in the making, and the document as it leaves it.
type translation struct {
	editor *jsondoc.Editor
	null   *jsondoc.Value
	patch  jsondoc.Patch
	copied int
}

func (t *translation) translate(item *jsondoc.Value) error {
	op := jsondoc.Op(item.Get("op").Text())
	path := item.Get("path")
	value := cmp.Or(item.Get("value"), t.null)
	if op == jsondoc.Move || op == jsondoc.Copy {
		from, absent, err := t.resolve(item.Get("from"), false)
		value = t.editor.Root().Get(from...).Detach()
		if absent {
			value = t.null
		}
		t.copied += len(value.Bytes())
		if err != nil || value == nil || t.copied > maxLaxCopied {
			return reply.ErrBadPatch
		}
		if op == jsondoc.Move {
			if err := t.apply(jsondoc.Operation{Op: jsondoc.Remove, Path: from}); err != nil {
				return err
			}
		}
		op = jsondoc.Add
	}
	pointer, absent, err := t.resolve(path, op == jsondoc.Add)
	switch {
	case err != nil:
		return err
	case op == jsondoc.Test && absent && value.Kind() == jsondoc.Null:
		return nil
	case op == jsondoc.Replace && absent:
		op = jsondoc.Add
	case op == jsondoc.Remove:
		value = nil
	case op != jsondoc.Add && op != jsondoc.Replace && op != jsondoc.Test:
		return errors.ErrUnsupported
	}
	return t.apply(jsondoc.Operation{Op: op, Path: pointer, Value: value})
}

func (t *translation) apply(o jsondoc.Operation) error {
	t.patch = append(t.patch, o)
	return t.editor.Apply(o)
}

// resolve returns a path with plain indexes, and whether it names an absent
// member of an object. To insert, -1 is the place after the last item.
func (t *translation) resolve(path *jsondoc.Value, insert bool) (pointer jsondoc.Pointer, absent bool, err error) {
	segments := strings.Split(path.Text(), "/")
	if path.Kind() != jsondoc.String || segments[0] != "" && len(segments) == 1 {
		return nil, false, reply.ErrBadPatch
	}
	pointer = segments[1:]
	value := t.editor.Root()
	for i, segment := range pointer {
		pointer[i] = strings.ReplaceAll(strings.ReplaceAll(segment, "~1", "/"), "~0", "~")
		if index, err := strconv.Atoi(segment); err == nil && value.Kind() == jsondoc.Array {
			if index < 0 && insert && i == len(pointer)-1 {
				index += value.Len() + 1
			} else if index < 0 {
				index += value.Len()
			}
			pointer[i] = strconv.Itoa(index)
		}
		parent := value
		value = parent.Get(pointer[i])
		absent = value == nil && parent.Kind() == jsondoc.Object
	}
	return pointer, absent, nil
}
