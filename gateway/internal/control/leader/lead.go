package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/registration"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
)

const (
	// headStart lets the other replicas route a change before the apiserver sends it their way.
	headStart = 200 * time.Millisecond
	// settle lets the apiservers and replicas take up a change before a status says that it holds.
	settle = 500 * time.Millisecond
	// warmUp is how long a new leader may lack its CA bundle or a cache before that is a failure.
	warmUp = 5 * time.Second
	// pollEvery is how often the CA bundle is read.
	pollEvery = 500 * time.Millisecond
)

// term is one replica's time as the leader.
type term struct {
	*Controller
	reporter source.Reporter
	began    time.Time
	// since holds when each version of a backend was first found registered, and
	// version is that of the webhook configurations when they last agreed with the plan.
	since   map[string]time.Time
	version string
	failure string
}

// Lead writes the registration and the statuses until ctx ends.
func (c *Controller) Lead(ctx context.Context) {
	t := &term{Controller: c, reporter: source.Reporter{Store: c.Store}, began: time.Now()}
	for c.Published.Wait(ctx, pollEvery) {
		s := c.latest.Load()
		if s == nil || !kube.Signal(nil).Wait(ctx, headStart) {
			continue
		}
		err := t.write(ctx, s)
		if err != nil && ctx.Err() == nil && err.Error() != t.failure {
			c.Log.Error("cannot write to the cluster: keeping the last good state", "cause", err)
		}
		if t.failure = fmt.Sprint(err); err != nil {
			kube.Signal(nil).Wait(ctx, retryEvery)
		}
	}
}

func (t *term) write(ctx context.Context, s *snapshot) (err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	var outcome registration.Outcome
	if t.Router != nil {
		outcome, err = t.Router.Reconcile(ctx, s.routes.Plan, t.CABundle)
		if err == nil && outcome.Wrote || err != nil && time.Since(t.began) < warmUp {
			return nil
		}
	}
	if t.Store == nil {
		return err
	}
	if err == nil {
		t.version = outcome.Version
	}
	statuses, since := map[*apis.AdmissionBackend]apis.Status{}, map[string]time.Time{}
	for _, standing := range s.standings {
		facts := source.Facts{Standing: standing, Gateway: t.Name, Plan: s.routes.Plan}
		if b := standing.InForce; b != nil {
			if t.Router != nil {
				facts.ExemptNamespaces, facts.Suspended = t.Router.ExemptNamespaces, outcome.Suspends(b)
			}
			key := fmt.Sprint(b.Config.UID, b.Config.Generation, b.Roles, b.Rules, facts.Suspended)
			first, known := t.since[key]
			// A failed write does not undo what was registered before it.
			if err != nil && (!known || outcome.Version != t.version) {
				facts.Unregistered = err
			} else if since[key] = cmp.Or(first, time.Now()); !s.settled(time.Since(since[key])) {
				continue
			}
		}
		if !standing.Asking {
			statuses[standing.Latest] = facts.Status()
		}
	}
	t.since = since
	return errors.Join(err, t.reporter.Report(ctx, statuses))
}

// settled also waits, for a while, until the backends that a change has moved run only once.
func (s *snapshot) settled(age time.Duration) bool {
	return age > settle && (!s.routes.Moving || age > stepTimeout)
}
