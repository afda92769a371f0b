package cel

import (
	"context"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/proto/admitgate/backend/requester"
	"github.com/admitgate/admitgate/services/cel/internal/derive"
	"github.com/admitgate/admitgate/services/cel/internal/vars"
	"github.com/admitgate/admitgate/services/sdk"
)

// This file finds the rules that a scan cannot judge, because their result depends on who writes. It evaluates them
// with an error in place of the user. CEL's && and || drop an error if their other side decides, so such a rule is
// still judged for each object for which the user does not matter.

// unknownUser returns the value of request.userInfo and of the authorizer in an input that hides the user.
func unknownUser() ref.Val {
	return types.NewErrFromString(requester.Message)
}

// isUnknownUser goes by the text, since CEL does not keep the identity of an error.
func isUnknownUser(err error) bool {
	return err != nil && strings.Contains(err.Error(), requester.Message)
}

// userTest tells for one request what depends on the user.
type userTest struct {
	hidden *input
	// byConditions is set if the user decides whether the matchConditions hold, and forOrdinaryUser if they then hold
	// for the scan's own.
	byConditions, forOrdinaryUser bool
}

// newUserTest returns nil if the request's user is a real one, or plainly does not matter.
func (p *policy) newUserTest(ctx context.Context, in *input) *userTest {
	_, unknown := in.request.UserInfo.Extra[requester.UnknownKey]
	if !unknown || !p.usage.Uses(vars.Request) && !p.usage.Uses(vars.Authorizer) {
		return nil
	}
	test := &userTest{hidden: in.with(in.request)}
	test.hidden.hidesUser = true
	hold, failed := p.conditionsHold(ctx, test.hidden)
	test.byConditions = slices.ContainsFunc(failed, func(f failedExpression) bool { return isUnknownUser(f.err) })
	if test.byConditions {
		test.forOrdinaryUser, _ = p.conditionsHold(ctx, in)
	} else if !hold {
		return nil
	}
	return test
}

// dependsOnUser reports whether a validation's result does. Conditions that only exempt some users from a rule about
// the object do not count, or they would hide all its findings.
func (t *userTest) dependsOnUser(ctx context.Context, v *validation) bool {
	holds, err := evaluateAs[bool](ctx, v.check, t.hidden)
	if err != nil || holds {
		return isUnknownUser(err)
	}
	used := v.usage()
	return t.byConditions && (!t.forOrdinaryUser || !used.Uses(vars.Object) && !used.Uses(vars.OldObject))
}

// denyUserValidations denies for each validation that depends on an unknown user, and returns the others.
func (r *report) denyUserValidations(ctx context.Context, in *input, all []*validation) (others []*validation) {
	test := r.policy.newUserTest(ctx, in)
	if test == nil {
		return all
	}
	for _, v := range all {
		if test.dependsOnUser(ctx, v) {
			r.deny(userFault(v.Name, severities[v.Severity]))
		} else {
			others = append(others, v)
		}
	}
	return others
}

// denyUserMutations denies for each mutation that depends on an unknown user, and reports whether there is one.
func (r *report) denyUserMutations(ctx context.Context, in *input, all []*mutation) (denied bool) {
	test := r.policy.newUserTest(ctx, in)
	if test == nil {
		return false
	}
	for _, m := range all {
		if _, err := m.evaluate(ctx, test.hidden); isUnknownUser(err) || test.byConditions && !test.forOrdinaryUser {
			r.deny(userFault(m.name, sdk.Warning))
			denied = true
		}
	}
	return denied
}

func userFault(rule string, severity sdk.Severity) fault {
	return fault{
		status: metav1.Status{Message: rule + ": " + requester.Message},
		finding: sdk.Finding{
			Rule: rule, Severity: severity, Message: requester.Message, Field: requester.Field,
			Reads: []string{derive.WholeObject},
		},
	}
}
