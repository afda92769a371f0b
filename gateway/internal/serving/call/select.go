package call

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// UnknownRules skips a fail-open backend of which it is not known what it decides.
const UnknownRules match.Skip = "it has not described its rules"

// SkipByRules returns why a backend's rules or exclusions leave a request out, or "".
// A fail-closed backend whose rules are not known might cover anything.
func SkipByRules(b *backend.Backend, request *backendv1.Request) match.Skip {
	switch {
	case b.Known():
		return b.Matcher.Covers(request)
	case b.FailsClosed && !b.Matcher.Excludes(request):
		return ""
	}
	return UnknownRules
}

// Selects applies a backend's selectors to target, which is the document's review or is made from it.
// It may wait for a read of the cluster.
func (d *Document) Selects(b *backend.Backend, target *review.Review) (match.Skip, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return b.Matcher.Selects(target, b.Include, waitingLookups{d})
}

// RulesOut returns why a backend does not see the document, if that is certain without waiting for the cluster.
func (d *Document) RulesOut(b *backend.Backend) match.Skip {
	if skip := SkipByRules(b, d.Request()); skip != "" {
		return skip
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return b.Matcher.RulesOut(d.review, b.Include, cachedLookups{&d.session.lookups})
}

// selectsAtOnce reports whether a backend's selectors match the document, as far as that is known without waiting.
func (d *Document) selectsAtOnce(b *backend.Backend) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	skip, err := b.Matcher.Selects(d.review, b.Include, cachedLookups{&d.session.lookups})
	return skip == "" && err == nil
}

// Screen returns the outcome of a backend that is not to be called although its rules cover the request: a skip if
// its selectors do not match target, and a failure if it is not ready or cannot judge this version. Otherwise nil.
func (d *Document) Screen(b *backend.Backend, role backendv1.Role, target *review.Review) *verdict.Outcome {
	skip, err := d.Selects(b, target)
	if errors.Is(err, errScaleTargetGone) {
		skip = scaleTargetGone
	}
	if skip != "" {
		return new(Skipped(b, skip))
	}
	if reason := whyNotReady(b, role, d.Request()); reason != "" {
		return &verdict.Outcome{Policy: b.Policy, Failure: &verdict.Failure{Cause: verdict.NotReady, Reason: reason}}
	}
	if err != nil {
		return &verdict.Outcome{Policy: b.Policy, Failure: lookupFailure(err)}
	}
	return nil
}

// Skipped returns the outcome of a backend that is not called.
func Skipped(b *backend.Backend, why match.Skip) verdict.Outcome {
	return verdict.Outcome{Policy: b.Policy, Skip: why}
}

func whyNotReady(b *backend.Backend, role backendv1.Role, request *backendv1.Request) string {
	unconverted := b.Matcher.Unconverted(request)
	switch {
	case b.Blocked:
		return b.Problem.Error()
	case b.Kind == backend.Binding && (unconverted || b.NeedsConversion(request)):
		return "a rule names this resource only in other versions, and the apiserver does not convert for a binding"
	case unconverted:
		return "the cluster does not serve this version of the resource, or has only just begun to"
	case role == backendv1.Role_ROLE_VALIDATOR && b.NeedsConversion(request):
		return "one of its rules names this resource in other versions, and a wildcard keeps the apiserver from " +
			"converting for it: use --register, or give that rule a Backend of its own"
	}
	return ""
}

func lookupFailure(err error) *verdict.Failure {
	return &verdict.Failure{
		Cause: verdict.Lookup, Reason: err.Error(), NotFound: apierrors.IsNotFound(err), Late: errors.Is(err, errLate),
	}
}
