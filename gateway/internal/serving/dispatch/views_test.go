package dispatch_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// viewer is a promiser that allows, describes shared calls, and notes its last request.
type viewer struct {
	*promiser
	last *backendv1.Request
}

func newViewer(pointers ...string) *viewer {
	v := &viewer{}
	v.promiser = newPromiser(func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		v.last = request
		return allow(ctx, request)
	}, pointers...)
	v.description.SharedCalls = true
	return v
}

// backend compiles it as the control loop does, which keeps of a description only what a status has.
func (v *viewer) backend(name, fields string) *backend.Backend {
	return backend.New(fake.Config(name, fields), apis.NewDescription(v.description).Proto(), v).
		Reading(v.description.GetReads()).Promising(backend.PromiseOf(v.description))
}

func (v *viewer) expectOwnView(t *testing.T) {
	t.Helper()
	if own, _ := reads.Normalize(v.description.GetReads()); !slices.Equal(v.last.GetView(), own) {
		t.Errorf("the view is %q, want %q", v.last.GetView(), own)
	}
}

func TestValidatorsOfAServerShareOneView(t *testing.T) {
	a, b := newViewer("/spec/dnsPolicy"), newViewer("/spec/priority")
	d := newReusing(dispatch.Options{}, a.backend("a", ""), b.backend("b", ""))
	result := d.write(t, validate, 4)
	if a.last != b.last || fmt.Sprint(a.last.GetView()) != "[/spec/dnsPolicy /spec/hostPID /spec/priority]" {
		t.Errorf("the views are %q and %q", a.last.GetView(), b.last.GetView())
	}
	if got := result.Outcomes[0].View.String(); got != "/spec/dnsPolicy, /spec/hostPID" {
		t.Errorf("the outcome has the view %s, and not the backend's own reads", got)
	}
	a.expectCalls(t, "aa")

	// All that a validator is sent is in the key of its answer.
	r := replica(t, 5)
	d.decide(t, validate, r.WithObject(r.Object.Set(jsondoc.NewString("other"), "spec", "priority")))
	a.expectCalls(t, "aaa")

	d.write(t, mutate, 1)
	a.expectOwnView(t)
}

func TestWhichValidatorsKeepTheirOwnView(t *testing.T) {
	var many []string
	for i := range reads.MaxPointers - 1 {
		many = append(many, fmt.Sprint("/spec/field", i))
	}
	for name, c := range map[string]struct {
		fields string
		reads  []string
	}{
		"a grant":           {fields: "include: [SecretData]"},
		"an annotation":     {fields: "secretAnnotations: [example.com/owner]"},
		"a pinned view":     {fields: "reads: [/spec/hostPID]"},
		"no reuse":          {fields: "reuseAnswers: 0s"},
		"another server":    {fields: "grpc: {address: '127.0.0.1:9001', plaintext: true}"},
		"no shared calls":   {fields: "grpc: {address: '127.0.0.1:9000', plaintext: true, sharedCalls: false}"},
		"other resources":   {fields: podRules},
		"Audit mode":        {fields: "mode: Audit"},
		"the name":          {reads: []string{"/metadata/name"}},
		"the uid":           {reads: []string{"/metadata/uid"}},
		"the volumes":       {reads: []string{"/spec/volumes"}},
		"whole containers":  {reads: []string{"/spec/containers"}},
		"too many pointers": {reads: many},
		"a large field":     {reads: []string{"/spec/large"}},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newViewer("/spec/dnsPolicy"), newViewer(c.reads...)
			r := replica(t, 0)
			r.Object = r.Object.Set(jsondoc.NewString(strings.Repeat("x", 20<<10)), "spec", "large")
			newReusing(dispatch.Options{}, a.backend("a", ""), b.backend("b", c.fields)).decide(t, validate, r)
			a.expectOwnView(t)
			b.expectOwnView(t)
		})
	}
}

func TestALoneCallAndABindingKeepTheirOwnView(t *testing.T) {
	a, b, bound := newViewer("/spec/dnsPolicy"), newViewer("/spec/priority"), newViewer()
	r := replica(t, 0)
	offer := fake.Config("offer", "offeredTo: {namespaceSelector: {}}, "+podRules)
	binding := fake.Bind(offer, r.Request.GetNamespace(), "own", bound.description, nil).WithCaller(bound)
	newReusing(dispatch.Options{}, a.backend("a", ""), b.backend("b", "objectSelector: {matchLabels: {not: here}}"),
		binding).decide(t, validate, r)
	a.expectOwnView(t)
	bound.expectOwnView(t)
}

// Existing violations are compared by a backend's own reads, so an answer that needed a neighbour's must not count.
func TestAReplyIsConfirmedByTheBackendsOwnReads(t *testing.T) {
	a, b := newViewer(), newViewer("/spec/priority")
	a.edit = func(v *backendv1.Verdict) { v.Reads = []string{"/spec/priority"} }
	result := newReusing(dispatch.Options{}, a.backend("a", ""), b.backend("b", "")).write(t, validate, 1)
	if o := result.Outcomes[0]; !o.ViewMissed || o.View != nil || a.last.GetView() != nil {
		t.Errorf("the outcome is %+v", o)
	}
}

// A neighbour's reads would hide one that a validator has forgotten to declare, until a large object parts them.
func TestASimulationMergesNoViews(t *testing.T) {
	a, b := newViewer("/spec/dnsPolicy"), newViewer("/spec/priority")
	d := newReusing(dispatch.Options{}, a.backend("a", ""), b.backend("b", ""))
	if _, err := d.SimulateValidation(t.Context(), replica(t, 0), budget); err != nil {
		t.Fatal(err)
	}
	a.expectOwnView(t)
	b.expectOwnView(t)
}
