package reconcile

import (
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const nextServer = "grpc: {address: 'next:1'}"

// nextWith stands for the link to the shadow's server with some params.
func nextWith(params string) *source.Backend {
	return inFile("link", nextServer+", params: "+params)
}

func TestAShadowWithoutParamsFollowsThoseThatItsOriginalServes(t *testing.T) {
	r := newReplica(t, false)
	shadow := stored("a", 1, nextServer+", shadowOf: b")
	one, two, three := stored("b", 1, "params: 1"), stored("b", 2, "params: 2"), stored("b", 3, "params: 3")
	r.desire(shadow, one).answer(one, wanting("pods")).answer(nextWith("1"), wanting("pods"))
	r.expect("a1(pods,Audit) b1(pods)")
	before := *r.snapshot.State("a")
	if before.Version().Spec.Params != nil {
		t.Error("the status would record the inherited params as the shadow's own")
	}

	r.desire(shadow, two).answer(two, errRefused).answer(nextWith("2"), wanting("pods"))
	r.expect("a1(pods,Audit) b1(pods,held)")
	r.answer(two, wanting("pods")).expect("a2(pods,Audit) b2(pods)")
	if after := r.snapshot.State("a"); after.Fingerprint == before.Fingerprint ||
		after.Serving.Revision == before.Serving.Revision {
		t.Error("the replicas and the tally cannot tell the shadow's new params from its old ones")
	}

	r.desire(shadow, three).answer(three, wanting("pods")).answer(nextWith("3"), errRefused)
	r.expect("a2(pods,Audit,held) b3(pods)")
}

func TestAShadowThatWasStoredWithoutParamsGetsThemWhileItsServerIsDown(t *testing.T) {
	shadow, original := stored("a", 1, nextServer+", shadowOf: b"), stored("b", 1, "params: 1")
	r := newReplica(t, false).desire(withStatus(shadow, shadow, wanting("pods")), original)
	r.answer(original, wanting("pods")).answer(nextWith("1"), errDown).expect("a1(pods,Audit,blocked) b1(pods)")
	if !r.snapshot.State("a").IsRecorded() {
		t.Error("the leader would write its status again and again")
	}
}

func TestWhichShadowsInheritParams(t *testing.T) {
	const offer = "offeredTo: {namespaceSelector: {}}, " + pinned
	for _, c := range []struct{ shadow, original, want string }{
		{nextServer, "params: 1", "1"},
		{nextServer + ", params: {}", "params: 1", "{}"},
		{"grpc: null, webhook: {url: 'https://next'}, " + pinned, "params: 1", ""},
		{nextServer, "params: 1, shadowOf: c", ""},
		{nextServer, "params: 1, " + offer, ""},
	} {
		r := newReplica(t, false).desire(stored("b", 1, c.original), stored("a", 1, c.shadow+", shadowOf: b"))
		r.activate()
		if got := string(r.state.backends["a"].revision.config.Spec.ParamsJSON()); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAShadowInheritsNoGrant(t *testing.T) {
	shadow := stored("a", 1, nextServer+", shadowOf: b")
	original := stored("b", 1, "params: 1, include: [SecretData, Cluster]")
	asks := wanting("secrets", backendv1.Include_INCLUDE_SECRET_DATA)
	r := newReplica(t, false).desire(shadow, original).answer(original, asks).answer(nextWith("1"), asks)
	r.expect("a1(secrets,Audit,blocked) b1(secrets)")
	if include := r.snapshot.Shadows[0].Include; include.Has(review.SecretData) || include.Has(review.Cluster) {
		t.Errorf("the shadow gets %b", include)
	}
}

func TestInFilesAShadowThatRefusesInheritedParamsHoldsNoEdit(t *testing.T) {
	r := newReplica(t, true)
	shadow := inFile("a", nextServer+", shadowOf: b")
	one, two := inFile("b", "params: 1"), inFile("b", "params: 2")
	r.desire(shadow, one).answer(one, wanting("pods")).answer(nextWith("1"), wanting("pods"))
	r.expect("a1(pods,Audit) b1(pods)")
	r.desire(shadow, two).answer(two, wanting("pods")).expect("a1(pods,Audit,pending) b1(pods)")
	r.answer(nextWith("2"), errRefused).activate()
	if a, b := r.snapshot.State("a").Serving, r.snapshot.State("b").Serving; string(b.Params) != "2" || !a.Blocked {
		t.Errorf("the original has the params %s, and the shadow's problem is %v", b.Params, a.Problem)
	}
}
