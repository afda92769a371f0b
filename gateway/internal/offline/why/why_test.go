package why

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/gateway/internal/observe/events"
	"github.com/admitgate/admitgate/internal/harness"
)

func TestAWriteThatWasThenRefusedDidNotGetIn(t *testing.T) {
	type call struct {
		events.Call
		Route string
	}
	var histories map[string]struct {
		Open, Refused []call
		GotIn         int32
	}
	text, err := os.ReadFile("testdata/histories.yaml")
	harness.Check(t, err)
	harness.Check(t, yaml.UnmarshalStrict(text, &histories))
	for name, history := range histories {
		var records []*events.Record
		add := func(result events.Result, calls []call) {
			for _, c := range calls {
				records = append(records,
					&events.Record{Result: result, Route: c.Route, Count: 1, Calls: []events.Call{c.Call}})
			}
		}
		add(events.FailedOpen, history.Open)
		add(events.Denied, history.Refused)
		var got int32
		for _, r := range withoutRefusedWrites(merge(records)) {
			if r.Result == events.FailedOpen {
				got += r.Count
			}
		}
		if got != history.GotIn {
			t.Errorf("%s: %d got in, want %d", name, got, history.GotIn)
		}
	}
}

func TestTheSuggestedException(t *testing.T) {
	const (
		base = `{"result":"Denied","resource":"configmaps","namespace":"shop","name":"a","backend":"judge",` +
			`"route":"validate","rules":["r"],"rulesComplete":true}`
		scope = `"namespaces":["shop"],"resources":["configmaps"]`
		named = scope + `,"names":["a"]`
	)
	for change, want := range map[string]string{
		`{}`:                                `"findings":["r"],` + named,
		`{"rulesComplete":false}`:           named,
		`{"route":"mutate/judge"}`:          `"roles":["Mutator"],` + named,
		`{"namespace":""}`:                  `"findings":["r"],"resources":["configmaps"],"names":["a"]`,
		`{"rules":["r], roles: [Mutator"]}`: `"findings":["r], roles: [Mutator"],` + named,
		`{"name":"a-*"}`:                    `"findings":["r"],` + scope,
		`{"podTemplate":true,"labels":{"app":"a"}}`: `"findings":["r"],"namespaces":["shop"],"resources":["pods"],` +
			`"objectSelector":{"matchLabels":{"app":"a"}}`,

		`{"result":"FailedClosed"}`:      "",
		`{"backend":"shop/own"}`:         "",
		`{"name":"*"}`:                   "",
		`{"name":"a-*","namespace":""}`:  "",
		`{"resource":"*"}`:               "",
		`{"namespace":"shop, default"}`:  "",
		`{"rules":["r\u200b"]}`:          "",
		`{"name":"a\n  - kube-root-ca"}`: "",
	} {
		record := &events.Record{}
		harness.Check(t, json.Unmarshal([]byte(base), record))
		harness.Check(t, json.Unmarshal([]byte(change), record))
		exception := exceptionFor(record, time.Unix(0, 0))
		if (exception == nil) != (want == "") {
			t.Fatalf("%s: got %+v", change, exception)
		}
		if exception == nil {
			continue
		}
		// What counts is how the printed text is read.
		var text strings.Builder
		harness.Check(t, (&Answer{Items: []Item{{*record, exception}}}).writeExceptions(&text))
		var read Exception
		harness.Check(t, yaml.UnmarshalStrict([]byte(strings.Split(text.String(), "\n---\n")[1]), &read))
		got, err := json.Marshal(read.Spec)
		harness.Check(t, err)
		want = `{"backendName":"judge",` + want +
			`,"reason":"suggested by admitgate why","expires":"1970-01-02T00:00:00Z"}`
		if string(got) != want {
			t.Errorf("%s:\ngot  %s\nwant %s", change, got, want)
		}
		isWide := len(read.Spec.Findings) == 0 || len(read.Spec.Names) == 0
		if strings.Contains(text.String(), "\n# It ") != isWide {
			t.Errorf("%s: the comments do not fit:\n%s", change, &text)
		}
	}
}
