package dispatch_test

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/capacity"
	"github.com/admitgate/admitgate/gateway/internal/serving/chain"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// stating adds reads to each reply.
func stating(next fake.Func, reads ...string) fake.Func {
	return func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		reply, failure := next(ctx, request)
		if failure == nil {
			reply.Verdict = &backendv1.Verdict{Result: reply.Verdict.GetResult(), Reads: reads}
		}
		return reply, failure
	}
}

func describing(name, fields string, behaviour fake.Func, reads ...string) *backend.Backend {
	description := fake.Everything()
	description.Reads = reads
	return backend.New(fake.Config(name, fields), description, behaviour)
}

func reading(name, fields string, behaviour fake.Func, reads ...string) *backend.Backend {
	return describing(name, fields, stating(behaviour, reads...), reads...)
}

func waiting(delay time.Duration, next fake.Func) fake.Func {
	return func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		select {
		case <-time.After(delay):
			return next(ctx, request)
		case <-ctx.Done():
			return backend.Reply{}, backend.Interrupted(ctx)
		}
	}
}

// denyingContainers stands for a validator that allows what it cannot see.
func denyingContainers(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
	if strings.Contains(string(request.GetObject()), `"image"`) {
		return fake.Denying("no images")(ctx, request)
	}
	return allow(ctx, request)
}

func TestAViewThatIsNotConfirmedIsFollowedByTheWholeObject(t *testing.T) {
	failingOnViews := func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		if len(request.GetView()) > 0 {
			return backend.Reply{}, &verdict.Failure{Cause: verdict.BackendError}
		}
		return denyingContainers(ctx, request)
	}
	for name, replica := range map[string]fake.Func{
		"predates reads": denyingContainers,
		"reads more":     stating(denyingContainers, "/metadata/labels", "/spec"),
		"reads all":      stating(denyingContainers, ""),
		"states rubbish": stating(denyingContainers, "labels"),
		"fails":          failingOnViews,
	} {
		for _, route := range []routing.Route{mutate, validate} {
			result := decide(t, route, captured(t, "pod-create"), reading("a", "", allow, "/status"),
				describing("b", "failurePolicy: Ignore", replica, "/metadata/labels"))
			expect(t, result, false, "a=allowed b=denied")
			if o := result.Outcomes[1]; !o.ViewMissed || o.View != nil || result.Outcomes[0].ViewMissed {
				t.Errorf("%s: got %+v", name, o)
			}
		}
	}
}

func TestBothCallsShareOneTimeoutAndWaitForNoOtherValidator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		result := decide(t, validate, captured(t, "pod-create"),
			describing("quick", "failurePolicy: Ignore", waiting(time.Second/2, denyingContainers), "/status"),
			describing("slow", "failurePolicy: Ignore", waiting(3*time.Second/2, denyingContainers), "/status"),
			fake.New("stuck", "failurePolicy: Ignore, timeout: 30s", fake.Hanging))
		expect(t, result, false, "quick=denied slow=timeout stuck=timeout")
		if took := result.Outcomes[1].Took; took != 2*time.Second {
			t.Errorf("both calls took %v", took)
		}
	})
}

func TestAPinnedViewIsNeverWidened(t *testing.T) {
	const pin = "reads: [/metadata/labels]"
	var seen []*backendv1.Request
	for want, b := range map[string]*backend.Backend{
		"silent=allowed":       fake.New("silent", pin, fake.Recording(&seen, denyingContainers)),
		"modest=allowed":       reading("modest", pin, fake.Recording(&seen, allow), "/metadata/labels/team"),
		"asking=not_ready":     fake.New("asking", pin, stating(fake.Recording(&seen, allow), "/spec")),
		"greedy=not_ready":     reading("greedy", pin, fake.Recording(&seen, allow), "/spec"),
		"everything=not_ready": reading("everything", pin, fake.Recording(&seen, allow), ""),
	} {
		expect(t, decide(t, validate, captured(t, "pod-create"), b), strings.HasSuffix(want, "allowed"), want)
	}
	if len(seen) != 3 {
		t.Errorf("%d calls were made", len(seen))
	}
	for _, request := range seen {
		if object := parse(t, request.GetObject()); object.Get("spec") != nil ||
			object.Get("metadata", "labels", "team") == nil {
			t.Errorf("it saw %s", object.Bytes())
		}
	}
}

