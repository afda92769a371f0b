package cel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types/ref"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/admitgate/admitgate/internal/params/celparams"
	"github.com/admitgate/admitgate/services/cel/internal/derive"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/lookup"
	"github.com/admitgate/admitgate/services/sdk"
)

// policy is one set of params, compiled.
type policy struct {
	shared, excluded ruleList
	conditions       []condition
	params           ref.Val
	variables        map[string]*expression
	lookups          map[string]*declaredLookup
	validations      []*validation
	mutations        []*mutation
	annotations      []annotation
	usage            derive.Usage
	readsCluster     bool // by usage, which is too slow to ask for each request
	native           bool // it is in the nativeDialect
	kyverno          bool // it is in the KyvernoDialect, and native too
	denyOnError      bool
	bytes            int // an estimate of its memory
	resources        *resources
}

func (p *policy) validate(ctx context.Context, request *sdk.Request) (sdk.Verdict, error) {
	// A ValidatingAdmissionPolicy judges housekeeping too, and may be there to guard a finalizer.
	if !p.native && request.Housekeeping || p.excluded.excludes(request) {
		return sdk.Allow(), nil
	}
	var covering []*validation
	for _, v := range p.validations {
		if v.rules.covers(request) {
			covering = append(covering, v)
		}
	}
	if len(covering) == 0 && (len(p.annotations) == 0 || !p.shared.covers(request)) {
		return sdk.Allow(), nil
	}
	in, r := p.begin(ctx, request)
	defer in.claim.Release()
	covering = r.denyUserValidations(ctx, in, covering)
	hold, failed := p.conditionsHold(ctx, in)
	switch unjudged := r.firstUnjudged(failed); {
	case len(covering) > 0 && unjudged != nil:
		for _, v := range covering {
			r.deny(v.denyUnjudged(*unjudged))
		}
		return r.result()
	case !hold:
		r.fail(failed...)
		return r.result()
	}
	// Kyverno leaves only the error of a condition or a mutation to the failurePolicy.
	r.denyOnError = p.denyOnError || p.kyverno
	for _, v := range covering {
		holds, err := evaluateAs[bool](ctx, v.check, in)
		switch failed := (failedExpression{"validation", v.Name, v.check, err}); {
		case r.deniesUnjudged(err):
			r.deny(v.denyUnjudged(failed))
		case err != nil:
			r.fail(failed)
		case !holds:
			r.deny(v.deny(ctx, in))
		}
	}
	for _, a := range p.annotations {
		switch value, err := a.value(ctx, in); {
		case err != nil:
			r.fail(failedExpression{"audit annotation", a.key, a.expression, err})
		case value != "":
			r.verdict = r.verdict.WithAuditAnnotation(a.key, value)
		}
	}
	return r.result()
}

// mutate applies the mutations in order. If one fails, none applies.
func (p *policy) mutate(ctx context.Context, request *sdk.Request) (sdk.Verdict, []byte, error) {
	covering := slices.DeleteFunc(slices.Clone(p.mutations), func(m *mutation) bool { return !m.rules.covers(request) })
	if len(covering) == 0 || len(request.Object) == 0 || request.Housekeeping || p.excluded.excludes(request) {
		return sdk.Allow(), nil, nil
	}
	in, r := p.begin(ctx, request)
	defer in.claim.Release()
	if r.denyUserMutations(ctx, in, covering) {
		verdict, err := r.result()
		return verdict, nil, err
	}
	hold, failed := p.conditionsHold(ctx, in)
	if hold {
		var patch []byte
		if patch, failed = p.applyAll(ctx, covering, in); len(failed) == 0 {
			return sdk.Allow(), patch, nil
		}
	}
	if unjudged := r.firstUnjudged(failed); unjudged != nil {
		r.deny(unjudgedFault(unjudged.what, unjudged.name, *unjudged))
	} else {
		r.fail(failed...)
	}
	verdict, err := r.result()
	return verdict, nil, err
}

// begin returns the input and the empty report of a request. The caller must release the input's claim.
func (p *policy) begin(ctx context.Context, request *sdk.Request) (*input, *report) {
	in := newInput(request, p.params, p.variables, p.resources.capacity.NewClaim(ctx))
	if p.readsCluster {
		in.cluster = newClusterInput(in, p.resources.cluster, p.lookups)
	}
	if p.kyverno && len(p.mutations) > 1 {
		in.firstRead = map[string]*sdk.Request{}
	}
	return in, &report{policy: p, request: request, verdict: sdk.Allow(), denyOnError: p.denyOnError}
}

// conditionsHold evaluates the matchConditions. It returns those that failed only if none is false.
func (p *policy) conditionsHold(ctx context.Context, in *input) (bool, []failedExpression) {
	if p.native && !p.kyverno {
		in = in.withoutNamespace()
	}
	return allHold(ctx, p.conditions, in)
}

// report gathers what the expressions say of one request.
type report struct {
	policy   *policy
	request  *sdk.Request
	verdict  sdk.Verdict
	fired    []string
	failures []error
	// denyOnError is set while an expression's error is a denial.
	denyOnError bool
}

// deniesUnjudged reports whether an expression's error is a denial. As a failure it would let padding, a restart,
// or other requests that fill the server's memory, get an object past a rule that fails open.
func (r *report) deniesUnjudged(err error) bool {
	if r.request.Operation == admissionv1.Delete {
		return false
	}
	return errors.Is(err, meter.ErrNoMemory) || errors.Is(err, lookup.ErrNotListed) ||
		meter.IsTooCostly(err) && !r.denyOnError
}

// firstUnjudged returns the first of some failed expressions whose error is a denial, or nil.
func (r *report) firstUnjudged(failed []failedExpression) *failedExpression {
	if i := slices.IndexFunc(failed, func(f failedExpression) bool { return r.deniesUnjudged(f.err) }); i >= 0 {
		return &failed[i]
	}
	return nil
}

func (r *report) deny(f fault) {
	if r.policy.native && len(r.fired) > 0 {
		// A ValidatingAdmissionPolicy denies with its first fault alone, but warns of each.
		r.verdict = r.verdict.WithWarning("%s", f.status.Message)
	} else {
		r.verdict = r.verdict.And(sdk.Deny(f.status))
	}
	r.verdict = r.verdict.WithFinding(f.finding)
	r.fired = append(r.fired, f.finding.Rule)
}

func (r *report) fail(failed ...failedExpression) {
	if r.denyOnError && len(failed) > 0 && !slices.ContainsFunc(failed, failedExpression.isCircumstantial) {
		r.deny(errorFault(r.request, failed))
		return
	}
	for _, f := range failed {
		r.failures = append(r.failures, &sdk.RuleError{
			Rule: f.name, Err: fmt.Errorf("%s %q: %w", f.what, f.name, f.err),
		})
		// For a reply that denies. The error may quote a value that the client cannot read.
		r.verdict = r.verdict.WithWarning("the %s %q could not be evaluated", f.what, f.name)
	}
}

// result leaves it to the SDK that a denial stands beside a failure, and is then not complete.
func (r *report) result() (sdk.Verdict, error) {
	verdict := r.verdict
	if len(r.fired) > 0 {
		verdict = verdict.WithAuditAnnotation(celparams.DeniedKey, strings.Join(r.fired, ",")).WithFindingsComplete()
	}
	return verdict, errors.Join(r.failures...)
}
