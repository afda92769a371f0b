package leader

import (
	"slices"
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/registration"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
)

// connection tells which Backend a caller was made for.
type connection struct {
	fake.Func
	name string
}

func TestFilesWithAnUnvettedFailClosedBackendChangeNothing(t *testing.T) {
	c := &Controller{}
	fields := map[string]string{"open": "mode: Warn", "other": "timeout: 1s"}
	for _, step := range []struct{ files, failing, want string }{
		{"guard", "guard", "guard=guard unready"},
		{"guard other", "", "guard=guard other=other"},
		{"renamed open", "renamed", "guard=renamed other=other"},
		{"renamed open", "renamed", "guard=renamed other=other"},
		{"renamed open", "open", "renamed=renamed"},
		{"renamed open", "", "open=open renamed=renamed"},
	} {
		files := &reconcile.State{Ready: true}
		for name := range strings.FieldsSeq(step.files) {
			files.Backends = append(files.Backends, backend.New(fake.Config(name, fields[name]), fake.Everything(), connection{name: name}))
		}
		c.Files = func() *reconcile.State { return files }
		standings, state := c.fromFiles(func(b *backend.Backend) error {
			if b.Name() == step.failing {
				return registration.ErrUntried
			}
			return nil
		})
		var got []string
		for _, s := range standings {
			if s.InForce != nil {
				got = append(got, s.InForce.Name()+"="+s.InForce.Caller.(connection).name)
			}
			if (s.Held != nil) != (s.Latest.Name == step.failing) {
				t.Errorf("%+v: %s is held by %v", step, s.Latest.Name, s.Held)
			}
		}
		if slices.Sort(got); state.Ready {
			c.latest.Store(&snapshot{standings: standings})
		} else {
			got = append(got, "unready")
		}
		if strings.Join(got, " ") != step.want {
			t.Errorf("%+v: got %q", step, got)
		}
	}
}