func TestBlankingComesBeforeTheView(t *testing.T) {
	var seen []*backendv1.Request
	decide(t, validate, captured(t, "secret-create"),
		reading("a", "", fake.Recording(&seen, allow), "/data", "/metadata/managedFields"))
	object := parse(t, seen[0].GetObject())
	for key, value := range object.Get("data").Members() {
		if value.Text() != "" {
			t.Errorf("%s is not blank", key)
		}
	}
	if object.Get("data").Len() == 0 || object.Get("metadata", "managedFields") != nil {
		t.Errorf("it saw %s", object.Bytes())
	}
}

func TestAPatchBeyondTheViewIsIllegal(t *testing.T) {
	wiping := fake.Patching(`[{"op":"add","path":"/metadata/labels","value":{"a":"b"}}]`)
	expect(t, decide(t, mutate, captured(t, "pod-create"), reading("a", "", wiping, "/metadata/labels/a")), false,
		"a=illegal_reply")
	expect(t, decide(t, mutate, captured(t, "pod-create"), reading("a", "", wiping, "/metadata/labels")), true,
		"a=patched")
}

// labelling takes a second to add a label, and its parent if need be.
func labelling(t *testing.T, name, fields string, calls *atomic.Int64) *backend.Backend {
	return reading(name, fields,
		waiting(time.Second, func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
			calls.Add(1)
			object := parse(t, request.GetObject())
			patch := jsondoc.Diff(object,
				object.With(jsondoc.Pointer{"metadata", "labels", name}, jsondoc.NewString("yes")))
			return fake.Patching(string(patch.Bytes()))(ctx, request)
		}), "/metadata/labels/"+name)
}

func TestIndependentMutatorsRunSideBySide(t *testing.T) {
	for name, c := range map[string]struct {
		middle       func(*testing.T, *atomic.Int64) *backend.Backend
		noLabels     bool
		seconds      time.Duration
		calls, waves int
	}{
		"independent": {func(t *testing.T, n *atomic.Int64) *backend.Backend {
			return labelling(t, "b", "", n)
		}, false, 1, 3, 1},
		"their parent is absent": {func(t *testing.T, n *atomic.Int64) *backend.Backend {
			return labelling(t, "b", "", n)
		}, true, 2, 5, 2},
		"selected by the first": {func(t *testing.T, n *atomic.Int64) *backend.Backend {
			return labelling(t, "b", "objectSelector: {matchLabels: {a: 'yes'}}", n)
		}, false, 2, 3, 2},
		"one takes it all": {func(*testing.T, *atomic.Int64) *backend.Backend {
			return fake.New("b", "", waiting(time.Second, allow))
		}, false, 3, 2, 1},
		"but writes elsewhere": {func(*testing.T, *atomic.Int64) *backend.Backend {
			return fake.New("b", "mutation: {paths: [/spec]}", waiting(time.Second, allow))
		}, false, 2, 2, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := captured(t, "pod-create")
			if c.noLabels {
				r.Object = r.Object.With(jsondoc.Pointer{"metadata", "labels"}, nil)
			}
			var calls atomic.Int64
			result := decide(t, mutate, r, labelling(t, "a", "", &calls), c.middle(t, &calls),
				labelling(t, "c", "", &calls))
			waves := map[int]bool{}
			for _, o := range result.Outcomes {
				waves[o.Wave] = true
			}
			labels := result.Object.Get("metadata", "labels")
			if result.Took != c.seconds*time.Second || int(calls.Load()) != c.calls || len(waves) != c.waves ||
				labels.Get("a") == nil || labels.Get("c") == nil {
				t.Errorf("%s: took %v and %d calls in waves %v, for %s", name, result.Took, calls.Load(), waves,
					labels.Bytes())
			}
		})
	}
}

