package scan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
)

func TestNoPartOfAPagePassesForTheWhole(t *testing.T) {
	for _, page := range []string{
		`{"kind":"PodList","metadata":{"continue":"next"},"items":[{"a":1},{"b":2}]}`,
		`{"apiVersion":"example.com/v1","items":[{"a":1},{"b":2}],"metadata":{"continue":"next"}}`,
	} {
		var items []string
		next, err := decodePage(strings.NewReader(page), "items", func(item *jsondoc.Value) {
			items = append(items, string(item.Bytes()))
		})
		if got := fmt.Sprint(items, next, err); got != `[{"a":1} {"b":2}]next<nil>` {
			t.Errorf("got %s", got)
		}
		for end := range len(page) {
			if _, err := decodePage(strings.NewReader(page[:end]), "items", func(*jsondoc.Value) {}); err == nil {
				t.Errorf("no error for %s", page[:end])
			}
		}
	}
	if _, err := decodePage(strings.NewReader(`{"kind":"Status"}`), "items", nil); err == nil {
		t.Error("no error for a reply that is no list")
	}
}

func TestALargePageIsTakenInParts(t *testing.T) {
	harness.Computes(t)
	item := `{"data":"` + strings.Repeat("x", 1<<20) + `"}`
	body := strings.NewReader(`{"items":[` + strings.Repeat(item+",", 2*batchBytes>>20) + `{}]}`)
	var unread []int
	_, err := decodePage(body, "items", func(*jsondoc.Value) { unread = append(unread, body.Len()) })
	if err != nil || len(unread) != 2*batchBytes>>20+1 || unread[0] == 0 {
		t.Errorf("got %v, with these bytes unread at each item: %v", err, unread)
	}
}
