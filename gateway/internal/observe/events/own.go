package events

import (
	"cmp"
	"context"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/webhook"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
)

// AdmitOwn returns a decider that admits the gateway's own Events without calling a backend. One with a wildcard
// rule would otherwise refuse the very Events that tell of its denials or of its outage.
func AdmitOwn(next webhook.Decider, isSelf func(username string) bool) webhook.Decider {
	return ownEvents{next, isSelf}
}

type ownEvents struct {
	next   webhook.Decider
	isSelf func(username string) bool
}

func (d ownEvents) Decide(
	ctx context.Context, route routing.Route, r *review.Review, budget time.Duration,
) (*dispatch.Result, error) {
	if isEvent(r.Request) && d.isSelf(r.Request.GetUserInfo().GetUsername()) && componentOf(r.Object) == Component {
		return &dispatch.Result{Route: route, Review: r, Object: r.Object}, nil
	}
	return d.next.Decide(ctx, route, r, budget)
}

// componentOf returns the source of an Event, which has another name in the group events.k8s.io.
func componentOf(event *jsondoc.Value) string {
	return cmp.Or(event.Get("source"), event.Get("deprecatedSource")).Get("component").Text()
}
