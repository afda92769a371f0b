package dispatch_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// oneWorker returns a server that takes 0.4 s for each call, one after the other.
// The calls of its first mutator wait a moment before they queue, by lateness.
func oneWorker(lateness time.Duration) (mutators []*backend.Backend) {
	worker := make(chan struct{}, 1)
	for i := range 5 {
		key := fmt.Sprint("m", i)
		work := func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
			select {
			case worker <- struct{}{}:
				defer func() { <-worker }()
				return waiting(400*time.Millisecond, label(key, "yes"))(ctx, request)
			case <-ctx.Done():
				return fake.Hanging(ctx, request)
			}
		}
		if i == 0 {
			work = waiting(lateness, work)
		}
		policy := []string{"Fail", "Ignore"}[i%2]
		mutators = append(mutators, reading(key, "timeout: 1s, failurePolicy: "+policy, work, "/metadata/labels/"+key))
	}
	return mutators
}

func TestMutatorsThatShareOneWorkerAllApply(t *testing.T) {
	for name, lateness := range map[string]time.Duration{
		"in any order": 0, "with the first served last": time.Millisecond,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := dispatcherOf(oneWorker(lateness)...)
				// This is what a registration leaves them.
				result, err := d.Decide(t.Context(), mutate, captured(t, "pod-create"), 5900*time.Millisecond)
				harness.Check(t, err)
				expect(t, result, true, "m0=patched m1=patched m2=patched m3=patched m4=patched")
			})
		})
	}
}

func TestAMutatorThatHangsTwiceLeavesAFailClosedOneItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		result, err := dispatcherOf(
			reading("a", "timeout: 1s", allow, "/metadata/labels/a"),
			reading("b", "timeout: 2s, failurePolicy: Ignore", fake.Hanging, "/metadata/labels/b"),
			fake.New("c", "timeout: 2s", waiting(1900*time.Millisecond, allow)),
		).Decide(t.Context(), mutate, captured(t, "pod-create"), 5*time.Second)
		harness.Check(t, err)
		expect(t, result, true, "a=allowed b=timeout c=allowed")
	})
}

func TestRepeatedCallsTakeNoTimeThatALaterMutatorHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const open = "timeout: 2s, failurePolicy: Ignore"
		result, err := dispatcherOf(
			reading("a", open, fake.Hanging, "/metadata/labels/a"),
			reading("b", open, fake.Hanging, "/metadata/labels/b"),
			fake.New("c", open, waiting(1900*time.Millisecond, fake.Denying("no"))),
		).Decide(t.Context(), mutate, captured(t, "pod-create"), 6*time.Second)
		harness.Check(t, err)
		expect(t, result, false, "a=timeout b=timeout c=denied")
	})
}

func TestPaddingDoesNotPassAFailOpenBinding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := fake.Config("offer", "offeredTo: {namespaceSelector: {}}, failurePolicy: Ignore, "+podRules)
		slow := waiting(600*time.Millisecond, fake.Denying("no"))
		d := dispatcherOf(fake.Bind(config, "shop", "own", fake.Everything(), slow))
		expect(t, decidePod(t, d, "shop", "["+strings.Repeat(`"",`, 500_000)+`""]`), false, "shop/own=timeout")
	})
}

func TestAValidatorOfAnotherNamespaceTakesNoTimeFromATemplatesMutators(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expect(t, decide(t, validate, captured(t, "deployment-create"),
			ofPods("m", "Mutator", "timeout: 7s", waiting(6*time.Second, allow)),
			ofPods("here", "Validator", "podTemplates: Enforce", allow),
			ofPods("there", "Validator", "podTemplates: Enforce, timeout: 5s, "+
				"namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}", allow)), true, "here=allowed")
	})
}

func TestAShadowsRepliesTakeTheirOwnRoomAndNoneFromReviews(t *testing.T) {
	room, ownRoom := capacity.New(96<<20), capacity.New(32<<20)
	var most, mostOfOwn int64
	// The view is not confirmed, so the second call begins while the first reply is held.
	large := func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		most, mostOfOwn = max(most, room.Used()), max(mostOfOwn, ownRoom.Used())
		return label("large", strings.Repeat("x", 1<<20))(ctx, request)
	}
	auditor := &laterAuditor{}
	d := dispatch.New(dispatch.Options{
		Cluster: cluster.None{}, Capacity: room, Background: dispatch.Queued{Auditor: auditor, Capacity: ownRoom},
	})
	setBackends(d, fake.New("real", "", allow), describing("next", "shadowOf: real", large, "/metadata"))
	_, err := d.Decide(t.Context(), mutate, captured(t, "pod-create"), budget)
	harness.Check(t, err)
	expect(t, auditor.calls[0](t.Context()).Result, true, "next=patched")
	if most > 0 || mostOfOwn < 1<<20 {
		t.Errorf("the shadow held %d bytes of the room for reviews, and %d of its own", most, mostOfOwn)
	}
}

func TestABindingInAuditModeTakesNothingFromItsNamespace(t *testing.T) {
	for name, c := range map[string]struct {
		value  string
		writes int
	}{
		"its memory":                   {strings.Repeat("x", 1<<20), 1},
		"its calls in a shared server": {"x", 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				config := fake.Config("offer", `offeredTo: {namespaceSelector: {}}, timeout: 10s,
					rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`)
				auditor := &laterAuditor{}
				d := withQueue(auditor, nil, backend.New(config, nil, nil),
					fake.Bind(config, "shop", "audited", fake.Everything(), fake.Hanging).CappedAt(apis.Audit),
					fake.Bind(config, "shop", "enforced", fake.Everything(), allow))
				for range c.writes {
					decidePod(t, d, "shop", strconv.Quote(c.value))
				}
				var audits sync.WaitGroup
				defer audits.Wait()
				for _, call := range slices.Clone(auditor.calls) {
					audits.Go(func() { call(t.Context()) })
				}
				synctest.Wait()
				result := decidePod(t, d, "shop", strconv.Quote(c.value))
				if expect(t, result, true, "shop/enforced=allowed"); result.Took > 0 {
					t.Errorf("the write waited for %v", result.Took)
				}
			})
		})
	}
}

func TestOneReviewReadsOneTable(t *testing.T) {
	judge := ofPods("judge", "Validator", "podTemplates: Enforce, objectSelector: {matchLabels: {by: old}}",
		fake.Denying("no"))
	var d *dispatch.Dispatcher
	// The namespace is first read after the review has begun, and before the template's Pod is made.
	editing := onRead{do: sync.OnceFunc(func() {
		setBackends(d, ofPods("m", "Mutator", "", label("by", "new")), judge)
	})}
	selecting := ofPods("first", "Validator",
		"podTemplates: Enforce, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}", allow)
	d = dispatcherIn(editing, ofPods("m", "Mutator", "", label("by", "old")), selecting, judge)
	deployment := captured(t, "deployment-create")
	deployment.Object = deployment.Object.With(jsondoc.Pointer{"spec", "template", "metadata", "labels", "by"}, nil)
	result, err := d.Decide(t.Context(), validate, deployment, budget)
	harness.Check(t, err)
	expect(t, result, false, "judge=denied")
	// The next review reads the edited table, whose mutator gives the Pod a label that the judge does not select.
	result, err = d.Decide(t.Context(), validate, deployment, budget)
	harness.Check(t, err)
	expect(t, result, true, "")
}

// onRead is a cluster that does something whenever a namespace is read.
type onRead struct {
	cluster.None
	do func()
}

func (o onRead) Namespace(ctx context.Context, name string) (labels.Set, []byte, error) {
	o.do()
	return o.None.Namespace(ctx, name)
}
