package why

import (
	"strings"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/observe/events"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
)

// The apiserver sends several reviews for one write, and nothing in them identifies that write. A refusal that follows
// a call which failed open may thus be of the same write, or of the same user's next one, such as a sibling Pod.
// So a refusal only marks such a call, and never hides it. The jq command in docs/monitoring.md has the same rule.
const (
	// skew is how far apart the times of simultaneous calls can be, as the replicas' clocks differ.
	skew = time.Second
	// longestWrite is above the 34 s after which the apiserver ends a write.
	longestWrite = 35 * time.Second
	// callsOfAWrite is how often the apiserver can call one route for a write, since it may reinvoke a mutator.
	callsOfAWrite = 2
)

// itemsOf merges the records, and counts in each that failed open the calls whose write may have been refused.
func itemsOf(records []*events.Record) (items []Item) {
	refusals := map[events.Write][]calls{}
	for _, r := range records {
		if r.Result != events.FailedOpen {
			refusals[r.Write] = append(refusals[r.Write], callsOf(r)...)
		}
	}
	// This comes before the merge, which loses the period of each Event's unlisted calls.
	inDoubt := map[events.Key]int32{}
	for _, r := range records {
		if r.Result == events.FailedOpen {
			for _, open := range callsOf(r) {
				inDoubt[r.Key()] += open.countInDoubt(refusals[r.Write])
			}
		}
	}
	for _, r := range merge(records) {
		r.Calls = nil
		items = append(items, Item{Record: *r, MayHaveBeenRefused: min(inDoubt[r.Key()], r.Count)})
	}
	return items
}

// calls is one call that an Event lists, or all the older ones that it only counts.
type calls struct {
	route    string
	count    int32
	from, to time.Time
	// revision is known only if the call is listed.
	listed   bool
	revision string
}

func callsOf(r *events.Record) (all []calls) {
	for _, call := range r.Calls {
		at := time.UnixMilli(call.At)
		all = append(all, calls{route: r.Route, count: 1, from: at, to: at, listed: true, revision: call.Revision})
	}
	if unlisted := r.Count - int32(len(r.Calls)); unlisted > 0 {
		// First is when a review ended, and a call's time may be the start of its review.
		older := calls{route: r.Route, count: unlisted, from: r.First.Add(-longestWrite), to: r.Last}
		if len(all) > 0 {
			older.to = all[0].to
		}
		all = append(all, older)
	}
	return all
}

// countInDoubt returns how many of these calls, which failed open, can belong to a write with one of the refusals.
func (c calls) countInDoubt(refusals []calls) int32 {
	var count int64
	for _, refusal := range refusals {
		if c.canShareWriteWith(refusal) {
			count += callsOfAWrite * int64(refusal.count)
		}
		if count >= int64(c.count) {
			return c.count
		}
	}
	return int32(count)
}

// canShareWriteWith follows the order of a write's calls. Any route can follow a mutating one, even that route itself.
// The validating routes come last, start together, and are each called once.
func (c calls) canShareWriteWith(refusal calls) bool {
	if c.listed && refusal.listed && c.revision != refusal.revision || !refusal.to.After(c.from.Add(-skew)) {
		return false
	}
	if c.isMutating() {
		return refusal.from.Before(c.to.Add(longestWrite))
	}
	return !refusal.isMutating() && refusal.route != c.route && refusal.from.Before(c.to.Add(skew))
}

func (c calls) isMutating() bool {
	return strings.HasPrefix(c.route, routing.Route{Role: routing.Mutate}.Phase())
}
