package rego

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/params/regoparams"
	"github.com/admitgate/admitgate/services/sdk"
)

// endless takes hours, and keeps nothing.
const endless = `n := numbers.range(1, 500); n[_] + n[_] + n[_] + n[_] < 0`

func constraintOf(t *testing.T, condition string, guard *heapGuard) *constraint {
	t.Helper()
	restrictBuiltins()
	compiled, err := compile(regoparams.Source{
		Rego: "package p\n" + `violation[{"msg": "a"}] { ` + condition + ` }`,
	})
	harness.Check(t, err)
	match, err := newMatcher(regoparams.Match{})
	harness.Check(t, err)
	return &constraint{name: "c", match: match, template: compiled, inventory: &inventory{}, guard: guard}
}

func TestAnEvaluationEndsWithItsCall(t *testing.T) {
	for _, condition := range []string{endless, `not count(numbers.range(1, 100000000000)) > 0`} {
		ctx, cancel := context.WithCancel(t.Context())
		// The guard reads the heap only for an evaluation that is under way.
		guard := &heapGuard{readHeap: func() (live, limit int64) {
			cancel()
			return 0, 0
		}}
		verdict, err := constraintOf(t, condition, guard).validate(ctx, &sdk.Request{})
		if !errors.Is(err, context.Canceled) || verdict.Allowed() || len(guard.running) > 0 {
			t.Errorf("%s: got %v and %v, and %d still run", condition, verdict, err, len(guard.running))
		}
	}
}

func TestAnEvaluationThatFillsTheHeapDenies(t *testing.T) {
	var live int64
	guard := &heapGuard{readHeap: func() (int64, int64) {
		live += 10 << 20
		return live, 200 << 20
	}}
	c := constraintOf(t, endless, guard)
	verdict, _ := c.validate(t.Context(), &sdk.Request{Operation: admissionv1.Create})
	harness.WantText(t, fmt.Sprint(verdict.Denial()), errNoMemory.Error())
	if live > 150<<20 {
		t.Errorf("it ran until the heap had %d MiB", live>>20)
	}
	verdict, err := c.validate(t.Context(), &sdk.Request{Operation: admissionv1.Delete})
	if verdict.Denial() != nil || !errors.Is(err, errNoMemory) {
		t.Errorf("a deletion got %v and %v", verdict, err)
	}
}

func TestALaterEvaluationWaitsWhileAnEarlierOneIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var live atomic.Int64
		guard := &heapGuard{readHeap: func() (int64, int64) { return live.Load(), 200 << 20 }}
		earlier, later := guard.newLimit(t.Context()), guard.newLimit(t.Context())
		time.Sleep(checkInterval)
		if earlier.Cancelled() || later.Cancelled() {
			t.Fatal("an evaluation was stopped on an empty heap")
		}
		live.Store(150 << 20)
		time.Sleep(checkInterval)
		answer := make(chan bool, 1)
		go func() { answer <- later.Cancelled() }()
		synctest.Wait()
		if len(answer) > 0 || !earlier.Cancelled() {
			t.Fatalf("the later one has %d answers, and the earlier one is %+v", len(answer), earlier)
		}
		live.Store(0)
		earlier.release()
		if <-answer {
			t.Error("the later one was stopped too")
		}
	})
}

// Each condition is negated, so that it would be a plain violation if the limit only made the call undefined.
func TestAFunctionCannotBuildAHugeResult(t *testing.T) {
	const values = `s := input.review.object.s; l := input.review.object.l; many := [s | l[_]]; `
	object := fmt.Sprintf(`{"s":%q,"l":[%s""]}`, strings.Repeat("a", 3<<20), strings.Repeat(`"",`, 20))
	for _, call := range []string{
		`concat(s, l)`, `concat("", many)`, `sprintf("%v", [many])`, `json.marshal(many)`, `yaml.marshal(many)`,
		`replace(s, "a", s)`, `regex.replace(s, "a", s)`, `strings.replace_n({"a": s}, s)`,
		`split(s, "")`, `regex.split("", s)`, `indexof_n(s, "a")`, `json.unmarshal(s)`, `bits.lsh(1, 100000000000)`,
	} {
		// This guard never acts, so only the estimate can stop the call.
		c := constraintOf(t, values+"not "+call, &heapGuard{readHeap: func() (int64, int64) { return 0, 0 }})
		verdict, _ := c.validate(t.Context(), &sdk.Request{Object: []byte(object)})
		if !strings.Contains(fmt.Sprint(verdict.Denial()), errNoMemory.Error()) {
			t.Errorf("%s: got %v", call, verdict.Denial())
		}
	}
}
