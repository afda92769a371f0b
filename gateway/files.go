package gateway

import (
	"context"
	"sync"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/reconcile"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
)

// fileSource feeds the fleet from --backends, and reports how each reload ends.
type fileSource struct {
	*server
	files *apis.Files
	fleet *reconcile.Fleet

	mu        sync.Mutex
	reloading bool // a reload has not taken effect yet
	held      bool // and has been reported as a failure
}

func newFileSource(s *server, options reconcile.Options, publish func(reconcile.State)) *fileSource {
	f := &fileSource{server: s, files: &apis.Files{Path: s.Backends}}
	if s.kube == nil {
		f.files.Check = match.NameOnly
	}
	options.Publish = func(state reconcile.State) {
		publish(state)
		f.published(state)
	}
	f.fleet = reconcile.New(options)
	return f
}

func (f *fileSource) start() error {
	backends, err := f.files.Load()
	if err != nil {
		return err
	}
	if len(backends) == 0 {
		f.log.Warn("no Backends: every request is allowed", "path", f.Backends)
	}
	f.fleet.Set(backends)
	f.background(func(ctx context.Context) { f.files.Watch(ctx, f.changed) })
	return nil
}

func (f *fileSource) changed(backends []*apis.AdmissionBackend, err error) {
	if err != nil {
		f.wrongFiles.Store(&err)
		f.refuse(err)
		return
	}
	f.mu.Lock()
	f.reloading, f.held = true, false
	f.mu.Unlock()
	f.fleet.Set(backends)
	f.wrongFiles.Store(nil)
}

func (f *fileSource) published(state reconcile.State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.reloading && !state.Pending:
		f.reloading = false
		f.metrics.Reloaded(true)
		f.log.Info("Backends reloaded", "count", len(state.Backends))
	case f.reloading && state.Held != nil && !f.held:
		f.held = true
		f.refuse(state.Held)
	}
}

func (f *fileSource) refuse(err error) {
	f.metrics.Reloaded(false)
	f.log.Error("reload failed: keeping the last good Backends", "cause", err)
}
