package check

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/workload"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

const refusedBefore match.Skip = "the request was refused before its turn"

// turn is a backend in one phase.
type turn struct{ backend, phase string }

// skip is why a backend was not called in a phase.
type skip struct {
	turn
	why match.Skip
}

// skipsOf returns the skips of an item's results. If the item was refused,
// they include the backends whose turn in one of these roles never came.
func skipsOf(item *Item, results []*dispatch.Result, backends []*backend.Backend, roles []backendv1.Role) []skip {
	had := map[turn]bool{}
	for _, call := range item.Calls {
		had[turn{call.GetBackend(), call.GetPhase()}] = true
	}
	var skips []skip
	for _, result := range results {
		for _, skipped := range result.Skipped {
			// A mutator that is reinvoked comes up on more than one route.
			if t := (turn{skipped.Backend, result.Route.Phase()}); !had[t] {
				had[t] = true
				skips = append(skips, skip{t, skipped.Why})
			}
		}
	}
	if item.Allowed {
		return skips
	}
	for _, b := range backends {
		for _, role := range roles {
			if t := (turn{b.Name(), routing.Route{Role: role}.Phase()}); b.Plays(role) && !had[t] {
				skips = append(skips, skip{t, refusedBefore})
			}
		}
	}
	return skips
}

// leftOut returns a line for each backend that a selector, a condition or an exclusion has kept from an item or from
// the Pod of its template. The item must have its skips.
func (in *input) leftOut(ctx context.Context, item *Item) (texts []string) {
	judges := item.judges()
	template := workload.TemplateOf(item.review)
	for _, b := range in.gatewayFor(item.review.Request).reaching(item.review.Request) {
		i := slices.IndexFunc(item.Skipped, func(s *gatewayv1.Skip) bool { return s.GetBackend() == b.Name() })
		if i < 0 || slices.Contains(judges, b.Name()) {
			continue
		}
		why := match.Skip(item.Skipped[i].GetReason())
		if why == match.Rules && template != nil && b.JudgesTemplates() { // The skip is about the workload itself.
			why = b.Matcher.RulesOut(template.Pod, 0, namespaceOf{ctx, in, template.Pod.Request.GetNamespace()})
		}
		if why != "" && why != match.Rules && why != refusedBefore {
			texts = append(texts, b.Name()+": skipped: "+string(why))
		}
	}
	return texts
}

// skipLists keeps each distinct skip, and each distinct list of them, once. Every item names nearly
// every backend as skipped, but most items have the same list as another.
type skipLists struct {
	numbers  map[skip]int
	messages []*gatewayv1.Skip
	lists    map[string][]*gatewayv1.Skip
}

func newSkipLists() *skipLists {
	return &skipLists{numbers: map[skip]int{}, lists: map[string][]*gatewayv1.Skip{}}
}

// share returns skips as the API gives them. Other items may have the same result.
func (l *skipLists) share(skips []skip) []*gatewayv1.Skip {
	var key []byte
	list := make([]*gatewayv1.Skip, len(skips))
	for i, s := range skips {
		number, known := l.numbers[s]
		if !known {
			number = len(l.messages)
			l.numbers[s] = number
			l.messages = append(l.messages, &gatewayv1.Skip{Backend: s.backend, Phase: s.phase, Reason: string(s.why)})
		}
		key = binary.AppendUvarint(key, uint64(number))
		list[i] = l.messages[number]
	}
	if l.lists[string(key)] == nil {
		l.lists[string(key)] = list
	}
	return l.lists[string(key)]
}
