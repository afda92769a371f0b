package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/reuse"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// promiser is a server that describes reuse for a minute, and by default confirms it.
type promiser struct {
	description *backendv1.DescribeResponse
	behaviour   fake.Func
	// edit, if set, changes each verdict, as another replica would.
	edit func(*backendv1.Verdict)

	mu sync.Mutex
	// calls has an "a" for each anonymous call, and an "F" for each full one.
	calls string
}

func newPromiser(behaviour fake.Func, reads ...string) *promiser {
	description := fake.Everything()
	description.Reads = append(reads, "/spec/hostPID")
	description.ReuseMillis = time.Minute.Milliseconds()
	return &promiser{description: description, behaviour: behaviour}
}

func (p *promiser) Call(
	ctx context.Context, _ backendv1.Role, request *backendv1.Request,
) (backend.Reply, *verdict.Failure) {
	p.mu.Lock()
	p.calls += map[bool]string{true: "a", false: "F"}[request.GetAnonymous()]
	p.mu.Unlock()
	reply, failure := p.behaviour(ctx, request)
	if reply.Verdict != nil {
		reply.Verdict = proto.CloneOf(reply.Verdict)
		reply.Verdict.Reads = p.description.GetReads()
		reply.Verdict.Reusable = request.GetAnonymous()
		if p.edit != nil {
			p.edit(reply.Verdict)
		}
	}
	return reply, failure
}

func (p *promiser) backend(name, fields string) *backend.Backend {
	return backend.New(fake.Config(name, fields), p.description, p)
}

func (p *promiser) expectCalls(t *testing.T, want string) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.calls != want {
		t.Errorf("the calls are %q, want %q", p.calls, want)
	}
}

// reusing is a dispatcher with a cache.
type reusing struct {
	*dispatch.Dispatcher
	cache *reuse.Cache
}

func newReusing(options dispatch.Options, backends ...*backend.Backend) reusing {
	if options.Cluster == nil {
		options.Cluster = cluster.None{}
	}
	d := reusing{dispatch.New(options), reuse.NewCache()}
	d.set(backends...)
	return d
}

func (d reusing) set(backends ...*backend.Backend) {
	setBackends(d.Dispatcher, backend.WithCache(d.cache, backends)...)
}

// replica returns the creation of one Pod of a Deployment, by a user of its own.
func replica(t *testing.T, i int) *review.Review {
	r := captured(t, "pod-create")
	r.Request.Uid = fmt.Sprint("review-", i)
	r.Request.Name = fmt.Sprint("web-", i)
	r.Request.UserInfo.Username = fmt.Sprint("user-", i)
	return r.WithObject(r.Object.Set(jsondoc.NewString(r.Request.Name), "metadata", "name").
		Set(jsondoc.NewString(fmt.Sprint("uid-", i)), "metadata", "uid"))
}

func (d reusing) decide(t *testing.T, route routing.Route, r *review.Review) *dispatch.Result {
	t.Helper()
	result, err := d.Decide(t.Context(), route, r, budget)
	harness.Check(t, err)
	return result
}

// write decides some replicas in turn, and returns the result of the last.
func (d reusing) write(t *testing.T, route routing.Route, replicas int) (last *dispatch.Result) {
	t.Helper()
	for i := range replicas {
		last = d.decide(t, route, replica(t, i))
	}
	return last
}

func denyingWith(deny *backendv1.Deny) fake.Func {
	return fake.Replying(&backendv1.Verdict{Result: &backendv1.Verdict_Deny{Deny: deny}}, "")
}

func failingWith(cause verdict.Cause) fake.Func {
	return func(context.Context, *backendv1.Request) (backend.Reply, *verdict.Failure) {
		return backend.Reply{}, &verdict.Failure{Cause: cause}
	}
}

