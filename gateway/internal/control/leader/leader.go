// Package leader does what one replica does for all: it writes the registration
// and the statuses, and gathers the evidence on which Ready rests.
package leader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"

	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/registration"
	"github.com/admitgate/admitgate/gateway/internal/control/replica"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/control/timing"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
	// successorWithin is the longest that a candidate takes to notice a free Lease, with its jitter.
	successorWithin = 5 * time.Second
)

var errNotLeader = errors.New("this replica no longer holds the Lease")

// Options are a Leader's dependencies.
type Options struct {
	Client *kube.Client
	// Namespace and Name are the Lease's. Name is the registration's too.
	Namespace, Name string
	Snapshot        func() *reconcile.Snapshot
	// ClusterDomain is the DNS domain of the cluster's Services, if that is not cluster.local.
	ClusterDomain string
	// Cluster is nil for files, which have no status.
	Cluster *source.Cluster
	// Registration is nil unless the gateway registers.
	Registration *registration.Registration
	CABundle     func() ([]byte, error)
	// Replicas is nil if both Cluster and Registration are.
	Replicas *replica.Registry
	// Tasks are other work for the leader.
	Tasks []func(context.Context)
	Log   *slog.Logger
}

// Leader is one replica as a candidate.
type Leader struct {
	Options
	identity string
	term     atomic.Pointer[term] // nil unless it leads
	leading  sync.Mutex           // is held for a term
}

// New returns a candidate, which Run puts up for election.
func New(options Options) *Leader {
	host, _ := os.Hostname()
	return &Leader{Options: options, identity: fmt.Sprint(host, "_", uuid.NewUUID())}
}

// Run leads whenever this replica holds the Lease, until ctx ends. One that loses it goes on serving, and stands again.
func (l *Leader) Run(ctx context.Context) {
	warning := rate.Sometimes{Interval: time.Minute}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if l.Registration != nil && l.Registration.Registered() == nil || l.sharesLease() {
			return
		}
		if err := l.startProblem(); err != nil {
			warning.Do(func() { l.Log.Warn("not standing for leader", "cause", err) })
			return
		}
		ctx, resign := context.WithCancel(ctx)
		defer resign()
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				Client:     l.Client.Coordination,
				LeaseMeta:  metav1.ObjectMeta{Namespace: l.Namespace, Name: l.Name},
				LockConfig: resourcelock.ResourceLockConfig{Identity: l.identity},
			},
			LeaseDuration: timing.Scaled(leaseDuration), RenewDeadline: timing.Scaled(renewDeadline),
			RetryPeriod: timing.Scaled(retryPeriod), ReleaseOnCancel: true,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(ctx context.Context) { l.lead(ctx, resign) },
				OnStoppedLeading: func() {},
			},
		})
	}, catchUpEvery)
}

// startProblem returns why this replica cannot read its first objects, or nil. As the leader, it would then keep the
// replicas that serve from writing the entries and the statuses.
func (l *Leader) startProblem() error {
	if l.Cluster == nil || l.Snapshot() != nil {
		return nil
	}
	return l.Cluster.Err()
}

// sharesLease reports whether the Lease is really another installation's, whose own replicas need it.
func (l *Leader) sharesLease() bool {
	if l.Registration == nil {
		return false
	}
	registered := l.Registration.Registered()
	return registered != nil && registered.Foreign != nil && registered.Foreign.SharesLease
}

func (l *Leader) lead(ctx context.Context, resign func()) {
	l.leading.Lock()
	defer l.leading.Unlock()
	t := newTerm(l, resign)
	l.term.Store(t)
	defer l.term.Store(nil)
	kube.RunAll(ctx, append(slices.Clone(l.Tasks), t.run)...)
}

// holder reads from the apiserver who holds the Lease. It returns "" if nobody does.
func (l *Leader) holder(ctx context.Context) (string, error) {
	lease, err := l.Client.Coordination.Leases(l.Namespace).Get(ctx, l.Name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return ptr.Deref(lease.Spec.HolderIdentity, ""), nil
}

// holdsLease asks the apiserver whether this replica still leads. After a freeze, the elector believes so for seconds.
func (l *Leader) holdsLease(ctx context.Context) error {
	holder, err := l.holder(ctx)
	if err == nil && holder != l.identity {
		return errNotLeader
	}
	return err
}

// Published must follow each new snapshot.
func (l *Leader) Published(s *reconcile.Snapshot) {
	if t := l.term.Load(); t != nil {
		t.published(s)
	}
}

// WakeRegistration must follow each change of the registered objects or of the CA bundle.
func (l *Leader) WakeRegistration() {
	if t := l.term.Load(); t != nil {
		t.entries.Wake()
	}
}

// Health is what a leader has found. It is empty on any other replica.
type Health struct {
	Leading bool
	// Unwritten is why the registration cannot be written, and Unreachable why the probe fails.
	Unwritten, Unreachable error
	// ReplicasBehind counts those that hold back a status.
	ReplicasBehind int
}

// Health returns the latest findings.
func (l *Leader) Health() Health {
	t := l.term.Load()
	if t == nil {
		return Health{}
	}
	e := t.load()
	return Health{
		Leading: true, Unwritten: e.unwritten, Unreachable: e.unreachable, ReplicasBehind: int(t.behind.Load()),
	}
}
