package chain

import (
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/takeback"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
)

// beginTakeBack takes the mutators' earlier additions out of the object, before any of them runs.
func (r *run) beginTakeBack(covering []*backend.Backend) {
	// An excluded user, too, must not be able to store a record of their own making.
	owners := slices.DeleteFunc(slices.Clone(r.Mutators), func(b *backend.Backend) bool {
		return !b.Mutation.TakeBack || b.Known() && b.Matcher.Covers(r.document.Request()) == match.Rules
	})
	later := r.laterOwners()
	if len(owners)+len(later) == 0 {
		return
	}
	r.takeBack = takeback.Begin(r.document.Review())
	if r.takeBack == nil {
		return
	}
	for _, b := range later {
		r.takeBack.DropForgedEntries(b.Name())
	}
	// Last first, so that a list is empty when the turn of the one that made it comes.
	for _, b := range slices.Backward(owners) {
		selects := func(object *jsondoc.Value) bool {
			skip, _ := r.document.Selects(b, withoutOldObject(r.document.Review()).WithObject(object))
			return skip == ""
		}
		switch called := slices.Contains(covering, b); {
		case r.takesBack(b) && r.repeats(b):
			r.takeBack.Continue(b.Name())
		case !r.takesBack(b), !called && b.Known():
			r.takeBack.Leave(b.Name())
		case !called && selects(r.object()): // it has been down since the gateway started
			r.document.SetObject(r.takeBack.Restore(b.Name(), r.object()))
		default:
			selected := selects(r.object())
			r.document.SetObject(r.takeBack.Take(b.Name(), r.object(), func(taken *jsondoc.Value) bool {
				return !selected || selects(taken)
			}))
			if r.mayRepeat(b) {
				r.takeBack.Resume(b.Name(), r.object())
			}
		}
	}
}

// repeats reports whether b has already run on the shared route in this same write. To take its additions back
// again would also remove what later mutators have written into them.
func (r *run) repeats(b *backend.Backend) bool {
	return r.Route.Backend != "" && routing.Repeats(b)
}

// mayRepeat reports whether b may have run before in this same write: the
// apiserver reinvokes it, or it is moving between the shared route and its own.
func (r *run) mayRepeat(b *backend.Backend) bool {
	return r.Route.Backend != "" && (b.Mutation.Reinvoke || b.Shared)
}

// laterOwners returns the backends that take back on a route that the apiserver
// has not called yet, if the object has a record that could name them.
func (r *run) laterOwners() (later []*backend.Backend) {
	if !takeback.Recorded(r.object()) || slices.ContainsFunc(r.Mutators, r.mayRepeat) {
		return nil
	}
	for _, route := range slices.Backward(r.Table.Routes(routing.Mutate)) {
		if route == r.Route {
			return later
		}
		for _, b := range r.Table.On(route, r.document.Review()) {
			// One that is moving runs on both its routes, and counts for the shared one.
			if b.Shared == (route.Backend == "") && b.Mutation.TakeBack && !slices.Contains(r.Mutators, b) {
				later = append(later, b)
			}
		}
	}
	return nil
}

// endTakeBack writes the record. Without room for it, the mutators that added something say so.
func (r *run) endTakeBack() {
	object, fits := r.takeBack.End(r.object())
	r.document.SetObject(object)
	for i := range r.outcomes {
		if o := &r.outcomes[i]; !fits && slices.Contains(r.recorded, o.Backend) &&
			o.Result() == verdict.Patched {
			o.Verdict = withWarnings(o.Verdict,
				"the take-back record is too large to store, so these additions will not be updated or removed")
		}
	}
}

func (r *run) takesBack(b *backend.Backend) bool {
	return r.takeBack != nil && b.Mutation.TakeBack && b.Mode == apis.Enforce
}

func withoutOldObject(r *review.Review) *review.Review {
	next := *r
	next.OldObject = nil
	return &next
}
