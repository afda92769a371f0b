package gateway

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/leader"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/control/registration"
	"github.com/admitgate/admitgate/gateway/internal/control/source"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

// askTimeout bounds a question to the apiserver that holds up a change of routes.
const askTimeout = 5 * time.Second

// setUpBackends leads the Backends, from files or from the cluster, to the routes and the registration.
func (s *server) setUpBackends(options reconcile.Options) (start func() error, stop func(), err error) {
	if s.Backends != "" && !s.Cluster.Register {
		files := newFileSource(s, options, func(state reconcile.State) { s.route(state, nil) })
		return files.start, files.fleet.Close, nil
	}
	client, err := dynamic.NewForConfig(s.kube)
	if err != nil {
		return nil, nil, err
	}
	c := &leader.Controller{
		Name: s.Cluster.RegistrationName, Log: s.log, Wake: kube.NewSignal(), Published: kube.NewSignal(), Publish: s.route, CABundle: s.caBundle,
	}
	s.background(c.Run)
	s.leaderTasks = append(s.leaderTasks, c.Lead)
	if s.Cluster.Register {
		impatient := rest.CopyConfig(s.kube)
		impatient.Timeout = askTimeout
		versions, err := discovery.NewDiscoveryClientForConfig(impatient)
		if err != nil {
			return nil, nil, err
		}
		c.Router = registration.NewRouter(registration.New(s.registerOptions(), client, s.log, c.Wake.Notify), versions)
		s.background(c.Router.Run)
	}
	if s.Backends != "" {
		files := s.registeredFiles(c, options)
		return files.start, files.fleet.Close, nil
	}
	c.Store, c.Roster = source.New(client, s.Cluster.BackendSelector, s.log, c.Wake.Notify), reconcile.NewRoster(options, c.Wake.Notify)
	s.background(c.Store.Run)
	return func() error { return nil }, c.Roster.Close, nil
}

// registeredFiles feeds the controller from --backends. A file with an entry
// that the apiserver refuses is a wrong file, so none of it takes effect.
func (s *server) registeredFiles(c *leader.Controller, options reconcile.Options) *fileSource {
	var latest atomic.Pointer[reconcile.State]
	c.Files = latest.Load
	files := newFileSource(s, options, func(state reconcile.State) {
		latest.Store(&state)
		c.Wake.Notify()
	})
	files.files.Check = func(b *apis.AdmissionBackend) error {
		ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
		defer cancel()
		if err := c.Router.Try(ctx, backend.New(b, nil, nil)); errors.Is(err, registration.ErrEntryRefused) {
			return err
		}
		return nil // the controller tries again
	}
	return files
}
