// Package leader runs the two loops of a gateway in a cluster. On every
// replica one turns Backends into routes; on the leader the other writes.
package leader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/registration"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

const (
	// stepTimeout bounds what one pass of a loop asks of the apiserver.
	stepTimeout = 10 * time.Second
	retryEvery  = time.Second
	// moveEvery is the pause while a backend changes its entry.
	moveEvery = 100 * time.Millisecond
)

// Controller needs a Store and a Roster, or Files and a Router, or all but Files.
type Controller struct {
	// Name is the gateway's registration name.
	Name string
	Log  *slog.Logger
	// Wake must be told of all news from the parts below.
	Wake kube.Signal

	Store  *source.Store
	Roster *reconcile.Roster
	// Files returns the state of a fleet that is fed from files, or nil.
	Files func() *reconcile.State

	Router   *registration.Router
	CABundle func() ([]byte, error)

	// Publish puts a state in force. The vacant backends only keep routes open.
	Publish func(state reconcile.State, vacant []*backend.Backend)
	// Published wakes the leader's loop.
	Published kube.Signal

	latest atomic.Pointer[snapshot] // nil until the gateway is ready
	logged map[string]string
	warned registration.Routes
}

// snapshot is what a replica routes by.
type snapshot struct {
	standings []reconcile.Standing
	routes    registration.Routes
}

// Run keeps the routes current until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	for pause := time.Duration(0); c.Wake.Wait(ctx, pause); {
		pause = c.step(ctx)
	}
}

func (c *Controller) step(ctx context.Context) (pause time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	vet := func(*backend.Backend) error { return nil }
	if c.Router != nil {
		vet = func(b *backend.Backend) error { return c.Router.Vet(ctx, b) }
	}
	source := c.fromCluster
	if c.Files != nil {
		source = c.fromFiles
	}
	standings, state := source(vet)
	if state == nil {
		return retryEvery
	}

	next, names, held := &snapshot{standings: standings}, map[string]bool{}, map[string]string{}
	pause, state.Backends = registration.DiscoverEvery, nil
	for _, s := range standings {
		if names[s.Latest.Name] = true; s.InForce != nil {
			state.Backends = append(state.Backends, s.InForce)
		}
		if s.Held != nil && !s.Asking {
			if held[s.Latest.Name] = s.Held.Error(); held[s.Latest.Name] != c.logged[s.Latest.Name] {
				c.Log.Error("Backend not applied", "backend", s.Latest.Name, "keepsLastGood", s.InForce != nil, "cause", s.Held)
			}
			state.Pending, state.Held = true, errors.Join(state.Held, fmt.Errorf("backend %s: %w", s.Latest.Name, s.Held))
		}
		if errors.Is(s.Held, registration.ErrUntried) {
			pause = retryEvery
		}
	}
	c.logged = held
	slices.SortFunc(state.Backends, backend.Compare)
	if c.Router != nil {
		c.Router.Retain(names)
		var err error
		if next.routes, err = c.Router.Route(state.Backends); err != nil {
			if !errors.Is(err, registration.ErrNotRead) {
				c.Log.Error("cannot plan the registration", "cause", err)
			}
			return retryEvery
		}
		if state.Backends = next.routes.Backends; next.routes.Moving {
			pause = moveEvery
		}
		if next.routes.Suspended {
			state.Pending, state.Held = true, errors.Join(state.Held, registration.ErrSuspended)
		}
		c.warn(next.routes)
	}
	c.Publish(*state, next.routes.Vacant)
	if state.Ready {
		c.latest.Store(next)
		c.Published.Notify()
	}
	return pause
}

// warn logs, once, what leaves healthy backends without calls.
func (c *Controller) warn(routes registration.Routes) {
	if routes.Suspended && !c.warned.Suspended {
		c.Log.Error("admission is switched off", "cause", registration.ErrSuspended)
	}
	for name, lacking := range routes.Plan.Unserved {
		if c.warned.Plan == nil || !slices.Equal(lacking, c.warned.Plan.Unserved[name]) {
			c.Log.Warn("rules name what the cluster does not serve", "backend", name, "count", len(lacking), "first", lacking[0])
		}
	}
	c.warned = routes
}

// fromCluster has no state until each backend has been asked once: a replica
// that served before that would refuse what healthy fail-closed backends allow.
func (c *Controller) fromCluster(vet reconcile.Vet) ([]reconcile.Standing, *reconcile.State) {
	if !c.Store.Synced() {
		return nil, nil
	}
	standings := c.Store.Backends()
	c.Roster.Step(standings, vet)
	if c.latest.Load() == nil && slices.ContainsFunc(standings, func(s reconcile.Standing) bool { return s.Asking }) {
		return nil, nil
	}
	return standings, &reconcile.State{Ready: true}
}

// fromFiles vets what the fleet has put in force. A backend that fails keeps its
// last good scope. If it fails closed, all do: it may be meant to replace another.
// With nothing to keep, the gateway does not become ready, and so leaves an
// earlier registration as it is.
func (c *Controller) fromFiles(vet reconcile.Vet) (standings []reconcile.Standing, state *reconcile.State) {
	if state = c.Files(); state == nil {
		return nil, nil
	}
	state = new(*state)
	last, before := c.latest.Load(), map[string]*backend.Backend{}
	if last != nil {
		for _, s := range last.standings {
			before[s.Latest.Name] = s.InForce
		}
	}
	keepAll := false
	for _, b := range state.Backends {
		s := reconcile.Standing{Latest: b.Config, InForce: b}
		if b.Known() {
			s.Held = vet(b)
		}
		standings, keepAll = append(standings, s), keepAll || s.Held != nil && b.FailsClosed
	}
	for i, s := range standings {
		switch {
		case s.Held != nil && s.InForce.FailsClosed && last == nil:
			state.Ready = false
		case s.Held != nil, keepAll && last != nil:
			standings[i].InForce = reconnected(before[s.Latest.Name], state.Backends)
		}
		delete(before, s.Latest.Name)
	}
	for _, removed := range before {
		if keepAll && removed != nil {
			standings = append(standings, reconcile.Standing{Latest: removed.Config, InForce: reconnected(removed, state.Backends)})
		}
	}
	return standings, state
}

// reconnected gives an earlier backend, or nil, the connection that the fleet now has
// for it, even under a new name. The fleet closes the old one, so without that its calls fail.
func reconnected(good *backend.Backend, current []*backend.Backend) *backend.Backend {
	if good == nil {
		return nil
	}
	i := slices.IndexFunc(current, func(b *backend.Backend) bool { return b.Name() == good.Name() })
	if i < 0 {
		i = slices.IndexFunc(current, func(b *backend.Backend) bool { return reflect.DeepEqual(b.Config.Spec, good.Config.Spec) })
	}
	if i < 0 {
		return good
	}
	kept := *good
	kept.Caller, kept.Problem, kept.Blocked = current[i].Caller, current[i].Problem, current[i].Blocked
	return &kept
}
