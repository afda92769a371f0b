package routing

import (
	"fmt"
	"slices"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/rules"
)

// Place takes backends in Backend order, and returns each where a registration puts it. A backend is dedicated
// if its spec asks for that, if versionConflicts names it, or if it must follow a dedicated mutator that runs after
// the shared ones. For the last case, orderConflicts gives the reason by the backend's name.
func Place(
	backends []*backend.Backend, versionConflicts map[string]string,
) (placed []*backend.Backend, orderConflicts map[string]string) {
	var order mutatorOrder
	orderConflicts = map[string]string{}
	for _, b := range backends {
		dedicated := b.AsksDedicated || versionConflicts[b.Name()] != ""
		if earlier := order.mustFollow(b); earlier != nil && !dedicated {
			dedicated = true
			orderConflicts[b.Name()] = fmt.Sprintf(
				"its order puts it after the dedicated mutator %s, which follows the shared %s",
				earlier.Name(), order.firstShared.Name())
		}
		b = b.Placed(!dedicated, dedicated)
		order.add(b)
		placed = append(placed, b)
	}
	return placed, orderConflicts
}

// Dedicate returns a backend on its own routes alone.
func Dedicate(b *backend.Backend) *backend.Backend {
	return b.Placed(false, true)
}

// Share returns a backend on the shared routes alone.
func Share(b *backend.Backend) *backend.Backend {
	return b.Placed(true, false)
}

// Moving returns a dedicated backend that still runs on the shared routes too,
// because the apiserver may not call its own yet.
func Moving(b *backend.Backend) *backend.Backend {
	return b.Placed(true, true)
}

// mutatorOrder holds the mutators that have been placed so far.
type mutatorOrder struct {
	firstShared *backend.Backend
	// dedicated leaves out those that cannot change the object, since nobody has to wait for them.
	dedicated []*backend.Backend
}

func (o *mutatorOrder) add(b *backend.Backend) {
	if !b.Plays(Mutate) {
		return
	}
	if o.firstShared == nil && anchorsOrder(b) {
		o.firstShared = b
	}
	if b.Dedicated && b.Mode == apis.Enforce {
		o.dedicated = append(o.dedicated, b)
	}
}

// mustFollow returns a dedicated mutator that runs after the shared ones and must run before b, or nil.
// The shared mutators run in one call, so b cannot be among them.
func (o *mutatorOrder) mustFollow(b *backend.Backend) *backend.Backend {
	if !b.Plays(Mutate) {
		return nil
	}
	for _, other := range o.dedicated {
		if other.Order < b.Order && rules.Overlap(other.Rules, b.Rules) && !isEarly(other, o.firstShared) {
			return other
		}
	}
	return nil
}

// SplitMutators takes backends in Backend order, and returns the dedicated mutators
// that the apiserver must call before the shared ones, and those that it calls
// after. Among those of one order, the shared ones come first.
func SplitMutators(backends []*backend.Backend) (early, late []*backend.Backend) {
	first := slices.IndexFunc(backends, anchorsOrder)
	if first < 0 { // Any shared mutators are in Audit mode, so their place changes no decision.
		first = slices.IndexFunc(backends, func(b *backend.Backend) bool { return b.Plays(Mutate) && !b.Dedicated })
	}
	for _, b := range backends {
		if !b.Dedicated || !b.MayPlay(Mutate) {
			continue
		}
		if first >= 0 && isEarly(b, backends[first]) {
			early = append(early, b)
		} else {
			late = append(late, b)
		}
	}
	return early, late
}

// Repeats reports whether b is a shared mutator that the apiserver also calls on its own route, after all the gateway's
// other mutators. The apiserver can reinvoke that route for a later webhook without running the shared ones again.
// b stays among those for its first call, so its order and its conflicts with them hold.
func Repeats(b *backend.Backend) bool {
	return b.Kind == backend.Plain && b.Plays(Mutate) && !b.Dedicated && b.Mutation.Reinvoke && b.Mode == apis.Enforce
}

// TimeOnAllRoutes returns the time that all calls of a mutator for one write can take. For a template's Pod they are
// all within one review.
func TimeOnAllRoutes(b *backend.Backend) time.Duration {
	if Repeats(b) {
		return 2 * b.TimeInChain()
	}
	return b.TimeInChain()
}

// anchorsOrder reports whether b is a shared mutator around which the dedicated ones are arranged.
// One in Audit mode is not, since adding it must not move the mutators that decide.
func anchorsOrder(b *backend.Backend) bool {
	return b.Plays(Mutate) && !b.Dedicated && b.Mode != apis.Audit
}

func isEarly(dedicated, firstShared *backend.Backend) bool {
	return firstShared == nil || dedicated.Order < firstShared.Order
}
