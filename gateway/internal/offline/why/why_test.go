package why

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/gateway/internal/observe/events"
	"github.com/admitgate/admitgate/internal/harness"
)

type call struct {
	events.Call
	Route string
}

// recordsOf returns what the Events of some calls say, if those are repeated once a second.
func recordsOf(result events.Result, calls []call, repeats int) (records []*events.Record) {
	for i := range max(repeats, 1) {
		for _, c := range calls {
			c.At += int64(i) * 1000
			at := time.UnixMilli(c.At)
			records = append(records, &events.Record{
				Result: result, Route: c.Route, Count: 1, First: at, Last: at, Calls: []events.Call{c.Call},
			})
		}
	}
	records = merge(records)
	for _, r := range records {
		r.Calls = r.Calls[max(0, len(r.Calls)-64):]
	}
	return records
}

func TestAWriteThatFailedOpenIsShownAsAdmittedOrAsPerhapsRefused(t *testing.T) {
	var histories map[string]struct {
		Open, Refused          []call
		Repeats                int
		Admitted, MayBeRefused int32
	}
	text, err := os.ReadFile("testdata/histories.yaml")
	harness.Check(t, err)
	harness.Check(t, yaml.UnmarshalStrict(text, &histories))
	for name, history := range histories {
		var admitted, mayBeRefused int32
		for _, item := range itemsOf(append(recordsOf(events.FailedOpen, history.Open, history.Repeats),
			recordsOf(events.Denied, history.Refused, history.Repeats)...)) {
			if item.Result == events.FailedOpen {
				admitted += item.Count - item.MayHaveBeenRefused
				mayBeRefused += item.MayHaveBeenRefused
			}
		}
		if admitted != history.Admitted || mayBeRefused != history.MayBeRefused {
			t.Errorf("%s: %d admitted and %d perhaps refused, want %d and %d", name, admitted, mayBeRefused,
				history.Admitted, history.MayBeRefused)
		}
	}
}

func TestOneRefusalCastsNoDoubtOnAWholeOutage(t *testing.T) {
	items := itemsOf(append(recordsOf(events.FailedOpen, []call{{Route: "mutate"}}, 1000),
		recordsOf(events.Denied, []call{{Route: "validate"}}, 1)...))
	var text strings.Builder
	(&Answer{Items: items}).writeTable(&text)
	harness.WantText(t, text.String(), "(x1000 ", "FailedOpen (2 may have been refused)")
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
		harness.Check(t, (&Answer{Items: []Item{{Record: *record, Exception: exception}}}).writeExceptions(&text))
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

func TestAnExistingExceptionDoesNotBringUpAnOlderDenial(t *testing.T) {
	older := events.Record{Result: events.Denied, Backend: "judge"}
	older.Resource, older.Namespace, older.Name = "configmaps", "shop", "older"
	latest := older
	latest.Name = "latest"
	answer := &Answer{Items: []Item{{Record: older, Exception: exceptionFor(&older, time.Now())}}}
	var text strings.Builder
	harness.Check(t, answer.WriteYAML(&text))
	harness.WantText(t, text.String(), "- older")

	text.Reset()
	answer.Items = append(answer.Items, Item{Record: latest, ExistingException: "judge-1"})
	harness.Check(t, answer.WriteYAML(&text))
	harness.WantText(t, answer.Notes(), "The exception judge-1 exists already")
	if text.Len() > 0 {
		t.Errorf("got\n%s", &text)
	}
}

func TestAGeneratedNameSelectsOnlyWhatItCanBecome(t *testing.T) {
	for names, want := range map[[2]string]bool{
		{"web-*", "web-0"}: true, {"web-*", "web-x7k2p"}: true, {"web-*", "web-api-0"}: false, {"web-*", "cart"}: false,
		{"*", "web-api-0"}: true,
	} {
		var record events.Record
		record.Resource, record.Name = "pods", names[0]
		pod := target{resource: record.GroupResource(), kind: schema.GroupKind{Kind: "Pod"}, name: names[1]}
		if got := pod.selects(&record); got != want {
			t.Errorf("%q: got %t", names, got)
		}
	}
}
