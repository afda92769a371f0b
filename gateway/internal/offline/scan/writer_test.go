package scan

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/internal/manifest"
	"github.com/admitgate/admitgate/proto/admitgate/backend/requester"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

func TestABindingGetsNoObjectThatAnExcludedUserMayHaveWritten(t *testing.T) {
	const (
		own      = "grpc: {address: 'policy.{namespace}.svc:9000', plaintext: false, tls: {}}, "
		excludes = "exclude: {users: [platform]}, "
		byUser   = `matchConditions: [{name: c, expression: "request.userInfo.username != 'platform'"}], `
	)
	for name, c := range map[string]struct {
		fields    string
		userNamed bool
		called    bool
	}{
		"its own server":        {fields: own, called: true},
		"an exclusion":          {fields: own + excludes},
		"a condition":           {fields: own + byUser},
		"a named user":          {fields: own + excludes + byUser, userNamed: true, called: true},
		"the platform's server": {called: true},
		"an exclusion from it":  {fields: excludes},
	} {
		t.Run(name, func(t *testing.T) {
			offer := fake.Config("offer", c.fields+"offeredTo: {namespaceSelector: {}}, "+
				"rules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]")
			var calls []*backendv1.Request
			binding := fake.Bind(offer, "shop", "own", fake.Everything(), fake.Recording(&calls, fake.Denying("no")))
			user := &backendv1.UserInfo{Username: "scan"}
			if !c.userNamed {
				user.Extra = map[string]*backendv1.ExtraValue{requester.UnknownKey: {}}
			}
			scanning := &scanner{Options: Options{User: user}, cluster: &reader{Live: &cluster.Live{}}}
			s := scanning.newSurvey(&reconcile.Snapshot{
				States: []reconcile.BackendState{
					{Desired: &source.Backend{AdmissionBackend: offer}, Serving: backend.New(offer, nil, nil)},
				},
				BindingStates: []reconcile.BindingState{{Serving: binding}},
			})
			defer s.close()
			s.useValidators(s.backends)
			configMaps := &target{
				resource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"},
				kind:     "ConfigMap", namespaced: true, survey: s,
				judges: map[backendv1.Operation][]*backend.Backend{backendv1.Operation_OPERATION_CREATE: s.judges},
			}
			configMaps.passes = configMaps.newPasses()
			stored, err := manifest.Read("in", strings.NewReader(
				"{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop, resourceVersion: '7'}}"))
			harness.Check(t, err)
			s.judge(t.Context(), configMaps, stored[0].Object, nil)

			want := Tally{NotJudged: 1}
			if c.called {
				want = Tally{Denied: 1}
			}
			if got := s.report(1).Backends[0].Tally; got != want || (len(calls) > 0) != c.called {
				t.Errorf("got %+v after %d calls, want %+v", got, len(calls), want)
			}
		})
	}
}
