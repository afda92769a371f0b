package dispatch

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/gateway/internal/serving/workload"
	"github.com/admitgate/admitgate/internal/apiobject"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
)

// storedTemplateCopies is how many copies of a stored workload a review is charged for: the workload itself,
// and its Pod with and without the mutators.
const storedTemplateCopies = 3

var (
	podSpec = reads.New(jsondoc.Pointer{"spec"})
	// podCode is what a Pod runs. A controller's Pod is compared only here and where a finding reads, since the
	// gateway cannot foresee what a newer apiserver or another webhook adds to the rest.
	podCode = reads.New(inContainers("name", "image", "command", "args")...)
)

func inContainers(fields ...string) (pointers []jsondoc.Pointer) {
	for _, list := range []string{"containers", "initContainers"} {
		for _, field := range fields {
			pointers = append(pointers, jsondoc.Pointer{"spec", list, "*", field})
		}
	}
	return pointers
}

// judgeStoredTemplate asks a backend about the stored template from which the Pod s descends.
//
// The backend is shown that template without the mutators and without the namespace's defaults. Those can change after
// a template has been admitted, so a fault that only they add is not an old one.
func judgeStoredTemplate(ctx context.Context, s *Subject, b *backend.Backend) precedent {
	if !b.AllowsExistingPods() {
		return precedent{}
	}
	t := &s.phase.storedTemplate
	t.loading.Do(func() { t.load(ctx, s.phase, b) })
	if t.failure != nil {
		return failedPrecedent(t.failure.Cause, t.failure.Reason)
	}
	// What the backend would not have seen is no violation yet: a new label can bring a Pod under a rule.
	// A label that only a mutator adds does not count, since the template may have got in while that mutator failed.
	isJudged := func(pod *Subject) bool { return pod.Screen(b, routing.Validate, pod.Review()) == nil }
	if t.bare == nil || !isJudged(t.bare) || !isJudged(t.made.pod) {
		return precedent{}
	}
	// A mutator that has failed open may be all that kept the workload within the rule. The Pods of any such mutator
	// must still start, or two that are down would block each other.
	repairer := slices.IndexFunc(t.failedOpen, func(m *backend.Backend) bool { return m.CanAffect(b) })
	if repairer >= 0 && !slices.ContainsFunc(t.failedOpen, func(m *backend.Backend) bool { return s.isPodOf(ctx, m) }) {
		reason := "the mutator " + t.failedOpen[repairer].Name() + " fails, and might repair it"
		return failedPrecedent(verdict.MutatorFailed, reason)
	}
	found := precedent{outcome: new(remote{b, routing.Validate}.Evaluate(ctx, t.bare)), baseline: t.baseline}
	t.made.pod.Read(func(r *review.Review) { found.baseline.Pod = r.Object.Detach() })
	s.Read(func(r *review.Review) { found.baseline.Pod = workload.InPlaceOf(found.baseline.Pod, r.Object.Detach()) })
	return found
}

// storedTemplate is the stored Pod template from which a review's object descends. For the update of a workload that
// is its own, and for what a built-in controller creates it is the owner's. All validators of the review share it.
type storedTemplate struct {
	loading call.Once
	// bare is the template's Pod before any mutator. It is nil if there is no such template.
	bare *Subject
	// made is the Pod after the mutators.
	made templatePod
	// failedOpen are the mutators whose patches it lacks, as a real Pod would.
	failedOpen []*backend.Backend
	baseline   verdict.Baseline
	failure    *verdict.Failure
}

