package reconcile_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// world is a fleet and the backends behind it, which are up unless told otherwise.
type world struct {
	t *testing.T
	*reconcile.Fleet

	mu       sync.Mutex
	problems map[string]error
	open     int
	state    reconcile.State
}

type client struct {
	fake.Func
	world *world
	name  string
}

func (c client) Describe(context.Context) (*backendv1.DescribeResponse, error) {
	c.world.mu.Lock()
	defer c.world.mu.Unlock()
	return fake.Everything(), c.world.problems[c.name]
}
func (client) Changes() <-chan struct{} { return nil }
func (c client) Close()                 { c.world.with(func() { c.world.open-- }) }

func newWorld(t *testing.T, options reconcile.Options) *world {
	w := &world{t: t, problems: map[string]error{}}
	options.Log = slog.New(slog.DiscardHandler)
	options.Publish = func(state reconcile.State) { w.with(func() { w.state = state }) }
	options.Dial = func(c *apis.AdmissionBackend) (backend.Client, error) {
		w.with(func() { w.open++ })
		return client{world: w, name: c.Name}, nil
	}
	w.Fleet = reconcile.New(options)
	t.Cleanup(w.Close)
	return w
}

func (w *world) with(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) fail(name string, err error) { w.with(func() { w.problems[name] = err }) }

func (w *world) set(configs ...*apis.AdmissionBackend) { w.Set(configs) }

// expect lets a minute pass, and compares the state with a text such as "ready held a b:down".
func (w *world) expect(want string, connections int) {
	w.t.Helper()
	time.Sleep(time.Minute)
	w.mu.Lock()
	defer w.mu.Unlock()
	words := []string{map[bool]string{true: "ready", false: "unready"}[w.state.Ready]}
	if w.state.Held != nil {
		words = append(words, "held")
	}
	for _, b := range w.state.Backends {
		word := b.Name() + string(b.Config.Spec.ParamsJSON())
		switch {
		case !b.Known():
			word += ":unknown"
		case b.Blocked:
			word += ":blocked"
		case b.Problem != nil:
			word += ":down"
		}
		words = append(words, word)
	}
	if got := strings.Join(words, " "); got != want || w.open != connections {
		w.t.Fatalf("got %q with %d connections, want %q with %d", got, w.open, want, connections)
	}
}

var errDown = errors.New("down")

const pinned = "roles: [Validator], rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]"

func TestReadinessWaitsForFailClosedRulesAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, reconcile.Options{})
		for _, name := range []string{"closed", "open", "pinned", "warn"} {
			w.fail(name, errDown)
		}
		w.set(fake.Config("closed", ""), fake.Config("open", "failurePolicy: Ignore"), fake.Config("pinned", pinned), fake.Config("warn", "mode: Warn"))
		w.expect("unready held closed:unknown open:unknown pinned:blocked warn:unknown", 4)
		w.fail("closed", nil)
		w.expect("ready closed open:unknown pinned:blocked warn:unknown", 4)
		w.fail("closed", errDown)
		w.expect("ready closed:down open:unknown pinned:blocked warn:unknown", 4)
	})
}

func TestAReloadTakesEffectAsAWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, reconcile.Options{})
		w.set(fake.Config("a", ""), fake.Config("b", "order: -1"))
		w.expect("ready b a", 2)
		w.fail("c", errDown)
		w.set(fake.Config("a", "params: 1"), fake.Config("c", ""))
		w.expect("ready held b a", 4)
		w.fail("c", nil)
		w.expect("ready a1 c", 2)

		w.fail("a", fmt.Errorf("%w: no", backend.ErrRefused))
		w.set(fake.Config("a", "params: 2, failurePolicy: Ignore"))
		w.expect("ready held a1:down c", 3)
		w.fail("a", errDown)
		w.expect("ready a2:blocked", 1)
	})
}
