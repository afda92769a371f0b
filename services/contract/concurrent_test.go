package contract

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/services/sdk"
)

// lookingUp waits for outside data, for a time of which 64 are over 2 s.
func lookingUp(lock func() sync.Locker) sdk.Handler {
	return judging(namespaces, func(*corev1.Namespace) sdk.Verdict {
		held := lock()
		held.Lock()
		defer held.Unlock()
		time.Sleep(35 * time.Millisecond)
		return sdk.Allow()
	})
}

// A mix of requests gives the slow code only a few of the 64 calls, which then meet the deadline.
func TestCallsThatQueueAreFoundBesideQuickOnes(t *testing.T) {
	t.Parallel()
	tests := newWaitingTests(t)
	defer tests.wait()
	if !testing.Short() {
		tests.run("one lock around a lookup breaks no other obligation", func(t *testing.T) {
			var shared sync.Mutex
			wantBroken(t, lookingUp(func() sync.Locker { return &shared }), Options{}, "verdict.deadline")
		})
		tests.run("a lookup without that lock breaks none", func(t *testing.T) {
			wantBroken(t, lookingUp(func() sync.Locker { return new(sync.Mutex) }), Options{})
		})
	}

	quickPods := judging(onlyPods, func(*corev1.Pod) sdk.Verdict { return sdk.Allow() })
	quickDeployments := judging(deployments, func(*appsv1.Deployment) sdk.Verdict { return sdk.Allow() })
	for name, slowHandler := range map[string]func(lookUp func()) sdk.Handler{
		"one handler of three": func(lookUp func()) sdk.Handler {
			return judging(namespaces, func(*corev1.Namespace) sdk.Verdict {
				lookUp()
				return sdk.Allow()
			})
		},
		"one branch of a handler": func(lookUp func()) sdk.Handler {
			return judging(namespaces, func(namespace *corev1.Namespace) sdk.Verdict {
				if namespace.GenerateName != "" {
					lookUp()
				}
				return sdk.Allow()
			})
		},
	} {
		check := func(t *testing.T, lookUp func()) (*Report, string) {
			backend := sdk.New(quickPods, quickDeployments, slowHandler(lookUp))
			backend.Logger = slog.New(slog.DiscardHandler)
			return run(t, harness.Serve(t, backend).Target(), Options{Strict: true}, named("verdict.deadline"))
		}
		wait := func() { time.Sleep(60 * time.Millisecond) }

		tests.run(name+", with a lock", func(t *testing.T) {
			var lock sync.Mutex
			report, text := check(t, func() {
				lock.Lock()
				defer lock.Unlock()
				wait()
			})
			if report.Passed() {
				t.Fatalf("it passes:\n%s", text)
			}
			wantText(t, text, "of 64 calls at once took over 2s", "namespaces")
		})
		tests.run(name+", without a lock", func(t *testing.T) {
			if report, text := check(t, wait); !report.Passed() {
				t.Errorf("it fails:\n%s", text)
			}
		})
	}
}
