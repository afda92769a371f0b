package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	deploymentRules = "rules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], " +
		"operations: [CREATE, UPDATE]}]"
	ofReplicas = "roles: [Validator], reads: [/spec/replicas, /metadata/labels], " + deploymentRules
)

// oneDeployment is a cluster whose Deployment has the label tier=prod, unless it has an error.
type oneDeployment struct {
	cluster.None
	reads atomic.Int64
	err   error
}

func (c *oneDeployment) WholeParent(context.Context, *backendv1.Request) (*jsondoc.Value, error) {
	c.reads.Add(1)
	return jsondoc.Format(`{"metadata": {"name": "web", "labels": {"tier": "prod"}},
		"spec": {"replicas": 7, "template": {"metadata": {"labels": {"server": "own"}}}}}`), c.err
}

func scaleReview(t *testing.T, from, to int64) *review.Review {
	r := captured(t, "deployment-scale")
	r.OldObject = r.OldObject.Set(jsondoc.NewInt(from), "spec", "replicas")
	r.Object = r.Object.Set(jsondoc.NewInt(to), "spec", "replicas")
	return r
}

func replicasIn(object []byte) int64 {
	value, _ := jsondoc.ParseOptional(object)
	return value.Get("spec", "replicas").Int()
}

// replicaRule is broken by some counts of replicas.
type replicaRule struct {
	name, reads string
	broken      func(replicas int64) bool
}

func byRules(complete bool, all ...replicaRule) fake.Func {
	return func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		reply, _ := fake.Denying("no")(ctx, request)
		reply.Verdict.FindingsComplete = complete
		for _, rule := range all {
			if rule.broken(replicasIn(request.GetObject())) {
				reply.Verdict.Findings = append(reply.Verdict.Findings,
					&backendv1.Finding{Rule: rule.name, Message: "no", Reads: strings.Fields(rule.reads)})
			}
		}
		if len(reply.Verdict.GetFindings()) == 0 {
			return allow(ctx, request)
		}
		return reply, nil
	}
}

// failingAt fails for one count of replicas.
func failingAt(replicas int64, next fake.Func) fake.Func {
	return func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
		if replicasIn(request.GetObject()) == replicas {
			return backend.Reply{}, &verdict.Failure{Cause: verdict.Unavailable}
		}
		return next(ctx, request)
	}
}

func TestAScaleIsRefusedOnlyForWhatItIsToBlameFor(t *testing.T) {
	always := func(int64) bool { return true }
	most := replicaRule{"most", "/spec/replicas", func(n int64) bool { return n > 10 }}
	least := replicaRule{"least", "/spec/replicas", func(n int64) bool { return n < 4 }}
	between := replicaRule{"between", "/spec/replicas", func(n int64) bool { return n < 4 || n > 10 }}
	team := replicaRule{"team", "/metadata/labels/team", always}
	// This one depends on the count, and does not say so.
	largeTeam := replicaRule{"team", "/metadata/labels/team", most.broken}
	for name, c := range map[string]struct {
		from, to int64
		server   fake.Func
		want     verdict.Result
	}{
		"within the rule":                   {1, 10, byRules(true, most), verdict.Allowed},
		"beyond the rule":                   {1, 11, byRules(true, most), verdict.Denied},
		"further beyond it":                 {11, 12, byRules(true, most), verdict.Denied},
		"less far beyond it":                {50, 20, byRules(true, most, least, team), verdict.Waived},
		"less far, without findings":        {50, 20, byRules(false, most), verdict.Waived},
		"further below a minimum":           {3, 2, byRules(true, least), verdict.Denied},
		"from above a range to below it":    {50, 2, byRules(true, between), verdict.Denied},
		"from above one rule below another": {50, 2, byRules(true, most, least), verdict.Denied},
		"another rule is broken":            {1, 10, byRules(true, most, team), verdict.Waived},
		"both are broken":                   {1, 11, byRules(true, most, team), verdict.Denied},
		"a new finding with other reads":    {1, 11, byRules(true, largeTeam), verdict.Denied},
		"a finding without reads":           {1, 2, byRules(true, replicaRule{"any", "", always}), verdict.Denied},
		"findings that may hide another":    {1, 2, byRules(false, team), verdict.Denied},
		"the stored parent fails":           {1, 2, failingAt(1, byRules(true, team)), verdict.Denied},
		"one replica fails":                 {50, 20, failingAt(1, byRules(true, most)), verdict.Denied},
		"the written parent fails":          {1, 2, failingAt(2, allow), verdict.Failed},
	} {
		for _, more := range []string{"", "existingViolations: Allow"} {
			result := decideIn(t, &oneDeployment{}, validate, scaleReview(t, c.from, c.to),
				fake.New("a", fields(ofReplicas, more), c.server))
			if len(result.Outcomes) != 1 || result.Outcomes[0].Result() != c.want {
				t.Errorf("%s, with %q: got %+v, want %s", name, more, result.Outcomes, c.want)
			}
		}
	}
}

