// Package status merges what the replicas of a gateway say of their backends, and prints that.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/observe/traffic"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

// view is a backend as one replica sees it. The backend is nil if the replica lacks it.
type view struct {
	replica string
	backend *gatewayv1.Backend
}

// Merge returns the report on some replicas, of which any may have given no answer.
func Merge(replicas []*gatewayv1.Replica) *gatewayv1.StatusReport {
	report := &gatewayv1.StatusReport{Replicas: replicas}
	var names []string
	var serving []string
	backends := map[string]map[string]*gatewayv1.Backend{} // by name and replica
	var pending groups
	for _, replica := range replicas {
		state := replica.GetState()
		report.Reviews = traffic.Sum(report.Reviews, state.GetReviews())
		report.RecentSeconds = max(report.RecentSeconds, state.GetRecentSeconds())
		pending.add(state.GetPending(), replica.GetName())
		// One that is starting lacks every backend, and says so once.
		if state != nil && (len(state.GetBackends()) > 0 || state.GetPending() == "") {
			serving = append(serving, replica.GetName())
		}
		for _, b := range state.GetBackends() {
			if backends[b.GetName()] == nil {
				backends[b.GetName()] = map[string]*gatewayv1.Backend{}
				names = append(names, b.GetName())
			}
			backends[b.GetName()][replica.GetName()] = b
		}
	}
	report.Pending = pending.describe(len(replicas))
	for _, name := range names {
		var views []view
		for _, replica := range serving {
			views = append(views, view{replica, backends[name][replica]})
		}
		report.Backends = append(report.Backends, mergeBackend(views))
		report.Disagreements = append(report.Disagreements, disagreements(name, views)...)
	}
	return report
}

// mergeBackend returns the newest generation's view with the counts of all. It is ready only if it is so in each view.
func mergeBackend(views []view) *gatewayv1.Backend {
	views = slices.DeleteFunc(slices.Clone(views), func(v view) bool { return v.backend == nil })
	newest := slices.MaxFunc(views, func(a, b view) int {
		return cmp.Compare(a.backend.GetGeneration(), b.backend.GetGeneration())
	})
	merged := proto.CloneOf(newest.backend)
	merged.Recent, merged.Agreement = nil, nil
	var problems groups
	for _, v := range views {
		b := v.backend
		merged.Ready = merged.Ready && b.GetReady()
		problems.add(b.GetProblem(), v.replica)
		if b.GetLastError().GetTime() > merged.GetLastError().GetTime() { // All are in UTC.
			merged.LastError = b.GetLastError()
		}
		merged.Recent = traffic.Sum(merged.Recent, b.GetRecent())
		if a, sum := b.GetAgreement(), merged.Agreement; a != nil {
			merged.Agreement = &gatewayv1.Agreement{
				Agreed: sum.GetAgreed() + a.GetAgreed(), Differed: sum.GetDiffered() + a.GetDiffered(),
				Failed: sum.GetFailed() + a.GetFailed(), Dropped: sum.GetDropped() + a.GetDropped(),
			}
		}
	}
	merged.Problem = problems.describe(len(views))
	return merged
}

// trait is something about a backend on which all replicas should agree. Its value is "" if a replica does not tell.
type trait struct {
	name  string
	value func(*gatewayv1.Backend) string
}

var traits = []trait{
	{"generation", func(b *gatewayv1.Backend) string {
		if b.GetGeneration() == 0 {
			return ""
		}
		return fmt.Sprint(b.GetGeneration())
	}},
	{"ready", func(b *gatewayv1.Backend) string { return fmt.Sprint(b.GetReady()) }},
	{"mode", (*gatewayv1.Backend).GetMode},
	{"failure policy", (*gatewayv1.Backend).GetFailurePolicy},
	{"address", (*gatewayv1.Backend).GetAddress},
	{"timeout", (*gatewayv1.Backend).GetTimeout},
	{"roles", func(b *gatewayv1.Backend) string { return strings.Join(b.GetRoles(), ",") }},
	{"rules", func(b *gatewayv1.Backend) string { return strings.Join(ruleLines(b.GetRules()), " and ") }},
	{"namespace selector", func(b *gatewayv1.Backend) string { return cmp.Or(b.GetNamespaceSelector(), "none") }},
	{"object selector", func(b *gatewayv1.Backend) string { return cmp.Or(b.GetObjectSelector(), "none") }},
}

// disagreements returns a line for each way in which the replicas see a backend differently.
func disagreements(name string, views []view) (lines []string) {
	var lacking []string
	for _, v := range views {
		if v.backend == nil {
			lacking = append(lacking, v.replica)
		}
	}
	if lacking != nil {
		lines = append(lines, name+": not in force on "+strings.Join(lacking, ", "))
	}
	for _, trait := range traits {
		var values groups
		for _, v := range views {
			if v.backend != nil {
				values.add(trait.value(v.backend), v.replica)
			}
		}
		if len(values) > 1 {
			lines = append(lines, fmt.Sprintf("%s: %s: %s", name, trait.name, values.describe(len(views))))
		}
	}
	return lines
}

// groups lists, for each of some texts, the replicas that gave it.
type groups []group

type group struct {
	text     string
	replicas []string
}

// add ignores an empty text.
func (g *groups) add(text, replica string) {
	if text == "" {
		return
	}
	i := slices.IndexFunc(*g, func(known group) bool { return known.text == text })
	if i < 0 {
		i = len(*g)
		*g = append(*g, group{text: text})
	}
	(*g)[i].replicas = append((*g)[i].replicas, replica)
}

// describe returns the texts with their replicas, or only the text if all of so many replicas gave it.
func (g groups) describe(all int) string {
	if len(g) == 1 && len(g[0].replicas) == all {
		return g[0].text
	}
	var parts []string
	for _, group := range g {
		parts = append(parts, fmt.Sprintf("%s (on %s)", group.text, strings.Join(group.replicas, ", ")))
	}
	return strings.Join(parts, "; ")
}
