package scan

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend/breaker"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/proto/admitgate/backend/requester"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// survey is one set of Backends in one role, with what they have said so far.
type survey struct {
	*scanner
	*collector
	snapshot *reconcile.Snapshot
	// backends are all those of the snapshot, whatever their role.
	backends []*backend.Backend
	close    func()

	// role is that of the judges, which are the backends whose results are collected.
	role   backendv1.Role
	judges []*backend.Backend
	// decide takes a review through a pass, and returns the judges' outcomes as they may be shown.
	decide func(context.Context, *target, pass, *review.Review) []verdict.Outcome
	// mutators are the whole chain. For validators they only make the Pod of a template.
	mutators []*backend.Backend
	// added names the Backends that the cluster does not have yet.
	added sets.Set[string]
}

// newSurvey returns one that has no judges yet. The caller must close it.
func (s *scanner) newSurvey(snapshot *reconcile.Snapshot) *survey {
	// Without a breaker, a backend that hangs would cost its timeout for every object.
	breakers := breaker.NewSet(math.MaxInt, prometheus.NewRegistry(), slog.New(slog.DiscardHandler))
	created := &survey{scanner: s, collector: newCollector(s.ListAllowed), snapshot: snapshot, close: breakers.Close}
	created.backends = breakers.Wrap(created.prepare())
	return created
}

// useValidators makes judges of the validators among some backends, all on the shared route.
func (s *survey) useValidators(backends []*backend.Backend) {
	s.role = routing.Validate
	s.decide = validate
	s.mutators = mutators(s.backends)
	for _, b := range s.enlist(backends, routing.Validate) {
		if b.Kind == backend.Binding && s.Namespace == "" {
			b = b.WithCaller(&rationedCaller{next: b.Caller})
		}
		// Every violation that a scan finds is an existing one.
		s.judges = append(s.judges, routing.Share(b).InRole(routing.Validate).DenyingExisting())
	}
}

func validate(ctx context.Context, _ *target, p pass, r *review.Review) []verdict.Outcome {
	// The shared route is always there.
	result, _ := p.dispatcher.Decide(ctx, routing.Route{Role: routing.Validate}, r, apis.MaxTimeout)
	return withhold(&redact.Filter{}, outcomesOf(result))
}

// withhold returns outcomes as they may be shown. A finding about the writer keeps its field, which is a constant.
func withhold(filter *redact.Filter, outcomes []verdict.Outcome) []verdict.Outcome {
	shown := filter.Outcomes(outcomes)
	for i := range shown {
		for j, finding := range shown[i].Verdict.GetFindings() {
			if finding.GetField() == "" && outcomes[i].Verdict.GetFindings()[j].GetField() == requester.Field {
				finding.Field = requester.Field // The filter has made this finding anew.
			}
		}
	}
	return shown
}

// withholdFromReports replaces the texts of some outcomes that the viewers of the review's namespace must not read.
func withholdFromReports(r *review.Review, outcomes []verdict.Outcome) {
	for i := range outcomes {
		o := &outcomes[i]
		notice := redact.WithheldNotice(r, o.Policy)
		if notice == "" {
			continue
		}
		if o.Failure != nil && o.Failure.Cause == verdict.IllegalReply { // Its reason can repeat a part of the reply.
			o.Failure = &verdict.Failure{Cause: verdict.IllegalReply, Reason: notice}
		}
		o.Verdict = proto.CloneOf(o.Verdict)
		if deny := o.Verdict.GetDeny(); deny != nil {
			deny.Message = notice
		}
		for _, finding := range o.Verdict.GetFindings() {
			finding.Message = notice
			if finding.GetField() != requester.Field {
				finding.Field = ""
			}
		}
	}
}

func (s *survey) noteExemptions() {
	if slices.ContainsFunc(s.judges, func(b *backend.Backend) bool { return !b.IncludeExempt }) &&
		(s.Namespace == "" || s.exempts(s.Namespace)) {
		s.note("Only Backends with includeExempt judge the exempt namespaces: " + strings.Join(s.Exempt, ", ") + ".")
	}
}

// judge takes one object through the passes that see its namespace. With unreadable, it is not the stored object.
func (s *survey) judge(ctx context.Context, t *target, item *jsondoc.Value, unreadable error) {
	if isOldRevision(item) {
		return
	}
	if isFinishedChild(item) {
		s.note("The finished Pods and Jobs of a controller were left out. To judge its next ones, set podTemplates.")
		return
	}
	var outcomes []verdict.Outcome
	for _, p := range t.passes {
		if r := s.review(t, p.operation, item); p.exempt == s.exempts(r.Request.GetNamespace()) {
			decided := s.decide(ctx, t, p, r)
			if !s.Quote {
				withholdFromReports(r, decided)
			}
			outcomes = append(outcomes, decided...)
		}
	}
	if unreadable != nil { // the calls showed only who covers it
		failure := &verdict.Failure{Cause: verdict.Lookup, Reason: unreadable.Error()}
		for i := range outcomes {
			outcomes[i] = verdict.Outcome{Policy: outcomes[i].Policy, Failure: failure}
		}
	}
	s.record(t, item, outcomes)
}

// record adds what the backends said of one object.
func (s *survey) record(t *target, item *jsondoc.Value, outcomes []verdict.Outcome) {
	object := referenceTo(item)
	worst := map[string]Status{}
	var results []*Result
	for i := range outcomes {
		o := &outcomes[i]
		if o.Failure != nil && o.Failure.NotFound { // its namespace has gone since the list
			continue
		}
		status := Allowed
		for _, result := range resultsOf(o, isUnknown(s.User)) {
			status = max(status, result.Status)
			results = append(results, result)
		}
		// A denial by one rule can come with the failure of another.
		if o.Failure != nil || len(o.FailedRules()) > 0 {
			status = failed
		}
		if status == failed && worst[o.Backend] != failed {
			s.addGap(s.gapOf(t, object, o))
		}
		worst[o.Backend] = max(worst[o.Backend], status)
	}
	if len(worst) == 0 {
		return
	}
	top, err := s.owners.top(item)
	if err != nil {
		s.note("Some workloads are named by a ReplicaSet or a Job: " + err.Error())
	}
	s.add(top, object, worst, results)
}

func (s *scanner) gapOf(t *target, object Reference, o *verdict.Outcome) Gap {
	failure := cmp.Or(o.Failure, &verdict.Failure{Cause: verdict.BackendError, Reason: "its verdict is partial"})
	message := failure.Error()
	if s.Quote {
		message = failure.ForRequester()
	}
	if rules := o.FailedRules(); len(rules) > 0 {
		message = "cannot evaluate " + strings.Join(rules, ", ") + ": " + message
	}
	return Gap{
		Backend: o.Backend, Namespace: object.Namespace, Resource: t.name(), Objects: 1, Example: object.Name,
		Message: verdict.Line(message, maxMessage), cause: failure.Cause,
	}
}
