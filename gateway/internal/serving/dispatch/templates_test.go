package dispatch_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func ofPods(name, role, fields string, behaviour fake.Func) *backend.Backend {
	return fake.New(name, "roles: ["+role+
		"], rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}], "+fields, behaviour)
}

func TestPodTemplatesAreCappedByTheMode(t *testing.T) {
	for fields, want := range map[string]string{
		"":                                  "",
		"podTemplates: Ignore":              "",
		"podTemplates: Warn":                "p: would deny: spec.template: no",
		"podTemplates: Enforce, mode: Warn": "p: would deny: spec.template: no",
		"podTemplates: Enforce":             "refused p: spec.template: no",
		"podTemplates: Enforce, exclude: {groups: ['system:authenticated']}":                            "",
		"podTemplates: Enforce, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}": "",
	} {
		decision := decide(t, validate, captured(t, "deployment-create"),
			ofPods("p", "Validator", fields, fake.Denying("no"))).Decision
		got := strings.Join(decision.Warnings, "")
		if !decision.Allowed() {
			got += "refused " + decision.Refusal.Message
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestOnlyANewTemplateFromSomeoneElseThanItsControllerIsJudged(t *testing.T) {
	judge := ofPods("p", "Validator", "podTemplates: Enforce", fake.Denying("no"))
	as := func(resource, user string) *review.Review {
		r := captured(t, "deployment-create")
		r.Request.Resource.Resource = resource
		r.Request.UserInfo.Username = user
		r.Object = r.Object.With(jsondoc.Pointer{"metadata", "ownerReferences"},
			parse(t, []byte(`[{"kind":"Deployment","name":"web","controller":true}]`)))
		return r
	}
	updated := func(path ...string) *review.Review {
		r := captured(t, "deployment-update")
		r.Object = r.OldObject.With(path, jsondoc.NewString("new"))
		return r
	}
	const controller = "system:serviceaccount:kube-system:deployment-controller"
	for name, c := range map[string]struct {
		review *review.Review
		judged bool
	}{
		"labelled":            {updated("metadata", "labels", "a"), false},
		"scaled":              {captured(t, "deployment-scale"), false},
		"restarted":           {updated("spec", "template", "metadata", "annotations", "a"), true},
		"by its controller":   {as("replicasets", controller), false},
		"with a forged owner": {as("replicasets", "mallory"), true},
		"by another's copier": {as("statefulsets", controller), true},
	} {
		if allowed := decide(t, validate, c.review, judge).Decision.Allowed(); allowed == c.judged {
			t.Errorf("%s: allowed is %v", name, allowed)
		}
	}
}

func TestATemplateIsJudgedAsTheMutatorsLeaveItsPod(t *testing.T) {
	var mutated, judged []*backendv1.Request
	injector := ofPods("inject", "Mutator", "dedicated: true", fake.Recording(&mutated, fake.Patching(
		`[{"op":"add","path":"/spec/containers/0","value":{"name":"sidecar"}},{"op":"add",`+
			`"path":"/metadata/labels/injected","value":"yes"}]`)))
	denial := &backendv1.Verdict{Result: &backendv1.Verdict_Deny{Deny: &backendv1.Deny{Message: "no",
		Details: &backendv1.StatusDetails{Kind: "Pod", Causes: []*backendv1.StatusCause{
			{Field: "spec.containers[0].image"}, {Field: "spec.containers[1].image"}, {Field: "metadata.labels[a]"},
			{Field: "special"},
		}}}}}
	judge := ofPods("judge", "Validator", "podTemplates: Enforce, objectSelector: {matchLabels: {injected: 'yes'}}",
		fake.Recording(&judged, fake.Replying(denial, "")))
	result := decide(t, validate, captured(t, "deployment-create"), injector, judge,
		fake.New("own", "roles: [Validator], order: 1", fake.Denying("nor this")))
	expect(t, result, false, "judge=denied own=denied")

	details := result.Decision.Refusal.Details
	var fields []string
	for _, cause := range details.Causes {
		fields = append(fields, cause.Field)
	}
	const want = "spec.template.spec.containers spec.template.spec.containers[0].image " +
		"spec.template.metadata.labels[a] special"
	if got := strings.Join(fields, " "); got != want || details.Kind != "Deployment" || details.Name != "web" {
		t.Errorf("got %s of %s %s", got, details.Kind, details.Name)
	}
	if !mutated[0].GetDryRun() || !judged[0].GetDryRun() || judged[0].GetKind().GetKind() != "Pod" ||
		len(result.Patch) > 0 {
		t.Errorf("got %v, and the patch %s", judged[0], result.Patch.Bytes())
	}
}

func TestAHungPodMutatorLeavesTheJudgeItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		deployment := captured(t, "deployment-create")
		judge := ofPods("p", "Validator", "podTemplates: Enforce, failurePolicy: Ignore",
			waiting(time.Second, fake.Denying("no")))
		expect(t, decide(t, validate, deployment, judge,
			ofPods("m", "Mutator", "timeout: 30s, failurePolicy: Ignore", fake.Hanging)), false, "p=denied")
		// Without a mutator that fails closed no Pod could be made, so there is none to judge.
		hung := ofPods("m", "Mutator", "timeout: 30s", fake.Hanging)
		expect(t, decide(t, validate, deployment, judge, hung), true, "p=mutator_failed")
		expect(t, decide(t, validate, deployment, ofPods("p", "Validator", "podTemplates: Enforce", allow), hung),
			false, "p=mutator_failed")
		expect(t, decide(t, validate, deployment, ofPods("p", "Validator", "podTemplates: Warn", allow), hung), true,
			"p=mutator_failed")
	})
}

