package reconcile_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// slowClient takes a second to describe itself.
type slowClient struct {
	client
	open *atomic.Int32
}

func (slowClient) Describe(context.Context) (*backendv1.DescribeResponse, error) {
	time.Sleep(time.Second)
	return fake.Everything(), nil
}
func (c slowClient) Close() { c.open.Add(-1) }

func TestAnEditWaitsForItsDescriptionAndLeaksNoLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open atomic.Int32
		roster := reconcile.NewRoster(reconcile.Options{Log: slog.New(slog.DiscardHandler), Dial: func(*apis.AdmissionBackend) (backend.Client, error) {
			open.Add(1)
			return slowClient{open: &open}, nil
		}}, func() {})
		defer roster.Close()
		step := func(generation int64, params string, want int64) {
			t.Helper()
			standings := []reconcile.Standing{{Latest: fake.Config("a", "params: "+params)}}
			standings[0].Latest.Generation = generation
			roster.Step(standings, func(*backend.Backend) error { return nil })
			var got int64
			if b := standings[0].InForce; b != nil {
				got = b.Config.Generation
			}
			if got != want || standings[0].Asking != (want != generation) {
				t.Fatalf("generation %d is in force, want %d: %+v", got, want, standings[0])
			}
		}
		step(1, "one", 0)
		time.Sleep(2 * time.Second)
		step(1, "one", 1)
		step(2, "two", 1)
		step(3, "three", 1)
		time.Sleep(2 * time.Second)
		step(3, "three", 3)
		time.Sleep(time.Minute)
		if open.Load() != 1 {
			t.Errorf("%d links are open, want 1", open.Load())
		}
		roster.Step(nil, nil)
		if time.Sleep(time.Minute); open.Load() != 0 {
			t.Errorf("%d links outlive their Backend", open.Load())
		}
	})
}

func TestAReplicaThatCannotReachABackendFollowsTheStatus(t *testing.T) {
	roster := reconcile.NewRoster(reconcile.Options{Log: slog.New(slog.DiscardHandler), Dial: func(*apis.AdmissionBackend) (backend.Client, error) { return nil, errors.New("unreachable") }}, func() {})
	defer roster.Close()
	step := func(status apis.Status) *backend.Backend {
		standings := []reconcile.Standing{{Latest: fake.Config("a", "")}}
		standings[0].Latest.Status = status
		roster.Step(standings, func(*backend.Backend) error { return nil })
		return standings[0].InForce
	}
	if b := step(apis.Status{}); b != nil {
		t.Fatalf("routed before it was ever described: %+v", b)
	}
	for _, resource := range []string{"pods", "secrets"} {
		told := fake.Everything()
		told.Rules[0].Resources = []string{resource}
		b := step(apis.Status{Applied: &apis.Applied{Spec: fake.Config("a", "").Spec}, Description: apis.NewDescription(told)})
		if b == nil || !b.Blocked || b.Rules[0].GetResources()[0] != resource {
			t.Fatalf("want a blocked backend for %s, got %+v", resource, b)
		}
	}
}
