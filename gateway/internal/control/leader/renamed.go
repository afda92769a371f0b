package leader

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/control/replica"
	"github.com/admitgate/admitgate/gateway/internal/control/timing"
)

// renameCleaner is the loop that deletes the webhook configurations of an earlier registration name. Nothing keeps
// those current, so they would refuse writes once the certificate changes. It ends when none is left.
type renameCleaner struct {
	*term
	problems problemLog
	// withRights holds the earlier names whose clean-up rights are still to be deleted. ListRenamed does not return a
	// name whose configurations are gone, so a later leader cannot take this work over.
	withRights sets.Set[string]
}

func (c *renameCleaner) step(ctx context.Context) time.Duration {
	// Until the apiserver uses the new entries, only the old ones enforce the Backends.
	if e := c.load(); e.written == nil || !e.confirmed {
		return timing.Scaled(recheckEvery)
	}
	done, err := c.clean(ctx)
	c.problems.note(ctx, c.Leader, err)
	// A gateway that has deleted a configuration has the rights, so what refuses it now is a policy, which can change.
	lacksRights := apierrors.IsForbidden(err) && len(c.withRights) == 0
	if done || lacksRights {
		return 0
	}
	return timing.Scaled(recheckEvery)
}

func (c *renameCleaner) clean(ctx context.Context) (done bool, err error) {
	renamed, err := c.Registration.ListRenamed(ctx)
	if err != nil || len(renamed)+len(c.withRights) == 0 {
		return err == nil, err
	}
	// A Pod that still has the old name has no report under the new one, and it routes by the old configurations.
	replicas, err := c.Replicas.List(ctx)
	if err != nil || slices.ContainsFunc(replicas, func(r replica.Replica) bool { return r.Report == nil }) {
		return false, err
	}
	if err := c.holdsLease(ctx); err != nil {
		return false, err
	}
	for _, configuration := range renamed {
		if err := c.Registration.DeleteRenamed(ctx, configuration); err != nil {
			return false, err
		}
		c.withRights.Insert(configuration.Name)
	}
	for name := range c.withRights {
		if err := c.Registration.DeleteCleanupRights(ctx, name); err != nil {
			return false, err
		}
		c.withRights.Delete(name)
	}
	return true, nil
}
