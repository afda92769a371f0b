package why

import (
	"slices"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/observe/events"
)

// A refusal can belong to the same write as a call that failed open if it is at most this much earlier or later.
// Validating calls start together, give or take the replicas' clocks. The apiserver ends a write after 34 s.
// The jq command in docs/monitoring.md applies the same rule to the decision log.
const earlierBy, laterBy = time.Second, 35 * time.Second

// withoutRefusedWrites takes out of the records that failed open each write that another call then refused.
func withoutRefusedWrites(records []*events.Record) []*events.Record {
	refusals := map[events.Write][]*events.Record{}
	for _, r := range records {
		if r.Result != events.FailedOpen {
			refusals[r.Write] = append(refusals[r.Write], r)
		}
	}
	for _, r := range records {
		if r.Result == events.FailedOpen {
			r.Count -= countRefused(r, refusals[r.Write])
		}
	}
	return slices.DeleteFunc(records, func(r *events.Record) bool { return r.Count <= 0 })
}

// countRefused returns how many of a record's calls are the nearest to some refusal. Several refusals of one write
// thus count once. A refusal on the record's own route is of another write, since that route allowed this one.
func countRefused(open *events.Record, refusals []*events.Record) int32 {
	refused := map[int]bool{}
	for _, refusal := range refusals {
		for _, call := range refusal.Calls {
			if i := nearest(open.Calls, call); i >= 0 && refusal.Route != open.Route {
				refused[i] = true
			}
		}
	}
	return int32(len(refused))
}

// nearest returns the index of the call that most likely belongs to the same write as a refusal, or -1.
func nearest(calls []events.Call, refusal events.Call) int {
	best, least := -1, laterBy
	for i, call := range calls {
		later := time.UnixMilli(refusal.At).Sub(time.UnixMilli(call.At))
		if call.Revision == refusal.Revision && later > -earlierBy && later.Abs() < least {
			best, least = i, later.Abs()
		}
	}
	return best
}
