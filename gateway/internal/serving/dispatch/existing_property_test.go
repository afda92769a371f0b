package dispatch_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// widget breaks a rule by more than 10 replicas, by each bad variable, and by having no team.
type widget struct {
	Metadata struct {
		Labels map[string]string `json:"labels,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Replicas int      `json:"replicas"`
		Env      []string `json:"env,omitempty"`
		Note     int      `json:"note"`
	} `json:"spec"`
}

// widgetRules are in the order in which the backend checks them.
var (
	widgetRules = []string{"replicas", "env", "team"}
	widgetReads = map[string]string{"replicas": "/spec/replicas", "env": "/spec/env", "team": "/metadata/labels/team"}
)

// breaches says by how much the widget breaks each rule.
func (w widget) breaches() map[string]int {
	by := map[string]int{"replicas": max(0, w.Spec.Replicas-10)}
	for _, variable := range w.Spec.Env {
		if variable == "bad" {
			by["env"]++
		}
	}
	if w.Metadata.Labels["team"] == "" {
		by["team"] = 1
	}
	return by
}

func (w widget) edit(t *rapid.T) widget {
	w.Metadata.Labels = maps.Collect(maps.All(w.Metadata.Labels))
	switch label := rapid.SampledFrom([]string{"replicas", "env", "note", "team", "checked", "other"}).Draw(t,
		"edit"); {
	case label == "replicas":
		w.Spec.Replicas = rapid.SampledFrom([]int{1, 11, 12, 20}).Draw(t, label)
	case label == "env":
		w.Spec.Env = rapid.SliceOfN(rapid.SampledFrom([]string{"bad", "good"}), 0, 3).Draw(t, label)
	case label == "note":
		w.Spec.Note++
	case w.Metadata.Labels[label] == "":
		w.Metadata.Labels[label] = "x"
	default:
		delete(w.Metadata.Labels, label)
	}
	return w
}

// widgetBackend says as little as it can: its texts tell neither how bad a fault is, nor how often it occurs.
type widgetBackend struct{ firstOnly, findingReads, view, selects bool }

func (b widgetBackend) Call(
	_ context.Context, _ backendv1.Role, request *backendv1.Request,
) (backend.Reply, *verdict.Failure) {
	var w widget
	_ = json.Unmarshal(request.GetObject(), &w)
	broken := slices.DeleteFunc(slices.Clone(widgetRules), func(rule string) bool { return w.breaches()[rule] == 0 })
	if b.firstOnly {
		broken = broken[:min(len(broken), 1)]
	}
	v := denial(!b.firstOnly, broken...)
	if len(broken) == 0 {
		v.Result = &backendv1.Verdict_Allow{Allow: &backendv1.Allow{}}
	}
	v.Reads = slices.Sorted(maps.Values(widgetReads))
	for _, finding := range v.GetFindings() {
		if b.findingReads {
			finding.Reads = []string{widgetReads[finding.GetRule()]}
		}
	}
	return backend.Reply{Verdict: v}, nil
}

func (b widgetBackend) backend() *backend.Backend {
	description := fake.Everything()
	if b.view {
		description.Reads = slices.Sorted(maps.Values(widgetReads))
	}
	fields := existing
	if b.selects {
		fields += "objectSelector: {matchLabels: {checked: x}}"
	}
	return backend.New(fake.Config("a", fields), description, b)
}

// violations are the breaches of a widget that the backend is meant for.
func (b widgetBackend) violations(w widget) map[string]int {
	if b.selects && w.Metadata.Labels["checked"] == "" {
		return nil
	}
	return w.breaches()
}

func TestNoSequenceOfWaivedUpdatesAddsAViolation(t *testing.T) {
	harness.Computes(t)
	harness.Check(t, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "400"),
		flag.Set("rapid.nofailfile", "true")))
	waived := map[bool]int{}
	rapid.Check(t, func(r *rapid.T) {
		b := widgetBackend{
			firstOnly: rapid.Bool().Draw(r, "firstOnly"), findingReads: rapid.Bool().Draw(r, "findingReads"),
			view: rapid.Bool().Draw(r, "view"), selects: rapid.Bool().Draw(r, "selects"),
		}
		var stored widget
		for range rapid.IntRange(0, 8).Draw(r, "edits before the policy") {
			stored = stored.edit(r)
		}
		for range 20 {
			next := stored.edit(r)
			if rapid.Bool().Draw(r, "two edits at once") {
				next = next.edit(r)
			}
			before, err := json.Marshal(stored)
			harness.Check(t, err)
			after, err := json.Marshal(next)
			harness.Check(t, err)
			result := decide(t, validate, reviewOf(t, widgets+update(string(before), string(after))), b.backend())
			if !result.Decision.Allowed() {
				sameSpec := next.Spec.Replicas == stored.Spec.Replicas && slices.Equal(next.Spec.Env, stored.Spec.Env)
				if b.view && !b.selects && sameSpec && next.Metadata.Labels["team"] == stored.Metadata.Labels["team"] {
					r.Fatalf("denied where no rule looks: %s to %s", before, after)
				}
				continue
			}
			for rule, by := range b.violations(next) {
				if by > b.violations(stored)[rule] {
					r.Fatalf("%s is worse: %s to %s", rule, before, after)
				}
			}
			if len(result.Decision.Warnings) > 0 {
				waived[b.firstOnly]++
			}
			stored = next
		}
	})
	if waived[true] == 0 || waived[false] == 0 {
		t.Errorf("too little was waived to show anything: %v", waived)
	}
}
