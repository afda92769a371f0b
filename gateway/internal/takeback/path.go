package takeback

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
)

// byContent is the Field of a step to a list item that has no key of its own.
const byContent = "#"

// step leads to a member of an object, or, if it has a Key, to the list item
// whose Field holds that. In JSON it is "field" or {"field": key}.
type step struct {
	Field string
	Key   string // as JSON
}

// path leads to a value without using a list index.
type path []step

func (s step) isItem() bool { return s.Key != "" }

func (s step) MarshalJSON() ([]byte, error) {
	if s.isItem() {
		return json.Marshal(map[string]json.RawMessage{s.Field: json.RawMessage(s.Key)})
	}
	return json.Marshal(s.Field)
}

func (s *step) UnmarshalJSON(data []byte) error {
	value, err := jsondoc.Parse(data)
	if value.Kind() == jsondoc.String {
		s.Field = value.Text()
		return nil
	}
	for field, key := range value.Members() {
		*s = keyStep(field, key)
		return nil
	}
	return errors.Join(err, errors.New("not a step"))
}

// keyStep spells a string key in one way, so that steps compare with ==.
func keyStep(field string, key *jsondoc.Value) step {
	if key.Kind() == jsondoc.String {
		key = jsondoc.NewString(key.Text())
	}
	return step{Field: field, Key: string(key.Bytes())}
}

// stepTo returns the step that finds item by the given field.
func stepTo(item *jsondoc.Value, field string) step {
	if field == byContent {
		return keyStep(field, jsondoc.NewString(fingerprint(item)))
	}
	return keyStep(field, item.Get(field))
}

// itemSteps returns a step to each item: by its key if no other item has it, else by its content.
func itemSteps(items []*jsondoc.Value) []step {
	steps, count := make([]step, len(items)), map[step]int{}
	for i, item := range items {
		steps[i] = keyStep(item.Key())
		count[steps[i]]++
	}
	for i, s := range steps {
		if !s.isItem() || count[s] > 1 {
			steps[i] = stepTo(items[i], byContent)
		}
	}
	return steps
}

func (p path) child(s step) path { return append(slices.Clip(p), s) }

// takeable keeps a record, which may be forged, away from what an object cannot do without.
func (p path) takeable() bool {
	var fields jsondoc.Pointer
	for _, s := range p {
		fields = append(fields, s.Field)
	}
	switch {
	case len(p) < 2, fields[0] == "status", fields.Within(jsondoc.Pointer{"spec", "selector"}):
		return false
	case fields[0] == "metadata":
		return len(p) == 3 && !fields.Within(recordPath) && !fields.Within(review.LastApplied) &&
			slices.Contains([]string{"labels", "annotations", "finalizers", "ownerReferences"}, fields[1])
	}
	return true
}

// finder resolves paths. It indexes each list that it meets, so that a long
// record on a long list does not cost their product.
type finder map[listKey]map[step][]int

type listKey struct {
	list  *jsondoc.Value
	field string
}

// positions returns the indexes of the items that s leads to.
func (f finder) positions(list *jsondoc.Value, s step) []int {
	key := listKey{list, s.Field}
	if f[key] == nil {
		f[key] = map[step][]int{}
		for i, item := range list.Items() {
			to := stepTo(item, s.Field)
			f[key][to] = append(f[key][to], i)
		}
	}
	return f[key][s]
}

// find returns the value at p and where it is now. Of equal items it takes the last.
func (f finder) find(value *jsondoc.Value, p path) (*jsondoc.Value, jsondoc.Pointer) {
	pointer := make(jsondoc.Pointer, len(p))
	for i, s := range p {
		if pointer[i] = s.Field; s.isItem() {
			positions := f.positions(value, s)
			if len(positions) == 0 {
				return nil, nil
			}
			pointer[i] = strconv.Itoa(positions[len(positions)-1])
		} else if value.Kind() != jsondoc.Object {
			return nil, nil
		}
		value = value.Get(pointer[i])
	}
	return value, pointer
}

// fingerprint hashes a value, leaving out the empty members that the apiserver drops or adds.
func fingerprint(value *jsondoc.Value) string {
	sum := sha256.Sum256([]byte(canonical(value)))
	return hex.EncodeToString(sum[:6])
}

func canonical(value *jsondoc.Value) string {
	var parts []string
	for name, member := range value.Members() {
		if text := canonical(member); text != "" {
			parts = append(parts, strconv.Quote(name)+":"+text)
		}
	}
	slices.Sort(parts)
	for _, item := range value.Items() {
		parts = append(parts, cmp.Or(canonical(item), "null"))
	}
	switch {
	case len(parts) > 0:
		return "(" + strings.Join(parts, ",") + ")"
	case value.Text() != "":
		return strconv.Quote(value.Text())
	case value.IsTrue(), value.Kind() == jsondoc.Number && string(value.Bytes()) != "0":
		return string(value.Bytes())
	}
	return ""
}
