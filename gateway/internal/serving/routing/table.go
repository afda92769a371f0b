package routing

import (
	"cmp"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Table lists the backends of each route. It never changes.
type Table struct {
	// backends has every known route, with its plain backends in Backend order.
	backends map[Route][]*backend.Backend
	indexes  map[Route]*index
	bindings map[namespacedRoute][]*backend.Backend
	// shadows are listed by the name of the backend that they shadow.
	shadows map[string][]*backend.Backend
	called  []*backend.Backend
	named   map[string]*backend.Backend
	routes  []Route

	// all and routesOf are what the table was made from.
	all      []*backend.Backend
	routesOf func(*backend.Backend) []Route
}

type namespacedRoute struct {
	namespace string
	route     Route
}

// NewTable returns the table of a gateway whose webhook configurations somebody writes by hand.
// The backends must be placed, and those of each kind must be in Backend order.
func NewTable(backends []*backend.Backend) *Table {
	return newTable(backends, placedRoutes)
}

// NewRegisteredTable returns the table of a gateway that registers itself. A shared backend answers on its own routes
// too, so that the leader can give it an entry before this replica knows. The removed routes allow everything.
func NewRegisteredTable(backends []*backend.Backend, removed []Route) *Table {
	converted := make([]*backend.Backend, len(backends))
	for i, b := range backends {
		converted[i] = b.WithConvertingEntries()
	}
	t := newTable(converted, func(b *backend.Backend) []Route { return placedRoutes(b.Placed(b.Shared, true)) })
	for _, route := range removed {
		t.addRoute(route)
	}
	return t
}

func newTable(backends []*backend.Backend, routesOf func(*backend.Backend) []Route) *Table {
	t := &Table{
		backends: map[Route][]*backend.Backend{},
		indexes:  map[Route]*index{},
		bindings: map[namespacedRoute][]*backend.Backend{},
		shadows:  map[string][]*backend.Backend{},
		all:      backends,
		routesOf: routesOf,
	}
	var registered []*backend.Backend
	for _, b := range backends {
		switch b.Kind {
		case backend.Plain:
			for _, route := range routesOf(b) {
				t.backends[route] = append(t.backends[route], b)
			}
			registered = append(registered, b)
			t.called = append(t.called, b)
		case backend.Offer:
			for _, route := range routesOf(b) {
				t.addRoute(route)
			}
			registered = append(registered, b)
		case backend.Binding:
			for _, route := range routesOf(b) {
				key := namespacedRoute{b.Namespace, route}
				t.bindings[key] = append(t.bindings[key], b)
			}
			t.called = append(t.called, b)
		case backend.Shadow:
			t.shadows[b.ShadowOf] = append(t.shadows[b.ShadowOf], b)
		}
	}
	t.named = make(map[string]*backend.Backend, len(t.called))
	for _, b := range t.called {
		t.named[b.Name()] = b
	}
	for _, shared := range []Route{{Role: Mutate}, {Role: Validate}} {
		t.addRoute(shared)
		t.indexes[shared] = newIndex(shared.Role, t.backends[shared])
	}
	t.routes = routesInOrder(registered)
	return t
}

// Named returns the backend with a name among those that are Called, or nil.
func (t *Table) Named(name string) *backend.Backend {
	return t.named[name]
}

// Map returns a table with each backend as change returns it, and without those for which that is nil.
func (t *Table) Map(change func(*backend.Backend) *backend.Backend) *Table {
	var changed []*backend.Backend
	for _, b := range t.all {
		if b = change(b); b != nil {
			changed = append(changed, b)
		}
	}
	return newTable(changed, t.routesOf)
}

func (t *Table) addRoute(route Route) {
	if !t.Has(route) {
		t.backends[route] = nil
	}
}

// placedRoutes returns the routes of a backend's placement. Those of a binding are its offer's.
func placedRoutes(b *backend.Backend) (routes []Route) {
	for _, role := range []backendv1.Role{Mutate, Validate} {
		if b.MayPlay(role) && b.Shared {
			routes = append(routes, Route{Role: role})
		}
		if b.MayPlay(role) && b.Dedicated || role == Mutate && Repeats(b) {
			routes = append(routes, Route{Role: role, Backend: cmp.Or(b.Offer, b.Name())})
		}
	}
	return routes
}

func routesInOrder(backends []*backend.Backend) []Route {
	var routes []Route
	addDedicated := func(role backendv1.Role, backends []*backend.Backend) {
		for _, b := range backends {
			if b.Dedicated && b.MayPlay(role) {
				routes = append(routes, Route{Role: role, Backend: b.Name()})
			}
		}
	}
	early, late := SplitMutators(backends)
	addDedicated(Mutate, early)
	routes = append(routes, Route{Role: Mutate})
	addDedicated(Mutate, late)
	for _, b := range backends {
		if Repeats(b) {
			routes = append(routes, Route{Role: Mutate, Backend: b.Name()})
		}
	}
	routes = append(routes, Route{Role: Validate})
	addDedicated(Validate, backends)
	return routes
}

// Has reports whether the route is known. It may have no backend.
func (t *Table) Has(route Route) bool {
	_, known := t.backends[route]
	return known
}

// Routes returns the routes of a phase, in the order in which the apiserver first calls them.
func (t *Table) Routes(role backendv1.Role) (routes []Route) {
	for _, route := range t.routes {
		if route.Role == role {
			routes = append(routes, route)
		}
	}
	return routes
}

// On returns the backends of a route in Backend order, and after them the bindings of the review's namespace.
// The caller must not change the result.
func (t *Table) On(route Route, r *review.Review) []*backend.Backend {
	return t.withBindings(t.backends[route], route, r)
}

// Candidates is On without the backends of which an index knows that they do not match the review.
func (t *Table) Candidates(route Route, r *review.Review) []*backend.Backend {
	if x := t.indexes[route]; x != nil {
		return t.withBindings(x.candidates(r), route, r)
	}
	return t.On(route, r)
}

func (t *Table) withBindings(backends []*backend.Backend, route Route, r *review.Review) []*backend.Backend {
	if bindings := t.bindings[namespacedRoute{r.Request.GetNamespace(), route}]; len(bindings) > 0 {
		return slices.Concat(backends, bindings)
	}
	return backends
}

// Called returns every backend that a route can call: the plain ones and the bindings.
func (t *Table) Called() []*backend.Backend {
	return t.called
}

// ShadowsOf returns the shadows of a backend.
func (t *Table) ShadowsOf(b *backend.Backend) []*backend.Backend {
	return t.shadows[b.Name()]
}
