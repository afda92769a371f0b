// Package reconcile keeps the configured backends connected and described, and
// decides when a change of configuration takes effect.
package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

// Options are a Fleet's dependencies.
type Options struct {
	// Dial returns a client without waiting for the backend.
	Dial func(*apis.AdmissionBackend) (backend.Client, error)
	// Publish receives each new state, in order. It must be quick, and must not call the Fleet.
	Publish func(State)
	Log     *slog.Logger
}

// State is the fleet at one moment.
type State struct {
	// Backends are those in force, in Backend order.
	Backends []*backend.Backend
	// Ready is set once a configuration has taken full effect, and stays set.
	Ready bool
	// Pending is set while the latest configuration has not taken effect.
	Pending bool
	// Held says why a pending configuration cannot take effect. It is nil while
	// a backend's first answer is still awaited.
	Held error
}

// Fleet is the set of backends.
type Fleet struct {
	options Options
	ctx     context.Context
	stop    context.CancelFunc
	links   sync.WaitGroup
	news    func() // is called, under the lock, when a link has learnt something

	mu             sync.Mutex
	active, wanted map[string]*member
	ready          bool
}

// New returns an empty fleet, which publishes nothing before the first Set.
func New(options Options) *Fleet {
	ctx, stop := context.WithCancel(context.Background())
	f := &Fleet{options: options, ctx: ctx, stop: stop}
	f.news = f.advance
	return f
}

// Close ends every connection.
func (f *Fleet) Close() {
	f.stop()
	f.links.Wait()
}

// Set makes valid Backends the wanted configuration. It takes effect as a
// whole, once each backend has been asked to describe itself, the rules of
// each fail-closed one are known, and no changed one refuses its params.
func (f *Fleet) Set(configs []*apis.AdmissionBackend) {
	f.mu.Lock()
	defer f.mu.Unlock()
	replaced := f.wanted
	f.wanted = make(map[string]*member, len(configs))
	for _, c := range configs {
		f.wanted[c.Name] = &member{config: c, link: f.linkFor(c, f.active[c.Name], replaced[c.Name])}
	}
	f.retireUnused(replaced)
	f.advance()
}

func (f *Fleet) linkFor(c *apis.AdmissionBackend, active, pending *member) *link {
	for _, m := range []*member{active, pending} {
		if m != nil && sameLink(&m.config.Spec, &c.Spec) {
			return m.link
		}
	}
	return f.connect(c)
}

func (f *Fleet) retireUnused(members map[string]*member) {
	for name, m := range members {
		uses := func(other *member) bool { return other != nil && other.link == m.link }
		if !uses(f.active[name]) && !uses(f.wanted[name]) {
			m.retire()
		}
	}
}

// advance lets the wanted configuration take effect if it can, and publishes the result.
func (f *Fleet) advance() {
	asked, held := f.obstacles()
	state := State{Pending: !asked || held != nil}
	if asked {
		state.Held = held
	}
	// At the start there is nothing better to keep.
	if !state.Pending || !f.ready {
		replaced := f.active
		f.active = f.wanted
		for name, m := range f.active {
			// A backend that is down does not vanish from the rules.
			if old := replaced[name]; old != nil && f.ready && !m.described && m.description == nil {
				m.description = old.description
			}
		}
		f.retireUnused(replaced)
	}
	f.ready = f.ready || !state.Pending
	state.Ready = f.ready
	for _, m := range f.active {
		state.Backends = append(state.Backends, m.backend())
	}
	slices.SortFunc(state.Backends, backend.Compare)
	f.options.Publish(state)
}

// obstacles reports whether every wanted backend has been asked, and what the answers hold up.
func (f *Fleet) obstacles() (asked bool, held error) {
	asked = true
	for _, name := range slices.Sorted(maps.Keys(f.wanted)) {
		m, active := f.wanted[name], f.active[name]
		asked = asked && m.asked()
		unknown := m.config.Spec.FailsClosed() && !m.described && !m.config.Spec.Pinned()
		changed := f.ready && (active == nil || active.link != m.link)
		if unknown || changed && errors.Is(m.problem, backend.ErrRefused) {
			held = errors.Join(held, fmt.Errorf("backend %s: %w", name, m.problem))
		}
	}
	return asked, held
}
