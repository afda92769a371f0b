package dispatch

import (
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/backend"
	"github.com/admitgate/admitgate/gateway/internal/config"
	"github.com/admitgate/admitgate/gateway/internal/match"
	"github.com/admitgate/admitgate/gateway/internal/takeback"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
)

// beginTakeBack takes the mutators' earlier additions out of the object, before any of them runs.
func (c *chain) beginTakeBack(all, covering []*backend.Backend) {
	// An excluded user, too, must not be able to store a record of their own making.
	owners := slices.DeleteFunc(slices.Clone(all), func(b *backend.Backend) bool {
		return !b.Config.Spec.Mutation.TakeBack || b.Known() && b.Matcher.Covers(c.review.Request) == match.Rules
	})
	if len(owners) == 0 {
		return
	}
	if c.takeBack = takeback.Begin(c.review); c.takeBack == nil {
		return
	}
	for _, b := range owners {
		if !c.takesBack(b) || !slices.Contains(covering, b) {
			c.takeBack.Leave(b.Name())
			continue
		}
		selects := func(object *jsondoc.Value) bool {
			skip, _ := b.Matcher.Selects(withoutOldObject(c.review).WithObject(object), b.Include, &c.lookups)
			return skip == ""
		}
		selected := selects(c.review.Object)
		c.setObject(c.takeBack.Take(b.Name(), c.review.Object, func(taken *jsondoc.Value) bool { return !selected || selects(taken) }))
		if c.result.Route.Backend != "" && b.Config.Spec.Mutation.Reinvoke {
			c.takeBack.Resume(b.Name(), c.review.Object)
		}
	}
}

func (c *chain) takesBack(b *backend.Backend) bool {
	return c.takeBack != nil && b.Config.Spec.Mutation.TakeBack && b.Mode == config.Enforce
}

func withoutOldObject(r *review.Review) *review.Review {
	next := *r
	next.OldObject = nil
	return &next
}
