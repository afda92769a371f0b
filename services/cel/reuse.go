package cel

import (
	"slices"
	"time"

	"github.com/admitgate/admitgate/services/cel/internal/vars"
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
		return append(p.usage.DeclaredReads(), namePointer)
	}
	return p.usage.DeclaredReads()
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
