package cel

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/admitgate/admitgate/services/cel/internal/vars"
	"github.com/admitgate/admitgate/services/sdk"
)

// reuseFor is how long the gateway may reuse an answer. CEL has no clock and no random numbers here, so an answer
// gets stale only when another version of this program takes over.
const reuseFor = time.Minute

// namePointer among the reads keeps the name in an anonymous request, also as request.name.
const namePointer = "/metadata/name"

// anonymousFields are the fields of request that an anonymous request has. See namePointer.
var anonymousFields = []string{
	"kind", "resource", "subResource", "requestKind", "requestResource", "requestSubResource", "name", "namespace",
	"operation", "dryRun",
}

// reads returns the view that the expressions need, with the name if the policy goes by that of the request.
func (p *policy) reads() []string {
	lists := []ruleList{p.shared, p.excluded}
	for _, v := range p.validations {
		lists = append(lists, v.rules)
	}
	for _, m := range p.mutations {
		lists = append(lists, m.rules)
	}
	hasNames := func(rule namedRule) bool { return len(rule.names) > 0 }
	if p.usage.Uses(vars.Request+"/name") || slices.ContainsFunc(slices.Concat(lists...), hasNames) {
		return append(p.usage.Reads(), namePointer)
	}
	return p.usage.Reads()
}

// whyNotAnonymous returns what an expression needs that an anonymous request lacks, or "".
func (p *policy) whyNotAnonymous() string {
	if p.usage.Uses(vars.Authorizer) {
		return "an expression asks the authorizer"
	}
	if path := p.usage.BeyondFields(vars.Request, anonymousFields); path != "" {
		return "an expression reads " + path
	}
	return ""
}

// newHandlers returns the policy's functions for its two roles. If the policy cannot judge an anonymous request, they
// fail it, so that the gateway sends the full one even where the operator has set spec.reuseAnswers.
func (p *policy) newHandlers() (validator, mutator func(sdk.Match) sdk.Handler) {
	reason := p.whyNotAnonymous()
	check := func(request *sdk.Request) error {
		if request.Anonymous && reason != "" {
			return errors.New("the request is anonymous, but " + reason)
		}
		return nil
	}
	validate := func(ctx context.Context, request *sdk.Request) (sdk.Verdict, error) {
		if err := check(request); err != nil {
			return sdk.Verdict{}, err
		}
		return p.validate(ctx, request)
	}
	mutate := func(ctx context.Context, request *sdk.Request) (sdk.Verdict, []byte, error) {
		if err := check(request); err != nil {
			return sdk.Verdict{}, nil, err
		}
		return p.mutate(ctx, request)
	}
	return func(m sdk.Match) sdk.Handler { return sdk.RawValidator(m, validate).NotReusable(reason) },
		func(m sdk.Match) sdk.Handler { return sdk.RawMutator(m, mutate).NotReusable(reason) }
}