func TestWhatAFollowerIsShown(t *testing.T) {
	const creation = "{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE]}"
	update := strings.Replace(creation, "CREATE", "UPDATE", 1)
	for rules, want := range map[string]string{
		deploymentRules:                             "UPDATE Deployment 2 to 5;",
		"rules: [" + creation + "]":                 "CREATE Deployment 0 to 5;",
		"rules: [" + creation + ", " + update + "]": "UPDATE Deployment 2 to 5;CREATE Deployment 0 to 5;",
	} {
		var seen []*backendv1.Request
		decideIn(t, &oneDeployment{}, validate, scaleReview(t, 2, 5),
			fake.New("a", "reads: [/spec], include: [Parent], "+rules, fake.Recording(&seen, allow)))
		got := ""
		for _, r := range seen {
			got += fmt.Sprintf("%s %s %d to %d;", strings.TrimPrefix(r.GetOperation().String(), "OPERATION_"),
				r.GetKind().GetKind(), replicasIn(r.GetOldObject()), replicasIn(r.GetObject()))
			if !r.GetDryRun() || r.GetSubResource() != "" || r.GetRequestSubResource() != "scale" || r.Parent != nil {
				t.Errorf("%s: the request is %v", rules, r)
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", rules, got, want)
		}
	}
}

func TestWhoFollowsAScale(t *testing.T) {
	no := fake.Denying("no")
	in := &oneDeployment{}
	r := scaleReview(t, 1, 2)
	var seen []*backendv1.Request
	others := []*backend.Backend{
		fake.New("exact", ofReplicas+", subresources: Exact", no),
		fake.New("whole", deploymentRules, no),
		fake.New("labels", "reads: [/metadata/labels], "+deploymentRules, no),
		fake.New("excludes", ofReplicas+", exclude: {users: ['"+r.Request.GetUserInfo().GetUsername()+"']}", no),
		fake.New("elsewhere", ofReplicas+", namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: x}}", no),
		fake.New("named", "reads: [/spec/replicas]", fake.Recording(&seen, allow)),
	}
	expect(t, decideIn(t, in, validate, r, others...), true, "named=allowed")
	if in.reads.Load() != 0 || len(seen) != 1 || seen[0].GetSubResource() != "scale" {
		t.Errorf("%d reads of the parent, and the calls %v", in.reads.Load(), seen)
	}

	followers := []*backend.Backend{
		fake.New("all", ofReplicas, allow),
		fake.New("dev", ofReplicas+", objectSelector: {matchLabels: {tier: dev}}", no),
		fake.New("prod", ofReplicas+", objectSelector: {matchLabels: {tier: prod}}", no),
	}
	expect(t, decideIn(t, in, validate, scaleReview(t, 2, 2), followers...), true, "")
	expect(t, decideIn(t, in, validate, r, followers...), false, "all=allowed prod=denied")
	if in.reads.Load() != 1 {
		t.Errorf("%d reads of the parent", in.reads.Load())
	}
}

func TestAReadOfTheWholeObjectDoesNotHideTheOthers(t *testing.T) {
	for want, reads := range map[string][]string{"a=denied": {"", "/spec/replicas"}, "": {"", "/metadata/labels"}} {
		description := fake.Everything()
		description.Reads = reads
		for _, pin := range []string{"", "reads: [''], ", "reads: ['', /metadata], "} {
			config := fake.Config("a", pin+"roles: [Validator], "+deploymentRules)
			b := backend.New(config, description, fake.Denying("no"))
			expect(t, decideIn(t, &oneDeployment{}, validate, scaleReview(t, 1, 2), b), want == "", want)
		}
	}
	pinned := fake.New("a", "reads: ['', /spec/replicas], "+deploymentRules, fake.Denying("no"))
	expect(t, decideIn(t, &oneDeployment{}, validate, scaleReview(t, 1, 2), pinned), false, "a=denied")
}

func deniesCreation(ctx context.Context, r *backendv1.Request) (backend.Reply, *verdict.Failure) {
	if r.GetOperation() == backendv1.Operation_OPERATION_CREATE {
		return fake.Denying("no")(ctx, r)
	}
	return allow(ctx, r)
}

func TestPinnedRulesDoNotHideARuleForCreationsAlone(t *testing.T) {
	description := fake.Everything()
	description.Rules = fake.New("a", strings.Replace(deploymentRules, ", UPDATE", "", 1), nil).Rules
	b := backend.New(fake.Config("a", ofReplicas), description, fake.Func(deniesCreation))
	expect(t, decideIn(t, &oneDeployment{}, validate, scaleReview(t, 1, 2), b), false, "a=denied")
}

func TestAFollowedParentThatCannotBeRead(t *testing.T) {
	b := fake.New("a", ofReplicas, allow)
	gone := &oneDeployment{err: apierrors.NewNotFound(schema.GroupResource{}, "web")}
	expect(t, decideIn(t, gone, validate, scaleReview(t, 1, 2), b), true, "")
	forbidden := &oneDeployment{err: errors.New("forbidden")}
	expect(t, decideIn(t, forbidden, validate, scaleReview(t, 1, 2), b), false, "a=lookup")
	expect(t, decideIn(t, cluster.None{}, validate, scaleReview(t, 1, 2), b), false, "a=lookup")
}

func TestAFollowerInAuditModeAndAShadowJudgeTheScaledParent(t *testing.T) {
	most := byRules(true, replicaRule{"most", "/spec/replicas", func(n int64) bool { return n > 4 }})
	auditor := &laterAuditor{}
	// The cluster's Deployment has 7 replicas, as it may have after a later write.
	d := dispatch.New(dispatch.Options{
		Cluster: &oneDeployment{}, Background: dispatch.Queued{Auditor: auditor, TeamAuditor: auditor},
	})
	d.SetTable(routing.NewTable([]*backend.Backend{
		fake.New("audited", ofReplicas+", mode: Audit", most),
		fake.New("real", ofReplicas, allow),
		fake.New("shadow", ofReplicas+", shadowOf: real", most),
	}))
	result, err := d.Decide(t.Context(), validate, scaleReview(t, 1, 5), budget)
	harness.Check(t, err)
	expect(t, result, true, "real=allowed")
	denied := map[string]bool{}
	for _, call := range auditor.calls {
		for _, o := range call(t.Context()).Outcomes {
			denied[o.Backend] = o.Result() == verdict.Denied
		}
	}
	if !denied["audited"] || !denied["shadow"] {
		t.Errorf("denied: %v", denied)
	}
}

func TestABackendThatIsDownCanBeScaledUpFromZero(t *testing.T) {
	namespace := captured(t, "deployment-scale").Request.GetNamespace()
	own := down(fake.New("own", ofReplicas, nil), namespace)
	other := down(fake.New("other", ofReplicas, nil), namespace)
	exact := down(fake.New("own", ofReplicas+", subresources: Exact", nil), namespace)
	denying := fake.New("up", ofReplicas, fake.Denying("no"))
	for name, c := range map[string]struct {
		from     int64
		backends []*backend.Backend
		allowed  bool
	}{
		"its own Deployment":             {0, []*backend.Backend{own, other}, true},
		"one that has replicas":          {1, []*backend.Backend{own}, false},
		"another Deployment":             {0, []*backend.Backend{other}, false},
		"a backend that blocks no scale": {0, []*backend.Backend{exact, other}, false},
		"a denial":                       {0, []*backend.Backend{own, denying}, false},
	} {
		d := dispatch.New(dispatch.Options{Cluster: &oneDeployment{}, Services: services{}})
		setBackends(d, c.backends...)
		result, err := d.Decide(t.Context(), validate, scaleReview(t, c.from, 2), budget)
		harness.Check(t, err)
		if result.Decision.Allowed() != c.allowed {
			t.Errorf("%s: the refusal is %v", name, result.Decision.Refusal)
		}
	}
}

// slowParent is a cluster that does not give a parent in time.
type slowParent struct{ cluster.None }

func (slowParent) WholeParent(ctx context.Context, _ *backendv1.Request) (*jsondoc.Value, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAShortTimeoutDoesNotPassAFailOpenFollower(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := dispatch.New(dispatch.Options{Cluster: slowParent{}, FullBudget: 10 * time.Second})
		setBackends(d, fake.New("a", ofReplicas+", failurePolicy: Ignore, timeout: 5s", allow))
		for budget, allowed := range map[time.Duration]bool{time.Second: false, 7 * time.Second: true} {
			result, err := d.Decide(t.Context(), validate, scaleReview(t, 1, 2), budget)
			harness.Check(t, err)
			expect(t, result, allowed, "a=lookup")
		}
	})
}
