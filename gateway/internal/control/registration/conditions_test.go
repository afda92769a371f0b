package registration

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
)

// many returns n items for a YAML list.
func many(format string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ", ")
}

func ruleFor(groups, resources string) string {
	return "rules: [{apiGroups: [" + groups + "], apiVersions: [v1], operations: [CREATE], resources: [" + resources +
		"]}]"
}

func TestLargeRulesMakeConditionsWithinTheLimits(t *testing.T) {
	const n = 10_000
	large := ruleFor("z", "leases, "+many("managedresource%ds", n))
	if err := checkConditionSize(fake.New("a", large, nil).Rules); err != nil {
		t.Fatal(err)
	}
	named := 0
	for _, e := range planOf(large, "", "mode: Warn").entries[phases[1]] {
		if len(e.MatchConditions) > 64 {
			t.Errorf("%s has %d conditions", e.Name, len(e.MatchConditions))
		}
		for _, c := range e.MatchConditions {
			if named += strings.Count(c.Expression, "managedresource"); len(c.Expression) > 100_000 {
				t.Errorf("%s of %s has %d bytes", c.Name, e.Name, len(c.Expression))
			}
		}
	}
	if named != n {
		t.Errorf("the conditions name %d resources, want %d", named, n)
	}
}

func TestRulesThatCannotFitAreRefused(t *testing.T) {
	for name, fields := range map[string]string{
		"resources":        ruleFor("z", many("managedresource%ds", 30_000)),
		"groups":           ruleFor(many("group%d.example.com", 5000), "things"),
		"exempt resources": ruleFor(`""`, many("nodes/part%d", 1000)),
	} {
		if err := new(Registration).Try(t.Context(), fake.New("a", fields, nil)); !errors.Is(err, ErrEntryRefused) ||
			!strings.Contains(err.Error(), "too large") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