func TestWhichAnswersAreReused(t *testing.T) {
	unconfirmed := func(v *backendv1.Verdict) { v.Reusable = false }
	readsName := func(v *backendv1.Verdict) { v.Reads = []string{"/metadata/name"} }
	retryLater := &backendv1.Deny{Details: &backendv1.StatusDetails{RetryAfterSeconds: 1}}
	for name, c := range map[string]struct {
		behaviour fake.Func
		edit      func(*backendv1.Verdict)
		fields    string
		reads     []string
		calls     string
	}{
		"an allow":            {behaviour: allow, calls: "aa"},
		"a denial":            {behaviour: fake.Denying("no"), calls: "aa"},
		"a patch":             {behaviour: label("a", "b"), reads: []string{"/metadata/labels/a"}, calls: "aa"},
		"a pinned view":       {behaviour: allow, fields: "reads: [/spec/hostPID, /spec/hostIPC]", calls: "aa"},
		"the name is read":    {behaviour: allow, reads: []string{"/metadata/name"}, calls: "aaaa"},
		"and is not pinned":   {allow, nil, "reads: [/spec/hostPID]", []string{"/metadata/name"}, "aaaa"},
		"switched off":        {behaviour: allow, fields: "reuseAnswers: 0s", calls: "FFFF"},
		"the grant Cluster":   {behaviour: allow, fields: "include: [Cluster]", calls: "FFFF"},
		"the operator's word": {allow, unconfirmed, "include: [Cluster], reuseAnswers: 5s", nil, "aa"},

		"unconfirmed":                  {behaviour: allow, edit: unconfirmed, calls: "aFaFaFaF"},
		"a replica reads the name":     {behaviour: allow, edit: readsName, calls: "aFaFaFaF"},
		"against the operator's word":  {allow, readsName, "reuseAnswers: 5s", nil, "aFaFaFaF"},
		"a replica misses the view":    {allow, func(v *backendv1.Verdict) { v.Reads = nil }, "", nil, "aFaFaFaF"},
		"an error under a pinned view": {failingWith(verdict.BackendError), nil, "reads: [/spec]", nil, "aFaFaFaF"},
		"a patch of the name": {
			behaviour: fake.Patching(`[{"op":"add","path":"/metadata/name","value":"x"}]`), calls: "aFaFaFaF",
		},

		"an outage":        {behaviour: failingWith(verdict.Unavailable), calls: "aaaa"},
		"no verdict":       {behaviour: fake.Replying(&backendv1.Verdict{}, ""), calls: "aaaa"},
		"an illegal patch": {behaviour: label("unread", "b"), calls: "aaaa"},
		"code 429":         {behaviour: denyingWith(&backendv1.Deny{Code: 429}), calls: "aaaa"},
		"code 503":         {behaviour: denyingWith(&backendv1.Deny{Code: 503}), calls: "aaaa"},
		"retry after":      {behaviour: denyingWith(retryLater), calls: "aaaa"},
		"a late denial":    {behaviour: after(1500*time.Millisecond, fake.Denying("no")), calls: "aaaa"},
		"a failed rule":    {allow, func(v *backendv1.Verdict) { v.FailedRules = []string{"r"} }, "", nil, "aaaa"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPromiser(c.behaviour, c.reads...)
				p.edit = c.edit
				newReusing(dispatch.Options{}, p.backend("a", c.fields)).write(t, mutate, 4)
				p.expectCalls(t, c.calls)
			})
		})
	}
}

func TestWhatADescriptionLeavesOfTheOperatorsWord(t *testing.T) {
	const word, pinned = "reuseAnswers: 10s", "reuseAnswers: 10s, reads: [/spec/hostPID]"
	const keepsIdentity = "are reused for 10s, but only for the same name and uid"
	deniesLast := func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		if request.GetName() == "web-3" {
			return fake.Denying("not this one")(ctx, request)
		}
		return allow(ctx, request)
	}
	for name, c := range map[string]struct {
		fields, whyNot string
		sharedCalls    bool
		calls, terms   string
	}{
		"it objects": {
			word, "it reads the user", true, "FFFF", "not reused, in spite of spec.reuseAnswers: it reads the user",
		},
		"it predates reuse":            {word, "", false, "aaaa", keepsIdentity},
		"the same, with a pinned view": {pinned, "", false, "aaaa", keepsIdentity},
		"it could have objected":       {word, "", true, "aa", "are reused for 10s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPromiser(deniesLast)
				p.description.ReuseMillis = 0
				p.description.WhyNotReusable = c.whyNot
				p.description.SharedCalls = c.sharedCalls
				b := p.backend("a", c.fields)
				result := newReusing(dispatch.Options{}, b).write(t, validate, 4)
				if seesName := len(c.calls) == 4; result.Decision.Allowed() == seesName {
					t.Errorf("the last write is allowed: %t", result.Decision.Allowed())
				}
				p.expectCalls(t, c.calls)
				harness.WantText(t, b.Reuse().String(), c.terms)
			})
		})
	}
}

