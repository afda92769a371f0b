package gateway

import (
	"errors"

	"github.com/admitgate/admitgate/gateway/internal/observe/events"
	"github.com/admitgate/admitgate/gateway/internal/serving/webhook"
)

// withEvents sets up the recorder of Events if --events asks for it, and returns the decider to use with it.
func (s *server) withEvents(a *admission, decider webhook.Decider) (webhook.Decider, error) {
	if !s.Events {
		return decider, nil
	}
	if s.client == nil {
		return nil, errors.New("--events needs a cluster (--kubeconfig)")
	}
	s.observer.Events = events.New(events.Options{
		Client: s.client.Core, Namespace: s.Cluster.Namespace, Registry: s.observer.Registry, Log: s.log,
	})
	a.tasks = append(a.tasks, s.observer.Events.Run)
	return events.AdmitOwn(decider, a.auditor.Skips), nil
}
