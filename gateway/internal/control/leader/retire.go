package leader

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/replica"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/control/timing"
)

const deleteRightsWithin = 2 * time.Second

// Retire withdraws every Ready if this replica was the last, or if the gateway has been uninstalled. It must follow
// Run, and the deletion of the replica's Lease.
func (l *Leader) Retire(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, successorWithin+kube.StepTimeout)
	defer cancel()
	s := l.Snapshot()
	if s == nil {
		return
	}
	self := l.author(s)
	var err error
	switch {
	case l.Registration != nil && l.Registration.IsUninstalled(ctx):
		err = l.reportStop(ctx, s, stop{"the gateway has been uninstalled, so nothing enforces this", self.wrote})
		// The rights go even if that has failed or taken all the time, since this replica may be the last one that can
		// delete them.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deleteRightsWithin)
		defer cancel()
		err = errors.Join(err, l.Registration.DeleteCleanupRights(ctx, l.Name))
	case l.Cluster != nil && len(s.States) > 0 && l.isLast(ctx):
		err = l.reportStop(ctx, s, stop{"the gateway's last replica has stopped", self.isOutdatedByStop})
	}
	if err != nil {
		l.Log.Warn("cannot say in the statuses that the gateway has stopped", "cause", err)
	}
}

// stop is one way in which a gateway ends.
type stop struct {
	message string
	// outdates reports whether it makes a status untrue.
	outdates func(*apis.Summary) bool
}

// reportStop writes a stop into the statuses. It lists the objects anew, since the snapshot can lack the last statuses
// that were written.
func (l *Leader) reportStop(ctx context.Context, s *reconcile.Snapshot, end stop) error {
	if l.Cluster == nil {
		return nil
	}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		backends, _, err := l.Cluster.Live(ctx)
		if err != nil {
			return err
		}
		return writeStop(ctx, end, l.Cluster.Backends, backends)
	})
	if len(s.BindingStates) == 0 {
		return err
	}
	return errors.Join(err, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		bindings, err := l.Cluster.Bindings.Live(ctx, metav1.NamespaceAll)
		if err != nil {
			return err
		}
		return writeStop(ctx, end, l.Cluster.Bindings, bindings)
	}))
}

// summarized is a Backend or a binding.
type summarized interface {
	metav1.Object
	StatusSummary() *apis.Summary
}

// writeStop writes GatewayStopped over each status that the stop makes untrue.
func writeStop[T summarized](ctx context.Context, end stop, client *source.Objects[T], objects []T) error {
	var writes errgroup.Group
	writes.SetLimit(concurrentWrites)
	for _, object := range objects {
		status := object.StatusSummary()
		if !end.outdates(status) || saysStopped(status, end) {
			continue
		}
		conditions := stamp(object.GetGeneration(), status.Conditions, withdrawn(apis.GatewayStopped, end.message))
		writes.Go(func() error {
			if err := client.WriteConditions(ctx, object, conditions); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	}
	return writes.Wait()
}

// saysStopped reports whether another replica has already written a stop into a status.
func saysStopped(status *apis.Summary, end stop) bool {
	ready := readyOf(status)
	return ready != nil && ready.Message == end.message
}

// isOutdatedByStop reports whether a status has this gateway's promise, or says that the apiserver cannot call it.
// The last replica can find the latter while it drains, and that reason would send people to look for a firewall.
func (a author) isOutdatedByStop(status *apis.Summary) bool {
	ready := readyOf(status)
	return a.wrote(status) && ready != nil && (isTrue(ready) || ready.Reason == apis.GatewayUnreachable)
}

// isLast reports whether no other replica is running or starting.
func (l *Leader) isLast(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, successorWithin)
	defer cancel()
	replicas, err := l.Replicas.List(ctx)
	if err != nil || slices.ContainsFunc(replicas, func(r replica.Replica) bool { return r.Active }) {
		return false
	}
	// A replica that is starting has no Lease of its own yet, but it will take the lead.
	hasHolder := func(ctx context.Context) (bool, error) {
		holder, _ := l.holder(ctx)
		return holder != "", nil
	}
	err = wait.PollUntilContextTimeout(ctx, retryPeriod/10, timing.Scaled(successorWithin), true, hasHolder)
	return err != nil
}
