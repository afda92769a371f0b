package conditions_test

import (
	"testing"

	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/conditions"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/review"
)

func TestAMutatorIsLeftOutOnlyForAConditionThatIsFalseForTheRealPod(t *testing.T) {
	pod, err := review.Parse(harness.Captured(t, "pod-create"))
	harness.Check(t, err)
	pod.Request.DryRun = true
	mutators := conditions.NewPodMutators(nil)
	for expression, want := range map[string]bool{
		"object.kind == 'Job'": true,
		"object.kind == 'Pod'": false,
		"!request.dryRun":      false,
		"object.absent == 1":   false,
		"no expression":        false,

		"authorizer.path('/').check('get').allowed()": false,
	} {
		mutator := fake.New("m", `matchConditions: [{name: a, expression: "`+expression+`"}]`, nil)
		for range 2 { // The second time its conditions come from the cache.
			if got := mutators.Skips(mutator, pod); got != want {
				t.Errorf("%s: skipped is %t", expression, got)
			}
		}
	}
}
