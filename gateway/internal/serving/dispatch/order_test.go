package dispatch_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestMutatorsRunInTheirOrderWhateverTheirEntries(t *testing.T) {
	const own, secrets = ", dedicated: true", ", rules: [{apiGroups: [''], apiVersions: [v1], resources: [secrets], " +
		"operations: [CREATE]}]"
	const pods = ", rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]"
	for name, c := range map[string]struct {
		orders     []string
		run, moved string
	}{
		"dedicated first":       {[]string{"1" + own, "2", "3"}, "abc", ""},
		"dedicated last":        {[]string{"1", "2", "3" + own}, "abc", ""},
		"dedicated between":     {[]string{"1", "2" + own, "3", "4"}, "abcd", "cd"},
		"one order":             {[]string{"0", "0" + own, "0"}, "acb", ""},
		"on other resources":    {[]string{"1", "2" + own + secrets, "3" + pods}, "ac", ""},
		"one that only warns":   {[]string{"1", "2" + own + ", mode: Warn", "3"}, "acb", ""},
		"behind one in Audit":   {[]string{"0, mode: Audit", "1" + own, "2", "3"}, "bacd", ""},
		"before one in Audit":   {[]string{"1" + own, "2, mode: Audit"}, "ab", ""},
		"by way of one moved":   {[]string{"1", "2" + own + secrets, "3", "4" + pods}, "acd", "cd"},
		"all of them dedicated": {[]string{"2" + own, "1" + own}, "ba", ""},
	} {
		var backends []*backend.Backend
		for i, order := range c.orders {
			backends = append(backends, fake.New(string(rune('a'+i)), "roles: [Mutator], order: "+order, allow))
		}
		backends, conflicts := routing.Place(fake.InOrder(backends...), nil)
		moved := strings.Join(slices.Sorted(maps.Keys(conflicts)), "")
		d := dispatch.New(dispatch.Options{Cluster: cluster.None{}})
		d.SetTable(routing.NewTable(backends))
		results, err := d.Simulate(t.Context(), captured(t, "pod-create"), budget, dispatch.Plugins{})
		harness.Check(t, err)
		run := ""
		for _, result := range results {
			for _, o := range result.Outcomes {
				run += o.Backend
			}
		}
		if run != c.run || moved != c.moved {
			t.Errorf("%s: %s ran and %q moved", name, run, moved)
		}
	}
}

func TestWithoutRoomADenialStandsAndAPatchFails(t *testing.T) {
	long := strings.Repeat("x", 100<<10)
	doubling := `[{"op":"add","path":"/x","value":"` + long[:1000] + `"},{"op":"add","path":"/l","value":[]}` +
		strings.Repeat(`,{"op":"copy","from":"/x","path":"/l/-"}`, 100) + "]"
	room := capacity.New(64 << 10)
	d := dispatch.New(dispatch.Options{Cluster: cluster.None{}, Capacity: room})
	d.SetTable(routing.NewTable([]*backend.Backend{
		fake.New("a", "", fake.Denying("no: "+long)),
		fake.New("b", "", fake.Patching(`[{"op":"add","path":"/x","value":"`+long+`"}]`)),
		fake.New("c", "", fake.Patching(doubling)),
		fake.New("d", "", fake.Patching(`[{"op":"add","path":"/x","value":1}]`)),
	}))
	result, err := d.Decide(t.Context(), mutate, captured(t, "pod-create"), budget)
	harness.Check(t, err)
	o := result.Outcomes
	if message := o[0].Verdict.GetDeny().GetMessage(); !strings.HasPrefix(message, "no: xxx") || len(message) > 4096 {
		t.Errorf("the denial has %d bytes", len(message))
	}
	if o[1].Failure.Cause != verdict.Overloaded || o[2].Failure.Cause != verdict.Overloaded ||
		o[3].Result() != verdict.Patched || room.Used() != 0 {
		t.Errorf("got %v, %v and %v, with %d bytes left in flight", o[1].Failure, o[2].Failure, o[3].Result(),
			room.Used())
	}
}

func TestWithoutARegistrationAMaskedRuleIsAFailure(t *testing.T) {
	rule := func(version, resource string) string {
		return fmt.Sprintf("{apiGroups: [''], apiVersions: [%q], resources: [%q], operations: [CREATE]}", version,
			resource)
	}
	for rules, fails := range map[string]bool{
		rule("v2", "pods") + "," + rule("*", "*"):     true,
		rule("v1", "pods") + "," + rule("*", "*"):     false,
		rule("v2", "pods") + "," + rule("v1", "pods"): false,
		rule("v2", "nodes") + "," + rule("*", "*"):    false,
	} {
		result := decide(t, validate, captured(t, "pod-create"), fake.New("a", "rules: ["+rules+"]", allow))
		if result.Decision.Allowed() == fails {
			t.Errorf("%s: got %v", rules, result.Decision.Refusal)
		}
	}
}

func TestNoPatchSpoilsHousekeeping(t *testing.T) {
	r := captured(t, "pod-create")
	r.Request.Housekeeping = true
	var seen []*backendv1.Request
	result := decide(t, mutate, r, fake.New("a", "mutation: {takeBack: true}",
		fake.Recording(&seen, fake.Patching(`[{"op":"add","path":"/x","value":1}]`))))
	if len(result.Patch) > 0 || !result.Decision.Allowed() || !seen[0].GetHousekeeping() {
		t.Errorf("got %s", result.Patch.Bytes())
	}
}
