package scan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/takeback"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/gateway/internal/serving/workload"
	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// controllerManager stands for the built-in controller that writes a copy of a workload's template.
var controllerManager = &backendv1.UserInfo{
	Username: "system:kube-controller-manager", Groups: []string{"system:authenticated"},
}

// Mutations is Run for the mutators. It reports what their whole chain would change in each stored object, with each
// mutator in Enforce mode. added names the Backends that the cluster does not have yet.
func Mutations(
	ctx context.Context, config *rest.Config, snapshot *reconcile.Snapshot, added sets.Set[string], options Options,
) (*Report, error) {
	s, err := newScanner(ctx, config, options)
	if err != nil {
		return nil, err
	}
	mutation := s.newSurvey(snapshot)
	defer mutation.close()
	mutation.useMutators(added)
	if err := s.run(ctx, mutation); err != nil {
		return nil, err
	}
	report := mutation.report(s.objects)
	report.ofMutators = true
	return report, nil
}

func (s *survey) useMutators(added sets.Set[string]) {
	var enforcing []*backend.Backend
	for _, b := range s.enlist(s.backends, routing.Mutate) {
		enforcing = append(enforcing, b.Enforcing())
	}
	s.role = routing.Mutate
	s.decide = s.mutate
	s.mutators = mutators(enforcing)
	s.judges = s.mutators
	s.added = added
}

// previewsTemplates reports whether b is a new mutator of Pods. A workload may have no Pod now, so such a one is shown
// the Pods of templates too. One that is in force is not: it would be reported for every workload, for ever.
func (s *survey) previewsTemplates(b *backend.Backend) bool {
	return s.added.Has(b.Name()) && b.CoversPods(routing.Mutate)
}

// mutate returns what the judges of a pass would change in a stored object, and in the Pod of its template.
func (s *survey) mutate(ctx context.Context, t *target, p pass, r *review.Review) []verdict.Outcome {
	// The gateway drops a patch of a controller's copy of a template, which it tells by the writer.
	if _, controlled := controllerOf(r.Object); controlled {
		r.Request.UserInfo = controllerManager
		if workload.RevisionTemplate(r.Request) == nil {
			r.Request.UserInfo = s.User
		}
	}
	judges := t.judges[p.operation]
	outcomes := netOutcomes(ctx, p, r, judges)

	previewing := slices.DeleteFunc(slices.Clone(judges), func(b *backend.Backend) bool {
		return !s.previewsTemplates(b)
	})
	if len(previewing) == 0 {
		return outcomes
	}
	creation := s.review(t, backendv1.Operation_OPERATION_CREATE, r.Object)
	creation.Request.UserInfo = r.Request.GetUserInfo()
	template := workload.TemplateOf(creation)
	if template == nil {
		return outcomes
	}
	pod := template.ForMutators(func(query apiobject.Query) []*jsondoc.Value {
		objects, _ := s.cluster.Objects(ctx, query) // As in the gateway, the Pod then lacks those defaults.
		return objects
	})
	for _, o := range netOutcomes(ctx, p, pod, previewing) {
		o.PodTemplate = true
		outcomes = append(outcomes, o)
	}
	return outcomes
}

// netOutcomes takes a review through all the mutators, and returns the outcomes of some of them as they may be shown.
// Their Changes are only those that remain at the end: not an addition that was taken back and made again, nor a value
// that a later mutator overwrites with the stored one.
func netOutcomes(ctx context.Context, p pass, r *review.Review, judges []*backend.Backend) []verdict.Outcome {
	var outcomes []verdict.Outcome
	mutated, _ := dispatch.MutateOnEachRoute(p.table, r, func(route routing.Route, r *review.Review) dispatch.Mutation {
		result, _ := p.dispatcher.Decide(ctx, route, r, apis.MaxTimeout) // The table has the route.
		outcomes = append(outcomes, outcomesOf(result)...)
		return dispatch.Mutation{Object: result.Object, Outcomes: result.Outcomes}
	}, nil)
	object := mutated.Object
	var filter redact.Filter
	filter.Outcomes(outcomes) // This finds out whether any of them may have copied a secret value.

	// A mutator whose additions are only taken back has no patch, and may not have been called.
	var takers []string
	for _, b := range p.table.Called() {
		if b.Mutation.TakeBack && takeback.EntriesDiffer(r.Object, object, b.Name()) {
			takers = append(takers, b.Name())
		}
	}
	changes := map[string]jsondoc.Patch{}
	for _, change := range jsondoc.Diff(takeback.WithoutRecord(r.Object), takeback.WithoutRecord(object)) {
		if r.HoldsSecrets() {
			change.Value = nil
		}
		author := authorOf(change.Path, outcomes, takers)
		changes[author] = append(changes[author], change)
	}

	var net []verdict.Outcome
	for _, b := range judges {
		answered := true
		for _, o := range outcomes {
			if o.Backend == b.Name() {
				answered = answered && o.Failure == nil && o.Result() != verdict.Denied
				o.Changes = nil
				net = append(net, o)
			}
		}
		if answered && len(changes[b.Name()]) > 0 {
			net = append(net, verdict.Outcome{Policy: b.Policy, Changes: changes[b.Name()]})
		}
	}
	return withhold(&filter, net)
}

// authorOf returns the mutator that is behind a change of the whole chain. The candidates are, from the best:
// the last to write at, above or below its path; the last to do so at another index of a list, since items shift;
// one whose additions were taken back; and the last to write anything, since that may have brought a default.
func authorOf(path jsondoc.Pointer, outcomes []verdict.Outcome, takers []string) string {
	lastWriter := func(fits func(jsondoc.Operation) bool) string {
		for _, o := range slices.Backward(outcomes) {
			if slices.ContainsFunc(o.Changes, fits) {
				return o.Backend
			}
		}
		return ""
	}
	return cmp.Or(
		lastWriter(func(write jsondoc.Operation) bool { return write.Path.Overlaps(path) }),
		lastWriter(func(write jsondoc.Operation) bool { return anyIndex(write.Path).Overlaps(anyIndex(path)) }),
		cmp.Or(takers...),
		lastWriter(func(jsondoc.Operation) bool { return true }),
	)
}

// anyIndex returns a path with * in place of each number.
func anyIndex(path jsondoc.Pointer) jsondoc.Pointer {
	path = slices.Clone(path)
	for i, segment := range path {
		if strings.Trim(segment, "0123456789") == "" {
			path[i] = "*"
		}
	}
	return path
}
