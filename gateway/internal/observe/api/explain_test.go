package api

import (
	"context"
	"slices"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/harness"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
	gatewayv1 "github.com/admitgate/admitgate/proto/admitgate/gateway/v1"
)

func TestExplainShowsABindingWhatTheAdmissionPlugInsAdd(t *testing.T) {
	offer := fake.Config("offer", "offeredTo: {namespaceSelector: {}}, "+
		"rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]")
	var seen string
	binding := fake.Bind(offer, "shop", "own", fake.Everything(),
		func(ctx context.Context, request *backendv1.Request) (backend.Reply, *verdict.Failure) {
			seen = string(request.GetObject())
			return fake.Denying("no")(ctx, request)
		})
	state := &State{Backends: []*backend.Backend{backend.New(offer, nil, nil)}, Bindings: []*backend.Backend{binding}}
	dispatcher := dispatch.New(dispatch.Options{Cluster: cluster.None{}})
	dispatcher.SetTable(routing.NewTable(slices.Concat(state.Backends, state.Bindings)))
	s := &service{
		Options:    Options{State: func() *State { return state }, Dispatcher: dispatcher, Objects: cluster.None{}},
		explaining: make(chan struct{}, 1),
	}

	_, err := s.Explain(t.Context(), &gatewayv1.ExplainRequest{
		Namespace: "shop",
		Manifest:  "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: a, image: a}]}}",
	})
	harness.Check(t, err)
	harness.WantText(t, seen, `"serviceAccountName":"default"`)
}