func TestAnUnconfirmedAllowDoesNotCount(t *testing.T) {
	p := newPromiser(func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		if request.GetUserInfo().GetUsername() == "user-3" {
			return fake.Denying("not you")(ctx, request)
		}
		return allow(ctx, request)
	})
	p.edit = func(v *backendv1.Verdict) { v.Reusable = false }
	result := newReusing(dispatch.Options{}, p.backend("a", "")).write(t, validate, 4)
	expect(t, result, false, "a=denied")
	if o := result.Outcomes[0]; !o.ReuseDeclined || o.Reused {
		t.Errorf("the outcome is %+v", o)
	}
}

func TestAReusedDenialNamesEachObject(t *testing.T) {
	p := newPromiser(denyingWith(&backendv1.Deny{Details: &backendv1.StatusDetails{Kind: "Pod"}}))
	result := newReusing(dispatch.Options{}, p.backend("a", "")).write(t, validate, 4)
	if name := result.Decision.Refusal.Details.Name; name != "web-3" || !result.Outcomes[0].Reused {
		t.Errorf("the refusal names %q, with the outcome %+v", name, result.Outcomes[0])
	}
}

func TestNoAnswerIsReusedBeyondItsTerms(t *testing.T) {
	type world struct {
		reusing
		*promiser
		first *backend.Backend
	}
	for name, c := range map[string]struct {
		change func(world, *review.Review)
		calls  string
	}{
		"a new table":  {func(w world, _ *review.Review) { w.set(w.first.WithCaller(w.promiser)) }, ""},
		"time":         {func(world, *review.Review) { time.Sleep(time.Minute) }, "a"},
		"a namespace":  {func(_ world, r *review.Review) { r.Request.Namespace = "other" }, "a"},
		"a dry run":    {func(_ world, r *review.Review) { r.Request.DryRun = !r.Request.DryRun }, "a"},
		"params":       {func(w world, _ *review.Review) { w.set(w.backend("a", "params: 2")) }, "a"},
		"a grant":      {func(w world, _ *review.Review) { w.set(w.backend("a", "include: [SecretData]")) }, "a"},
		"another name": {func(w world, _ *review.Review) { w.set(w.first, w.backend("b", "")) }, "a"},
		"a description": {func(w world, _ *review.Review) {
			w.description = proto.CloneOf(w.description)
			w.description.Rules[0].ApiGroups = []string{""}
			w.set(w.backend("a", ""))
		}, "a"},
		"an outage": {func(w world, _ *review.Review) { w.set(w.first.WithProblem(errors.New("down"), false)) }, "F"},
		"a past outage": {func(w world, _ *review.Review) {
			w.set(w.first.WithProblem(errors.New("down"), false))
			w.set(w.first)
		}, "a"},
		"a Secret": {func(_ world, r *review.Review) { r.Request.Resource.Resource = "secrets" }, "F"},
		"a large object": {func(_ world, r *review.Review) {
			r.Object = r.Object.Set(jsondoc.NewString(strings.Repeat("x", 300<<10)), "spec", "big")
		}, "F"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPromiser(allow)
				first := p.backend("a", "")
				d := newReusing(dispatch.Options{}, first)
				d.write(t, validate, 3)
				r := replica(t, 9)
				c.change(world{d, p, first}, r)
				d.decide(t, validate, r)
				p.expectCalls(t, "aa"+c.calls)
			})
		})
	}
}

func TestTheRolesOfABackendShareNoAnswer(t *testing.T) {
	p := newPromiser(allow)
	d := newReusing(dispatch.Options{}, p.backend("a", ""))
	d.write(t, mutate, 3)
	d.write(t, validate, 3)
	p.expectCalls(t, "aaaa")
}

