package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/registration"
	"github.com/admitgate/admitgate/gateway/internal/control/timing"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

const (
	// discoverEvery bounds how long a new version of a resource goes unnoticed.
	discoverEvery = 5 * time.Second
	tryAgainAfter = time.Second
	// A refusal can end without a change of the backend, as when an admission policy is relaxed.
	repeatRefusalsEvery = 30 * time.Second
	// One step makes at most trialsInStep trials, and trialsAtOnce of them at a time.
	trialsInStep, trialsAtOnce = 50, 4
)

// trials reads discovery and makes the dry runs in a loop of its own, so that no activation waits for the apiserver.
type trials struct {
	registration *registration.Registration
	discovery    *registration.Discovery
	log          *slog.Logger
	loop         kube.Loop
	changed      func()

	mu        sync.Mutex
	resources *registration.Resources
	wanted    map[string]*backend.Backend
	results   map[string]error
	// refusalsRepeated is when the refused trials were last made again.
	refusalsRepeated time.Time
}

// answers returns nil resources until discovery has been read.
func (t *trials) answers() (*registration.Resources, map[string]error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.resources, maps.Clone(t.results)
}

// keep asks for the wanted trials, and forgets all others.
func (t *trials) keep(wanted map[string]*backend.Backend) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range wanted {
		if t.wanted[key] == nil {
			t.loop.Wake()
		}
	}
	t.wanted = wanted
	maps.DeleteFunc(t.results, func(key string, _ error) bool { return wanted[key] == nil })
}

func (t *trials) run(ctx context.Context) {
	t.loop.Run(ctx, t.step)
}

func (t *trials) step(ctx context.Context) time.Duration {
	open := t.unanswered()
	// Discovery is read first, since a new Backend may have come with its CRD.
	err := t.discover(ctx)
	var group errgroup.Group
	group.SetLimit(trialsAtOnce)
	for key, b := range open {
		group.Go(func() error { return t.try(ctx, key, b) })
	}
	if errors.Join(err, group.Wait()) != nil {
		return tryAgainAfter
	}
	if len(open) == trialsInStep {
		t.loop.Wake()
	}
	return timing.Scaled(discoverEvery)
}

// unanswered returns some of the trials that the apiserver has yet to answer, and now and then those that it refused.
func (t *trials) unanswered() map[string]*backend.Backend {
	t.mu.Lock()
	defer t.mu.Unlock()
	repeatsRefusals := time.Since(t.refusalsRepeated) >= timing.Scaled(repeatRefusalsEvery)
	if repeatsRefusals {
		t.refusalsRepeated = time.Now()
	}
	open := map[string]*backend.Backend{}
	for key, b := range t.wanted {
		result, made := t.results[key]
		isDue := !made || errors.Is(result, registration.ErrUntried) || repeatsRefusals && result != nil
		if isDue && len(open) < trialsInStep {
			open[key] = b
		}
	}
	return open
}

func (t *trials) discover(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kube.StepTimeout/2)
	defer cancel()
	resources, err := t.discovery.Read(ctx)
	if err != nil && !errors.Is(err, context.Canceled) {
		t.log.Error("discovery failed: keeping the last good state", "cause", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if resources != t.resources {
		t.resources = resources
		t.changed()
	}
	return err
}

// try returns an error if the trial must be made again.
func (t *trials) try(ctx context.Context, key string, b *backend.Backend) error {
	result := t.registration.Try(ctx, b)
	t.mu.Lock()
	defer t.mu.Unlock()
	before, made := t.results[key]
	if errors.Is(before, registration.ErrEntryRefused) && errors.Is(result, registration.ErrUntried) {
		return nil // The refusal stands until the apiserver answers otherwise.
	}
	if !made || fmt.Sprint(before) != fmt.Sprint(result) {
		t.results[key] = result
		t.changed()
	}
	if errors.Is(result, registration.ErrUntried) {
		return result
	}
	return nil
}