func TestHungEarlyMutatorsLeaveAFailClosedOneItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backends := []*backend.Backend{fake.New("z", "timeout: 5s", waiting(5*time.Second-time.Millisecond, allow))}
		for i := range 3 {
			backends = append(backends, reading(fmt.Sprint("h", i), "failurePolicy: Ignore, timeout: 30s", fake.Hanging,
				fmt.Sprint("/spec/", i)))
		}
		expect(t, decide(t, mutate, captured(t, "pod-create"), backends...), true,
			"h0=timeout h1=timeout h2=timeout z=allowed")
	})
}

func TestRunsWithNamesTheIndependentMutators(t *testing.T) {
	backends := fake.InOrder(fake.New("a", "", allow), reading("b", "", allow, "/spec/b"),
		reading("c", "", allow, "/spec/c"), reading("d", "", allow, "/spec/b/x"))
	var got []string
	for i, b := range backends {
		got = append(got, strings.Join(chain.RunsWith(backends[:i], b), ","))
	}
	if want := []string{"", "", "b", "c"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The plain chain is the same mutators, each with a whole-object mutator that does
// nothing before it. A mutator's reply is a function of what it is sent.
func TestSideBySideGivesTheBytesOfThePlainChain(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	together, patched, recalled := 0, 0, 0
	for round := range rounds(500) {
		r := captured(t, pick("pod-create", "pod-create", "deployment-update"))
		if random.IntN(3) == 0 {
			r.Object = r.Object.With(jsondoc.Pointer{"metadata", pick("labels", "annotations")}, nil)
		}
		var mutators, spaced []*backend.Backend
		var calls atomic.Int64
		for i := range 6 {
			var reads []string
			for range 1 + random.IntN(2) {
				reads = append(reads, pick("/metadata/labels/a", "/metadata/labels/b", "/metadata/labels/c",
					"/metadata/labels", "/metadata/annotations/a", "/metadata/name",
					"/spec/containers/*/image", "/spec/containers/*/env", "/spec/containers/1/name", "/spec/x/y/z",
					"/spec/x/y/w", "/spec/x/v", "/spec/template/spec/containers/*/env"))
			}
			fields := fmt.Sprintf("order: %d, failurePolicy: %s, mode: %s, mutation: {%s}, objectSelector: {%s}", 2*i+1,
				pick("Ignore", "Ignore", "Fail"),
				pick("Enforce", "Enforce", "Enforce", "Warn"), pick("", "", "reinvoke: true", "takeBack: true",
					"onConflict: Deny"),
				pick("", "", "", "matchExpressions: [{key: a, operator: Exists}]",
					"matchExpressions: [{key: b, operator: DoesNotExist}]"))
			behaviour := randomMutator(t, random.Uint64(), reads, &calls)
			b := reading(fmt.Sprint("m", i), fields, behaviour, reads...)
			if random.IntN(8) == 0 {
				b = describing(b.Name(), fields, behaviour, reads...)
			}
			mutators = append(mutators, b)
			spaced = append(spaced, b, fake.New(fmt.Sprint("spacer", i), fmt.Sprint("order: ", 2*i), allow))
		}
		want := decide(t, mutate, r, spaced...)
		plainCalls := calls.Swap(0)
		got := decide(t, mutate, r, mutators...)
		if summarize(got) != summarize(want) {
			t.Fatalf("round %d:\n got %s\nwant %s", round, summarize(got), summarize(want))
		}
		for _, o := range want.Outcomes {
			if o.Wave > 0 {
				t.Fatalf("round %d: the plain chain called %s early", round, o.Backend)
			}
		}
		for _, o := range got.Outcomes {
			together += min(o.Wave, 1)
			patched += min(len(o.Changes), 1)
		}
		recalled += int(calls.Load() - plainCalls)
	}
	if together < rounds(1000) || patched < rounds(1000) || recalled < rounds(100) {
		t.Errorf("only %d calls were made together, %d patched, and %d were made again", together, patched, recalled)
	}
}

// randomMutator writes a value that depends on all that it was sent, mostly where it may.
func randomMutator(t *testing.T, seed uint64, reads []string, calls *atomic.Int64) fake.Func {
	return func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		calls.Add(1)
		sum := fnv.New64()
		sum.Write(request.GetObject())
		random := rand.New(rand.NewPCG(seed, sum.Sum64()))
		value := jsondoc.NewString(fmt.Sprint(random.Uint32()))
		path, err := jsondoc.ParsePointer(strings.ReplaceAll(reads[random.IntN(len(reads))], "*", "0"))
		harness.Check(t, err)
		o := jsondoc.Operation{Op: jsondoc.Add, Path: path, Value: value}
		object := parse(t, request.GetObject())
		switch random.IntN(16) {
		case 0:
			return fake.Denying(value.Text())(ctx, request)
		case 1:
			o.Op = jsondoc.Remove
		case 2:
			o.Path = jsondoc.Pointer{"spec", "containers", "-"}
			o.Value = jsondoc.NewObject().With(jsondoc.Pointer{"name"}, value)
		}
		for object.Get(o.Path[:len(o.Path)-1]...) == nil {
			o.Value = jsondoc.NewObject().With(o.Path[len(o.Path)-1:], o.Value)
			o.Path = o.Path[:len(o.Path)-1]
		}
		return fake.Patching(string(jsondoc.Patch{o}.Bytes()))(ctx, request)
	}
}

func summarize(result *dispatch.Result) string {
	text := fmt.Sprint(result.Decision.Refusal, result.Decision.Warnings, string(result.Object.Bytes()),
		string(result.Patch.Bytes()))
	for _, o := range result.Outcomes {
		if !strings.HasPrefix(o.Backend, "spacer") {
			text += fmt.Sprintf(" %s=%s%s", o.Backend, o.Result(), o.Changes.Bytes())
		}
	}
	return text
}

func TestViewsTakeNoMoreMemoryThanTheObjects(t *testing.T) {
	harness.Computes(t)
	large := "{data: {a: " + strings.Repeat("x", 1<<20) + "}}"
	var objects sync.Map
	remembering := func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		objects.Store(&request.GetObject()[0], len(request.GetObject()))
		return allow(ctx, request)
	}
	var declaring, pinned []*backend.Backend
	for i := range 10 {
		declaring = append(declaring, reading(fmt.Sprint("b", i), "", remembering, "/data", fmt.Sprint("/spec/", i)))
		pinned = append(pinned, fake.New(fmt.Sprint("b", i), fmt.Sprintf("reads: [/data, /spec/%d]", i), allow))
	}
	decideWithin := func(backends []*backend.Backend) *dispatch.Result {
		d := dispatch.New(dispatch.Options{Cluster: cluster.None{}, Capacity: capacity.New(8 << 20)})
		d.SetTable(routing.NewTable(backends))
		result, err := d.Decide(t.Context(), validate, reviewOf(t, update(large, large)), budget)
		harness.Check(t, err)
		return result
	}

	result := decideWithin(declaring)
	copies := 0
	for range objects.Range {
		copies++
	}
	if !result.Decision.Allowed() || copies != 2 {
		t.Errorf("got %v, with %d copies of the object", result.Decision.Refusal, copies)
	}
	// A pinned view cannot give way to the whole object.
	ends := map[verdict.Cause]int{}
	for _, o := range decideWithin(pinned).Outcomes {
		ends[cmp.Or(o.Failure, &verdict.Failure{}).Cause]++
	}
	if ends[""] != 2 || ends[verdict.Overloaded] != 8 {
		t.Errorf("the calls ended as %v", ends)
	}
}
