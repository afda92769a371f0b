package reconcile

import (
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/internal/harness"
)

func TestAnOfferThatLeavesItsParamsToBindingsIsNotLoggedAsUnready(t *testing.T) {
	var offer, withParams apis.Spec
	offer.Tenancy = apis.TeamParams
	harness.Check(t, json.Unmarshal([]byte(`{"params":{}}`), &withParams))
	withParams.Tenancy = apis.TeamParams
	for name, c := range map[string]struct {
		spec  *apis.Spec
		err   error
		warns bool
	}{
		"an offer without params": {&offer, backend.ErrRefused, false},
		"its server is down":      {&offer, errors.New("down"), true},
		"an offer with params":    {&withParams, backend.ErrRefused, true},
		"no offer":                {&apis.Spec{}, backend.ErrRefused, true},
	} {
		out := &harness.Log{}
		p := &connections{log: slog.New(slog.NewJSONHandler(out, nil))}
		server := &connection{links: map[LinkID]*link{}, dialErr: errors.New("not dialled"), changed: func() {}}
		server.add(LinkID{}, WantedLink{Spec: c.spec})
		l := server.links[LinkID{}]
		l.names = []string{"a"}
		p.record(t.Context(), server, l, nil, c.err, 0)
		if strings.Contains(out.String(), "backend not ready") != c.warns {
			t.Errorf("%s: got %s", name, out)
		}
	}
}
