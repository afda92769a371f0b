package scan

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// teamServer answers each call after some time, with some findings.
type teamServer struct {
	took     time.Duration
	findings int
}

func (s teamServer) Call(context.Context, backendv1.Role, *backendv1.Request) (backend.Reply, *verdict.Failure) {
	time.Sleep(s.took)
	findings := slices.Repeat([]*backendv1.Finding{{}}, s.findings)
	return backend.Reply{Verdict: &backendv1.Verdict{Findings: findings}}, nil
}

func TestOnlyACostlyBindingUsesUpItsRation(t *testing.T) {
	const calls = 20_000
	for server, want := range map[teamServer]int{
		{took: 10 * time.Millisecond}: calls, {took: time.Second}: 123, {findings: 1000}: 17,
	} {
		synctest.Test(t, func(t *testing.T) {
			caller := &rationedCaller{next: server}
			answered := 0
			for range calls {
				if _, failure := caller.Call(t.Context(), routing.Validate, nil); failure == nil {
					answered++
				}
			}
			if answered != want {
				t.Errorf("%+v got %d calls, and not %d", server, answered, want)
			}
		})
	}
}
