package verdict_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestHelpFollowsEachTextThatTellsOfARefusal(t *testing.T) {
	enforcing := verdict.Policy{Backend: "a", Mode: apis.Enforce, FailsClosed: true, Help: "ask #ops"}
	warning := verdict.Policy{Backend: "a", Mode: apis.Warn, Help: "ask #ops"}
	invalid := &backendv1.Verdict{Result: &backendv1.Verdict_Deny{Deny: &backendv1.Deny{
		Message: "no", Code: 422, Reason: "Invalid", Details: &backendv1.StatusDetails{Name: "x"},
	}}}
	for name, c := range map[string]struct {
		outcome verdict.Outcome
		want    int
	}{
		"a denial and its cause": {verdict.Outcome{Policy: enforcing, Verdict: invalid}, 2},
		"a failure":              {verdict.Outcome{Policy: enforcing, Failure: &verdict.Failure{Reason: "no"}}, 1},
		"a warning":              {verdict.Outcome{Policy: warning, Verdict: invalid}, 1},
	} {
		decision := verdict.Decide(backendv1.Role_ROLE_VALIDATOR, []verdict.Outcome{c.outcome})
		text := fmt.Sprint(decision.Refusal, decision.Warnings)
		if got := strings.Count(text, "no (help: ask #ops)"); got != c.want {
			t.Errorf("%s: the help is %d times in %s", name, got, text)
		}
	}
}
