package reads

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

const pod = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","labels":{"a":"1","b/c":"2"},` +
	`"annotations":null},` +
	`"spec":{"hostPID":true,"args":["x",["y"]],"containers":[{"name":"a","image":"a:1","env":[{"name":"K"}]},` +
	`{"name":"b"}],"n":9007199254740993}}`

func parse(t *testing.T, pointers ...string) *Set {
	t.Helper()
	s, err := Parse(pointers)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func document(t *testing.T, text string) *jsondoc.Value {
	t.Helper()
	value, err := jsondoc.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestView(t *testing.T) {
	const start = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"`
	for pointers, want := range map[string]string{
		"/status":                  start + `}}`,
		"/metadata/labels/b~1c":    start + `,"labels":{"b/c":"2"}}}`,
		"/metadata/labels/z":       start + `,"labels":{}}}`,
		"/metadata/annotations/z":  start + `,"annotations":null}}`,
		"/spec/n":                  start + `},"spec":{"n":9007199254740993}}`,
		"/spec/hostPID/below":      start + `},"spec":{"hostPID":true}}`,
		"/spec/containers/*/image": start + `},"spec":{"containers":[{"image":"a:1"},{}]}}`,
		"/spec/containers/1":       start + `},"spec":{"containers":[{},{"name":"b"}]}}`,
		"/spec/args/5":             start + `},"spec":{"args":[null,[]]}}`,
		"/spec/containers/0/image /spec/containers/*/name": start +
			`},"spec":{"containers":[{"name":"a","image":"a:1"},{"name":"b"}]}}`,
		"/*": pod,
	} {
		if got := string(parse(t, strings.Fields(pointers)...).View(document(t, pod))); got != want {
			t.Errorf("%s:\n got %s\nwant %s", pointers, got, want)
		}
	}
	if view := parse(t, "/a").View(nil); view != nil {
		t.Errorf("the view of no object is %s", view)
	}
}

func TestPointersAreShortest(t *testing.T) {
	if got := parse(t, "/b/c", "/a/*/*", "/b", "/a/x", "/b").Pointers(); !slices.Equal(got, []string{"/a", "/b"}) {
		t.Errorf("got %q", got)
	}
	if parse(t) != nil || parse(t, "/a", "") != nil {
		t.Error("want the whole object")
	}
}

func TestBadPointersAreRefused(t *testing.T) {
	var many []string
	for i := range MaxPointers + 1 {
		many = append(many, fmt.Sprint("/", i))
	}
	for _, pointers := range [][]string{many, {"/" + strings.Repeat("x", MaxPointerBytes)}} {
		if _, err := Parse(pointers); !errors.Is(err, ErrTooMany) {
			t.Errorf("got %v", err)
		}
		if got, err := Normalize(pointers); err != nil || !slices.Equal(got, []string{Whole}) {
			t.Errorf("got %q, %v, want the whole object", got, err)
		}
	}
	if _, err := Normalize([]string{"spec.replicas"}); err == nil ||
		!strings.Contains(err.Error(), `"spec.replicas": a JSON Pointer must start with /`) {
		t.Errorf("got %v", err)
	}
}

func TestCoversAndOverlaps(t *testing.T) {
	s := parse(t, "/spec/containers/*/image", "/metadata/labels/a")
	for pointer, want := range map[string][2]bool{
		"/spec/containers/*/image":   {true, true},
		"/spec/containers/0/image/x": {true, true},
		"/metadata/name":             {true, false},
		"/spec/containers":           {false, true},
		"/spec/*/0/image":            {false, true},
		"/spec/containers/*/name":    {false, false},
		"/metadata/labels/*":         {false, true},
		"/metadata/labels/b":         {false, false},
		"":                           {false, true},
	} {
		other := parse(t, pointer)
		if got := [2]bool{s.Covers([]string{pointer}), s.Overlaps(other)}; got != want || other.Overlaps(s) != want[1] {
			t.Errorf("%q: covers and overlaps are %v, want %v", pointer, got, want)
		}
	}
	if s.Covers([]string{"no pointer"}) {
		t.Error("it covers what is no pointer")
	}
}

func TestPermits(t *testing.T) {
	s := parse(t, "/spec/containers/*/env", "/metadata/labels/a", "/metadata/annotations/a", "/spec/args/0",
		"/spec/os/name")
	for operation, want := range map[string]bool{
		`"op":"add","path":"/metadata/labels/a"`:                              true,
		`"op":"remove","path":"/spec/containers/0/env/0"`:                     true,
		`"op":"add","path":"/spec/containers/0/env/0"`:                        true,
		`"op":"add","path":"/spec/containers/-"`:                              true,
		`"op":"add","path":"/spec/containers/2"`:                              true,
		`"op":"add","path":"/spec/os"`:                                        true,
		`"op":"replace","path":"/metadata/annotations"`:                       true,
		`"op":"replace","path":"/spec/args/0"`:                                true,
		`"op":"test","path":"/kind"`:                                          true,
		`"op":"copy","from":"/metadata/name","path":"/metadata/labels/a"`:     true,
		`"op":"add","path":"/metadata/labels/b"`:                              false,
		`"op":"add","path":"/metadata/labels"`:                                false,
		`"op":"remove","path":"/metadata/labels"`:                             false,
		`"op":"add","path":"/status"`:                                         false,
		`"op":"replace","path":""`:                                            false,
		`"op":"add","path":"/spec/containers/0"`:                              false,
		`"op":"replace","path":"/spec/containers/1"`:                          false,
		`"op":"remove","path":"/spec/containers/1"`:                           false,
		`"op":"remove","path":"/spec/args/0"`:                                 false,
		`"op":"add","path":"/spec/args/0"`:                                    false,
		`"op":"add","path":"/spec/args/1/-"`:                                  false,
		`"op":"test","path":"/spec/hostPID"`:                                  false,
		`"op":"test","path":"/metadata/labels"`:                               false,
		`"op":"copy","from":"/spec/hostPID","path":"/metadata/labels/a"`:      false,
		`"op":"copy","from":"/metadata/labels/a","path":"/metadata/labels/b"`: false,
		`"op":"move","from":"/spec/containers/0","path":"/spec/containers/-"`: false,
		`"op":"move","from":"/metadata/labels/a","path":"/spec/containers/0"`: false,
	} {
		patch, err := jsondoc.ParsePatch([]byte(`[{"value":1,` + operation + `}]`))
		if err != nil {
			t.Fatal(err)
		}
		if got := s.Permits(document(t, pod), patch[0]); got != want {
			t.Errorf("%s: got %v", operation, got)
		}
	}
}

func TestListsFindsAPointerOrOneAboveIt(t *testing.T) {
	view := []string{"/metadata/labels", "/spec/containers/*/image", "/spec/host"}
	for pointer, want := range map[string]bool{
		"/metadata/labels": true, "/metadata/labels/a~1b": true, "/spec/containers/*/image": true,
		"": false, "/spec": false, "/spec/hostPID": false, "/spec/containers/*/name": false,
	} {
		if got := Lists(view, []string{"/spec/host", pointer}); got != want {
			t.Errorf("%q: got %t", pointer, got)
		}
	}
}