func (t *storedTemplate) load(ctx context.Context, ph *phase, judge *backend.Backend) {
	var write *review.Review
	ph.root.Read(func(r *review.Review) { write = r.Detach() })
	resource, stored, err := t.find(ph, write)
	if err != nil {
		t.failure = &verdict.Failure{Cause: verdict.Lookup, Reason: "cannot read the owner: " + err.Error()}
		return
	}
	if stored == nil {
		return
	}
	if !ph.root.Charge(storedTemplateCopies * int64(stored.Size())) {
		t.failure = &verdict.Failure{Cause: verdict.Overloaded, Reason: "there is no room for the stored template"}
		return
	}
	template := workload.StoredTemplate(write, resource, stored)
	if template == nil {
		return
	}
	t.bare = ph.root.Derive(template.ForValidators(template.Pod.Object, withoutDefaults).Detach())
	t.made.template = template
	t.made.pod = ph.root.Derive(template.Pod)
	earlier := len(ph.result.TemplateMutations)
	t.made.mutate(ctx, ph, judge)
	for _, o := range ph.result.TemplateMutations[earlier:] {
		// Without this mutator's patch, an update that evades a mutator which repairs the Pod would look harmless.
		if write.OldObject != nil && (o.Result() == verdict.Failed || o.Result() == verdict.Denied) {
			reason := "the stored template does not pass the mutator " + o.Backend
			t.failure = &verdict.Failure{Cause: verdict.MutatorFailed, Reason: reason}
			return
		}
		if o.Result() == verdict.Failed && !o.FailsClosed {
			t.failedOpen = append(t.failedOpen, ph.pipeline.table.Named(o.Backend))
		}
	}
	if t.made.failed != nil {
		// Go on without that mutator. If it is down, its own Pod comes without its patch too.
		t.made.pod = ph.root.Derive(template.ForValidators(t.made.pod.Review().Object, ph.session.NewLookup()))
	}
}

// withoutDefaults is the apiobject.Lookup of a namespace that adds nothing to a Pod, not even a token.
func withoutDefaults(query apiobject.Query) []*jsondoc.Value {
	if query.Resource == apiobject.ServiceAccounts {
		return []*jsondoc.Value{jsondoc.Format(`{"automountServiceAccountToken": false}`)}
	}
	return nil
}

// find returns the stored workload that has the template, or nil. It also sets the baseline.
func (t *storedTemplate) find(ph *phase, write *review.Review) (schema.GroupVersionResource, *jsondoc.Value, error) {
	path := workload.TemplatePath(write)
	t.baseline.Prefix = path
	if path != nil && write.OldObject != nil {
		// The Pod's spec has the mutators' items too, so the template's own gives the better path.
		t.baseline.Extensions = extension(changeAt(write, slices.Concat(path, jsondoc.Pointer{"spec"})), nil)
		t.baseline.Unchanged = []*reads.Set{podSpec}
		r := write.Request.GetResource()
		resource := schema.GroupVersionResource{Group: r.GetGroup(), Version: r.GetVersion(), Resource: r.GetResource()}
		return resource, write.OldObject, nil
	}
	owner, found := workload.OwnerOf(write)
	if !found {
		return owner.Resource, nil, nil
	}
	t.baseline.Unchanged = []*reads.Set{podCode}
	stored, err := ph.session.ReadStored(
		cluster.Ref{Resource: owner.Resource, Namespace: write.Request.GetNamespace(), Name: owner.Name})
	if err == nil && stored.Get("metadata", "uid").Text() != owner.UID {
		err = fmt.Errorf("%s %q has been replaced", owner.Resource.GroupResource(), owner.Name)
	}
	return owner.Resource, stored, err
}

// copiedTemplate ignores an outage while a controller copies a template into a ReplicaSet or a Job. A backend that is
// down may need that ReplicaSet in order to come back.
type copiedTemplate struct {
	next    Evaluator
	backend *backend.Backend
}

func (e copiedTemplate) Evaluate(ctx context.Context, s *Subject) verdict.Outcome {
	outcome := e.next.Evaluate(ctx, s)
	if s.phase.podTemplate().copied && (e.backend.Unreachable() || outcome.FailedForMutator()) {
		outcome.FailsClosed = false
	}
	return outcome
}