type laterAuditor struct {
	calls []func(context.Context) *dispatch.QueuedResult
}

func (*laterAuditor) Skips(string) bool { return false }

func (a *laterAuditor) Offer(_ context.Context, _ string, _ int, call func(context.Context) *dispatch.QueuedResult) {
	a.calls = append(a.calls, call)
}

func TestAnAuditedTemplateCostsTheRequestNoCall(t *testing.T) {
	var mutated []*backendv1.Request
	auditor := &laterAuditor{}
	d := dispatch.New(dispatch.Options{Cluster: cluster.None{}, Background: dispatch.Queued{Auditor: auditor}})
	d.SetTable(routing.NewTable(fake.InOrder(ofPods("m", "Mutator", "", fake.Recording(&mutated, allow)),
		ofPods("p", "Validator", "podTemplates: Enforce, mode: Audit", fake.Denying("no")))))
	result, err := d.Decide(t.Context(), validate, captured(t, "deployment-create"), budget)
	harness.Check(t, err)
	if len(result.Outcomes)+len(mutated) > 0 || len(auditor.calls) != 1 {
		t.Fatalf("%d outcomes, %d calls and %d audits", len(result.Outcomes), len(mutated), len(auditor.calls))
	}
	expect(t, auditor.calls[0](t.Context()).Result, true, "p=denied")
	if len(mutated) != 1 {
		t.Errorf("the mutator had %d calls", len(mutated))
	}
}

// Its conditions may spare its own Pods, which must then be able to replace it.
func TestADeadMutatorWithMatchConditionsRefusesNoTemplate(t *testing.T) {
	dead := ofPods("m", "Mutator", "matchConditions: [{name: others, expression: \"request.namespace != 'mine'\"}]",
		fake.Replying(nil, ""))
	expect(t, decide(t, validate, captured(t, "deployment-create"), dead,
		ofPods("p", "Validator", "podTemplates: Enforce", allow)), true, "p=allowed")
}

// panicking is a cluster that makes the reader of a namespace panic, as a bug in the gateway would.
type panicking struct{ cluster.None }

func (panicking) Namespace(context.Context, string) (labels.Set, []byte, error) { panic("a bug") }

func TestAPanicBesideTheReviewReachesItsGoroutine(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("the panic was lost")
		}
	}()
	decideIn(t, panicking{}, validate, captured(t, "deployment-create"),
		ofPods("p", "Validator", "podTemplates: Enforce, include: [Namespace]", allow))
}
