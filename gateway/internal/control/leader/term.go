package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

const (
	retryEvery = time.Second
	// recheckEvery is the pause while something waits for a replica, whose Pod or time can end without an event.
	recheckEvery = 2 * time.Second
	catchUpEvery = 200 * time.Millisecond
)

// term is one replica's time as the leader. The entries, the probe and the statuses of each kind have a loop of
// their own, so that many status changes or a hung probe delay no entry.
type term struct {
	*Leader
	resign func()

	entries, probes                                     kube.Loop
	backendStatuses, bindingStatuses, exceptionStatuses *statusQueue

	// behind is the number of replicas that hold back a Backend's status.
	behind atomic.Int64

	mu       sync.Mutex
	evidence evidence
	planned  *reconcile.Snapshot // the last that was published
}

// evidence is what the registrar and the prober have found, for the status loops.
type evidence struct {
	// written maps each fingerprint in the webhook configurations to whether it is in a shared entry.
	// It is nil while the configurations differ from the plan.
	written map[string]bool
	// probeLabels are those of the last plan that the configurations agreed with.
	probeLabels map[string]string
	// unwritten is why the plan could not be written for some time. intact is set if the configurations have
	// not changed since they last agreed with a plan.
	unwritten error
	intact    bool

	// confirmed is set once the probe has come through the configurations as they are written.
	confirmed bool
	// unconfirmed is why the probe has had no answer for some time. unreachable is why the apiserver cannot deliver it.
	unconfirmed, unreachable error
}

func (t *term) load() evidence {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.evidence
}

func (t *term) update(change func(*evidence)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.evidence)
}

func newTerm(l *Leader, resign func()) *term {
	return &term{
		Leader: l, resign: resign, entries: kube.NewLoop(), probes: kube.NewLoop(),
		backendStatuses: newStatusQueue(), bindingStatuses: newStatusQueue(), exceptionStatuses: newStatusQueue(),
	}
}

// run does the leader's work until ctx ends. A loop without work runs too, since only that shuts its queue down.
func (t *term) run(ctx context.Context) {
	steps := map[kube.Loop]func(context.Context) time.Duration{
		t.entries: idle, t.probes: idle,
		t.backendStatuses.Loop: idle, t.bindingStatuses.Loop: idle, t.exceptionStatuses.Loop: idle,
	}
	if t.Registration != nil {
		steps[t.entries] = newRegistrar(t).step
		steps[t.probes] = (&prober{term: t}).step
		steps[kube.NewLoop()] = (&renameCleaner{term: t, withRights: sets.New[string]()}).step
	}
	if t.Cluster != nil {
		t.catchUp(ctx)
		steps[t.backendStatuses.Loop] = newStatusLoop(t, t.backendStatuses, backendKind(t)).step
		steps[t.bindingStatuses.Loop] = newStatusLoop(t, t.bindingStatuses, bindingKind(t)).step
		steps[t.exceptionStatuses.Loop] = newStatusLoop(t, t.exceptionStatuses, exceptionKind(t)).step
	}
	var running sync.WaitGroup
	for loop, step := range steps {
		running.Go(func() { loop.Run(ctx, step) })
	}
	if t.Replicas != nil {
		t.Replicas.Watch(ctx, t.replicasChanged)
	}
	running.Wait()
}

func idle(context.Context) time.Duration { return 0 }

func (t *term) replicasChanged() {
	t.backendStatuses.replicasListed.Store(false)
	t.bindingStatuses.replicasListed.Store(false)
	t.exceptionStatuses.replicasListed.Store(false)
	t.entries.Wake()
	t.wakeStatuses()
}

func (t *term) wakeStatuses() {
	t.backendStatuses.Wake()
	t.exceptionStatuses.Wake()
	t.bindingStatuses.WakeSoon() // a step drafts thousands of statuses
}

// catchUp waits until this replica's snapshot is as new as a live list of the Backends. A replica that was frozen or
// cut off would otherwise write an older plan over the last leader's.
func (t *term) catchUp(ctx context.Context) {
	var problems problemLog
	_ = wait.PollUntilContextCancel(ctx, catchUpEvery, true, func(ctx context.Context) (bool, error) {
		if t.startProblem() != nil {
			t.resign()
		}
		if t.Snapshot() == nil {
			return false, nil
		}
		ctx, cancel := context.WithTimeout(ctx, kube.StepTimeout)
		defer cancel()
		live, resourceVersion, err := t.Cluster.Live(ctx)
		problems.note(ctx, t.Leader, err)
		s := t.Snapshot()
		return err == nil && !s.Pending() && isAsNewAs(s, live, resourceVersion), nil
	})
}

// isAsNewAs reports whether a snapshot has every change in a list of Backends with that resourceVersion.
func isAsNewAs(s *reconcile.Snapshot, live []*source.Backend, resourceVersion string) bool {
	listed := map[types.UID]string{}
	for _, b := range live {
		listed[b.UID] = b.ResourceVersion
	}
	for i := range s.States {
		b := s.States[i].Desired
		least, found := listed[b.UID]
		if !found { // it must be newer than the list, or it has been deleted
			least = resourceVersion
		}
		if order, _ := resourceversion.CompareResourceVersion(b.ResourceVersion, least); order < 0 ||
			order == 0 && !found {
			return false
		}
		delete(listed, b.UID)
	}
	return len(listed) == 0
}

// published wakes the loops for a new snapshot. It wakes the entries' loop only if an entry may differ, since most
// snapshots differ only in a status or in a backend's health.
func (t *term) published(s *reconcile.Snapshot) {
	t.wakeStatuses()
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.planned
	t.planned = s
	if s.Routing == nil {
		return
	}
	if before == nil || before.Ready != s.Ready || !sameGuard(before.Guard, s.Guard) ||
		before.Routing.Resources != s.Routing.Resources || !slices.EqualFunc(before.Backends, s.Backends, sameEntry) {
		t.entries.Wake()
	}
}

func sameEntry(a, b *backend.Backend) bool {
	return a.Revision == b.Revision && a.Description == b.Description && a.Include == b.Include && a.Mode == b.Mode &&
		a.Dedicated == b.Dedicated && slices.Equal(a.Followed(), b.Followed())
}

func sameGuard(a, b *backend.Backend) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.FailsClosed == b.FailsClosed
}

// problemLog logs a loop's problem when it begins or changes.
type problemLog struct{ last string }

func (p *problemLog) note(ctx context.Context, l *Leader, err error) {
	text := fmt.Sprint(err)
	if err != nil && text != p.last && !errors.Is(ctx.Err(), context.Canceled) {
		l.Log.Error("cannot write to the cluster: keeping the last good state", "cause", err)
	}
	p.last = text
}
