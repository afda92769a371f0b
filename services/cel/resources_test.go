package cel

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/metadata"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/sdk"
)

func callOf(ctx context.Context, team string) context.Context {
	return metadata.NewIncomingContext(ctx, metadata.Pairs(review.TeamHeader, team))
}

// holdLargePlace returns the claim of a team's request that has built a large value, and has not ended.
func holdLargePlace(t *testing.T, shared *resources, team string) *meter.Claim {
	t.Helper()
	e, err := mustCompiler(t).compileVariable("lists.range(100000)")
	harness.Check(t, err)
	ctx := callOf(t.Context(), team)
	claim := shared.capacity.NewClaim(ctx)
	_, err = e.evaluate(ctx, newInput(&sdk.Request{}, nil, nil, claim))
	harness.Check(t, err)
	return claim
}

func TestWhileTeamsHoldAllTheirMemory(t *testing.T) {
	// The variable small is computed, dropped when large needs more memory, and computed again.
	const large = `variables: [{name: small, expression: "[1, 2]"}, {name: large, expression: "lists.range(100000)"}],
		validations: [{name: v, expression: "size(variables.small) < size(variables.large)"},
		{name: w, expression: "size(variables.small) + size(variables.large) == 100002"}]`
	const medium = `validations: [{name: v, expression: "size(lists.range(10000)) > 0"}]`
	for name, c := range map[string]struct {
		team, params string
		operation    admissionv1.Operation
		// held is how long they hold it, and took how long the call takes of its 10 s.
		held, took time.Duration
		code       int32
		err        error
	}{
		"the cluster's rule does not wait": {"", large, admissionv1.Create, time.Hour, 0, 0, nil},
		"nor does a smaller binding":       {"a", medium, admissionv1.Create, time.Hour, 0, 0, nil},
		"a large one waits":                {"c", large, admissionv1.Create, time.Second, time.Second, 0, nil},
		"and then denies in time": {
			"c", large, admissionv1.Create, time.Hour, 5 * time.Second, http.StatusTooManyRequests, nil,
		},
		"but fails for a deletion": {"c", large, admissionv1.Delete, time.Hour, 5 * time.Second, 0, meter.ErrNoMemory},
	} {
		t.Run(name, func(t *testing.T) {
			var spec params
			harness.Check(t, json.Unmarshal(policyOf(t, c.params), &spec))
			synctest.Test(t, func(t *testing.T) {
				shared := newResources()
				p, err := newPolicy(spec, shared)
				harness.Check(t, err)
				for _, team := range []string{"a", "b"} {
					defer time.AfterFunc(c.held, holdLargePlace(t, shared, team).Release).Stop()
				}
				ctx, cancel := context.WithTimeout(callOf(t.Context(), c.team), 10*time.Second)
				defer cancel()
				start := time.Now()
				verdict, err := p.validate(ctx, &sdk.Request{
					Resource: metav1.GroupVersionResource{Version: "v1", Resource: "pods"}, Operation: c.operation,
				})
				var code int32
				if denial := verdict.Denial(); denial != nil {
					code = denial.Code
				}
				if took := time.Since(start); code != c.code || !errors.Is(err, c.err) || took != c.took {
					t.Errorf("got %v and %v after %v", verdict.Denial(), err, took)
				}
			})
		})
	}
}