func TestReusedPatchesApplyToEachObjectInOrder(t *testing.T) {
	first := newPromiser(label("a", "1"), "/metadata/labels/a")
	beside := newPromiser(label("b", "2"), "/metadata/labels/b")
	copying := newPromiser(fake.Patching(`[{"op":"copy","from":"/metadata/labels/a","path":"/metadata/labels/c"}]`),
		"/metadata/labels/a", "/metadata/labels/c")
	// This one is never reused, so the others are also found by calls that run early.
	byName := newPromiser(allow, "/metadata/name")
	for _, more := range [][]*backend.Backend{nil, {byName.backend("0", "")}} {
		backends := append(more, first.backend("a", "mutation: {takeBack: true}"), beside.backend("b", ""),
			copying.backend("c", ""))
		result := newReusing(dispatch.Options{}, backends...).write(t, mutate, 4)
		for _, o := range result.Outcomes {
			if o.Reused == (o.Backend == "0") {
				t.Errorf("the outcome is %+v", o)
			}
		}
		want := decide(t, mutate, replica(t, 3), backends...).Object
		if !jsondoc.Equal(result.Object, want) || want.Get("metadata", "labels", "c").Text() != "1" {
			t.Errorf("got %s\nwant %s", result.Object.Bytes(), want.Bytes())
		}
	}
}

func TestEqualCallsThatOverlapShareOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPromiser(after(100*time.Millisecond, fake.Denying("no")))
		d := newReusing(dispatch.Options{}, p.backend("a", ""))
		var writes sync.WaitGroup
		for i := range 16 {
			writes.Go(func() { expect(t, d.decide(t, validate, replica(t, i)), false, "a=denied") })
		}
		writes.Wait()
		p.expectCalls(t, "a")
	})
}

// The backend needs nearly all of its timeout, so the second write is denied only if its own call gets that.
func TestACallThatEndsEarlyMakesNoOtherFailOpen(t *testing.T) {
	for _, patience := range []time.Duration{2 * time.Millisecond, 150 * time.Millisecond, time.Second} {
		for _, secondBudget := range []time.Duration{2 * time.Second, budget} {
			synctest.Test(t, func(t *testing.T) {
				p := newPromiser(after(1990*time.Millisecond, fake.Denying("no")))
				d := newReusing(dispatch.Options{}, p.backend("a", "failurePolicy: Ignore"))
				go func() { _, _ = d.Decide(t.Context(), validate, replica(t, 0), patience) }()
				synctest.Wait()
				result, err := d.Decide(t.Context(), validate, replica(t, 1), secondBudget)
				harness.Check(t, err)
				expect(t, result, false, "a=denied")
			})
		}
	}
}

func TestTheWaitForAnEqualCallTakesNoTimeFromALaterMutator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := newPromiser(fake.Hanging).backend("a", "failurePolicy: Ignore, timeout: 10s")
		d := newReusing(dispatch.Options{}, hung,
			fake.New("b", "failurePolicy: Fail, timeout: 500ms", after(100*time.Millisecond, allow)))
		var writes sync.WaitGroup
		for i := range 2 {
			writes.Go(func() {
				result, err := d.Decide(t.Context(), mutate, replica(t, i), 8900*time.Millisecond)
				harness.Check(t, err)
				expect(t, result, true, "a=timeout b=allowed")
			})
		}
		writes.Wait()
	})
}

func TestTheWaitForAnEqualCallCountsAsTimeTaken(t *testing.T) {
	for _, route := range []routing.Route{mutate, validate} {
		synctest.Test(t, func(t *testing.T) {
			p := newPromiser(after(100*time.Millisecond, allow))
			d := newReusing(dispatch.Options{}, p.backend("a", ""))
			go d.write(t, route, 1)
			time.Sleep(30 * time.Millisecond)
			if o := d.write(t, route, 1).Outcomes[0]; !o.Reused || o.Took != 70*time.Millisecond {
				t.Errorf("the outcome is %+v", o)
			}
		})
	}
}

func TestAnErrorAboutAnAnonymousRequestKeepsTheView(t *testing.T) {
	p := newPromiser(func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		if request.GetAnonymous() {
			return failingWith(verdict.BackendError)(ctx, request)
		}
		return allow(ctx, request)
	})
	o := newReusing(dispatch.Options{}, p.backend("a", "")).write(t, validate, 1).Outcomes[0]
	if o.Failure != nil || !o.ReuseDeclined || o.ViewMissed || o.View == nil {
		t.Errorf("the outcome is %+v", o)
	}
}

