package rego

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/params/regoparams"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	"github.com/admitgate/admitgate/services/internal/lookuptest"
	"github.com/admitgate/admitgate/services/lookup"
	"github.com/admitgate/admitgate/services/sdk"
)

// serveReader serves a constraint that reads Services, from an apiserver that answers with a status code.
func serveReader(t *testing.T, code int) server {
	t.Helper()
	c := &constraint{name: "c", guard: newHeapGuard()}
	var err error
	c.match, err = newMatcher(regoparams.Match{})
	harness.Check(t, err)
	c.parameters, err = parseParameters(nil)
	harness.Check(t, err)
	c.template, err = compile(regoparams.Source{Rego: `package p
		violation[{"msg": "a"}] { data.inventory.namespace[_].v1.Service[_] }`})
	harness.Check(t, err)
	services := regoparams.Inventory{Kinds: []regoparams.Kind{{Version: "v1", Kind: "Service"}}}
	c.inventory, err = newInventory(services, c.template.inventoryRefs,
		lookup.New(t.Context(), lookuptest.Cluster(t, code), keepEncoded))
	harness.Check(t, err)
	validate := func(ctx context.Context, request *sdk.Request) (sdk.Verdict, error) {
		if code == lookuptest.NoAnswer {
			ctx = lookuptest.ShortCall(ctx)
		}
		return c.validate(ctx, request)
	}
	return server{t, harness.Serve(t, sdk.New(sdk.RawValidator(sdk.Resource("", "v1", "pods"), validate),
		sdk.RawValidator(sdk.Undeclared(), validate)))}
}

func TestARequestIsDeniedUntilTheFirstListArrives(t *testing.T) {
	s := serveReader(t, lookuptest.NoAnswer)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	verdict, err := s.call(ctx, nil, createPod())
	harness.Check(t, err)
	if verdict.GetDeny().GetCode() != http.StatusTooManyRequests || verdict.GetFindingsComplete() {
		t.Errorf("got %v", verdict)
	}

	request := createPod()
	request.Operation, request.OldObject, request.Object = backendv1.Operation_OPERATION_DELETE, request.Object, nil
	_, err = s.call(ctx, nil, request)
	harness.WantText(t, fmt.Sprint(err), "the first list has not arrived")
}

// These last until somebody acts, so a denial would refuse writes for good under failurePolicy Ignore.
func TestAListThatIsRefusedIsAFailure(t *testing.T) {
	for code, want := range map[int]string{
		http.StatusForbidden: "needs the rights", http.StatusNotFound: "does not serve",
	} {
		_, err := serveReader(t, code).call(t.Context(), nil, createPod())
		harness.WantText(t, fmt.Sprint(err), want)
	}
}
