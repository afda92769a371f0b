package status

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/admitgate/admitgate/internal/harness"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// merged takes each replica in protobuf's text format.
func merged(t *testing.T, texts ...string) *gatewayv1.StatusReport {
	var replicas []*gatewayv1.Replica
	for _, text := range texts {
		replica := &gatewayv1.Replica{}
		harness.Check(t, prototext.Unmarshal([]byte(text), replica))
		replicas = append(replicas, replica)
	}
	return Merge(replicas)
}

func TestTheTextSumsTheReplicasAndShowsHowTheyDiffer(t *testing.T) {
	report := merged(t, `name: "a" state {
		version: "2.0.0" recent_seconds: 310 reviews {requests: 90 denied: 1}
		backends {name: "quick" generation: 1 ready: true mode: "Enforce" last_error {time: "T1" cause: "error"}
			recent {requests: 90 denied: 1 latency {from_milliseconds: 1 to_milliseconds: 2 count: 90}}}
		backends {name: "slow" ready: true agreement {agreed: 7 differed: 1} shadow_of: "quick"
			recent {requests: 8 latency {from_milliseconds: 1 to_milliseconds: 2 count: 8}}}}`,
		`name: "b" state {
		version: "2.0.0" recent_seconds: 20 reviews {requests: 10 denied: 2}
		backends {name: "quick" generation: 2 ready: true mode: "Warn" last_error {time: "T2" cause: "timeout"}
			recent {requests: 10 denied: 2 failed: 3 failed_open: 3}}
		backends {name: "slow" problem: "down" agreement {agreed: 2} shadow_of: "quick"
			recent {requests: 2 latency {from_milliseconds: 1000 to_milliseconds: 3000 count: 2}}}}`,
		`name: "old" state {backends {name: "quick" ready: true mode: "Warn"}}`,
		`name: "starting" state {pending: "no routes yet" reviews {}}`,
		`name: "lost" error: "no answer"`)
	var text strings.Builder
	harness.Check(t, WriteText(&text, report))
	const want = `NAME READY MODE ON FAILURE ROLES RULES LAST ERROR
quick true Warn - - unknown T2 timeout:
slow false - - - unknown down (on b)
 shadow of quick: agreed on 9 of 10

In the last 5m10s, the failing and the slowest first:
BACKEND REQUESTS DENIED FAILED FAILED OPEN P50 P99
quick 100 3 3 3 1.5ms 2.0ms
slow 10 0 0 0 1.6ms 2.9s

REPLICA PERIOD REVIEWS REFUSED P50 P99 VERSION
a 5m10s 90 1 - - 2.0.0
b 20s 10 2 - - 2.0.0
old - - - - - an older release: its requests are not counted
starting 0s 0 0 - - -
lost - - - - - unknown: it gave no answer
(total) 5m10s 100 3 - - -

The replicas disagree:
 quick: generation: 1 (on a); 2 (on b)
 quick: mode: Enforce (on a); Warn (on b, old)
 slow: not in force on old
 slow: ready: true (on a); false (on b)

The latest Backends are not in force: no routes yet (on starting)
`
	got := strings.ReplaceAll(regexp.MustCompile(` +`).ReplaceAllString(text.String(), " "), " \n", "\n")
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTheBackendsAreRankedByTheirShareOfFailuresAndThenByLatency(t *testing.T) {
	var text strings.Builder
	harness.Check(t, WriteText(&text, merged(t, `name: "a" state {
		backends {name: "quick" recent {requests: 9 latency {to_milliseconds: 1 count: 9}}}
		backends {name: "slow" recent {requests: 9 latency {to_milliseconds: 900 count: 9}}}
		backends {name: "flaky" recent {requests: 900 failed: 20 latency {to_milliseconds: 5 count: 900}}}
		backends {name: "dead" recent {requests: 9 failed: 9}}}`)))
	if !regexp.MustCompile(`P99\ndead .*\nflaky .*\nslow .*\nquick `).MatchString(text.String()) {
		t.Errorf("got\n%s", &text)
	}
}

func TestNoControlCharacterIsPrinted(t *testing.T) {
	const hostile = `"x\x1b[2J\r\t\n\x7f\u009b\u202e\u2028y"`
	replica := strings.ReplaceAll(`name: H state {pending: H version: H reviews {} backends {
		name: H mode: H address: H problem: H roles: H reads: H runs_with: H shadow_of: H recent {requests: 1}
		rules {resources: H} rules {operations: H} last_error {reason: H rules: H}}}`, "H", hostile)
	report := merged(t, replica, `name: "b" state {backends {name: `+hostile+` mode: "Warn"}}`)
	var text, encoded strings.Builder
	harness.Check(t, WriteText(&text, report))
	harness.Check(t, WriteJSON(&encoded, report))
	for _, r := range text.String() + encoded.String() {
		if r != '\n' && !unicode.IsPrint(r) {
			t.Fatalf("%U is printed in\n%q\n%q", r, &text, &encoded)
		}
	}
	var decoded struct{ Backends []struct{ Name string } }
	harness.Check(t, json.Unmarshal([]byte(encoded.String()), &decoded))
	if got := decoded.Backends[0].Name; got != report.Backends[0].Name {
		t.Errorf("the JSON has changed a text to %q", got)
	}
}