func TestNoReviewWaitsForACallOffTheRequestPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPromiser(after(100*time.Millisecond, allow))
		auditor := &eagerAuditor{}
		b := p.backend("a", "")
		d := newReusing(dispatch.Options{Background: dispatch.Queued{Auditor: auditor}}, b.CappedAt("Audit"))
		d.write(t, validate, 1)
		synctest.Wait()
		d.set(b)
		d.write(t, validate, 1)
		auditor.running.Wait()
		p.expectCalls(t, "aa")
	})
}

func TestAReusedAllowStillReachesShadowsAndSelectors(t *testing.T) {
	p, shadow := newPromiser(allow), newPromiser(allow)
	auditor := &eagerAuditor{}
	d := newReusing(dispatch.Options{Background: dispatch.Queued{Auditor: auditor}},
		p.backend("a", ""), shadow.backend("s", "shadowOf: a"),
		p.backend("b", "objectSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}"))
	expect(t, d.write(t, validate, 4), true, "a=allowed b=allowed")
	r := replica(t, 4)
	r.Object = r.Object.Set(jsondoc.NewString("yes"), "metadata", "labels", "skip")
	expect(t, d.decide(t, validate, r), true, "a=allowed")
	auditor.running.Wait()
	if len(auditor.results) != 5 {
		t.Errorf("the shadow was compared %d times", len(auditor.results))
	}
}

// To find an answer takes the binding's view, whose cost the team decides.
func TestABindingReusesAnswersOnlyWithinItsQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPromiser(func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
			if !request.GetAnonymous() {
				return fake.Hanging(ctx, request)
			}
			return allow(ctx, request)
		})
		offer := fake.Config("offer", `offeredTo: {namespaceSelector: {}}, timeout: 10s,
			rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]`)
		binding := fake.Bind(offer, "shop", "", p.description, nil).WithCaller(p)
		d := newReusing(dispatch.Options{}, backend.New(offer, nil, nil), binding)
		d.write(t, validate, 4)
		p.expectCalls(t, "aa")

		var writer sync.WaitGroup
		defer writer.Wait()
		writer.Go(func() { decidePod(t, d.Dispatcher, "shop", `"`+strings.Repeat("x", 2<<20)+`"`) })
		synctest.Wait()
		failure := d.write(t, validate, 1).Outcomes[0].Failure
		if failure == nil || failure.Cause != verdict.Overloaded {
			t.Errorf("with a full quota, the failure is %v", failure)
		}
	})
}

// BenchmarkReuse measures the gateway's own work for a review, with servers that answer at once.
func BenchmarkReuse(b *testing.B) {
	body := harness.Captured(b, "pod-create")
	for _, c := range []struct {
		route    routing.Route
		backends int
	}{{mutate, 10}, {validate, 10}, {validate, 50}} {
		for _, pods := range []string{"off", "distinct", "repeated"} {
			b.Run(fmt.Sprintf("%s=%d/%s", c.route.Phase(), c.backends, pods), func(b *testing.B) {
				var backends []*backend.Backend
				for i := range c.backends {
					key := fmt.Sprint("m", i)
					description := newPromiser(nil, "/metadata/labels/"+key).description
					v := &backendv1.Verdict{Reads: description.Reads, Reusable: true}
					v.Result = &backendv1.Verdict_Allow{Allow: &backendv1.Allow{}}
					patch := ""
					if c.route == mutate {
						patch = `[{"op":"add","path":"/metadata/labels/` + key + `","value":"v"}]`
					}
					config := fake.Config(key, map[string]string{"off": "reuseAnswers: 0s"}[pods])
					backends = append(backends, backend.New(config, description, fake.Replying(v, patch)))
				}
				d := newReusing(dispatch.Options{}, backends...)
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					r, _ := review.Parse(body)
					if pods != "repeated" {
						r.Request.Namespace = fmt.Sprint("n", i)
					}
					result, err := d.Decide(b.Context(), c.route, r, budget)
					if err != nil || !result.Decision.Allowed() {
						b.Fatal(result, err)
					}
				}
			})
		}
	}
}
