package breaker

import (
	"bytes"
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
)

// Set holds a breaker for each backend.
type Set struct {
	maxCalls int64
	log      *slog.Logger
	isOpen   *prometheus.GaugeVec
	probing  sync.WaitGroup

	mu       sync.Mutex
	breakers map[string]*breaker
}

// NewSet returns a set that allows each backend maxCalls at once.
func NewSet(maxCalls int, registry prometheus.Registerer, log *slog.Logger) *Set {
	return &Set{maxCalls: int64(maxCalls), log: log, isOpen: promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "admitgate_backend_circuit_open",
		Help: "Is 1 while the backend's circuit breaker is open.",
	}, []string{"backend"})}
}

// Wrap returns copies of the backends whose calls pass a breaker, and forgets all
// others. A backend keeps its breaker until its endpoint, params, includes or pinned reads change.
func (s *Set) Wrap(backends []*backend.Backend) []*backend.Backend {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.breakers
	s.breakers = make(map[string]*breaker, len(backends))
	wrapped := make([]*backend.Backend, len(backends))
	for i, b := range backends {
		wrapped[i] = b
		if b.Caller == nil { // it is never called
			continue
		}
		br := old[b.Name()]
		if br != nil && sameService(br.backend.Load(), b) {
			delete(old, b.Name())
		} else {
			br = &breaker{Set: s}
			br.ctx, br.stop = context.WithCancel(context.Background())
			s.isOpen.WithLabelValues(b.Name()).Set(0)
		}
		br.backend.Store(b)
		s.breakers[b.Name()] = br
		wrapped[i] = b.WithCaller(br)
	}
	for name, br := range old {
		br.stop()
		if s.breakers[name] == nil {
			s.isOpen.DeleteLabelValues(name)
		}
	}
	return wrapped
}

// Close ends every probe.
func (s *Set) Close() {
	s.Wrap(nil)
	s.probing.Wait()
}

func sameService(a, b *backend.Backend) bool {
	// A sample holds what the backend was entitled to when it was taken.
	entitled := a.Include == b.Include && slices.Equal(a.SecretAnnotations, b.SecretAnnotations) &&
		a.ReadsPinned == b.ReadsPinned && (!a.ReadsPinned || a.Reads.Key() == b.Reads.Key())
	return entitled &&
		(a.Revision == b.Revision || reflect.DeepEqual(a.Endpoint, b.Endpoint) && bytes.Equal(a.Params, b.Params))
}

func (s *Set) report(br *breaker, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch name := br.backend.Load().Name(); {
	case s.breakers[name] != br:
	case open:
		s.isOpen.WithLabelValues(name).Set(1)
		s.log.Warn("circuit opened", "backend", name)
	default:
		s.isOpen.WithLabelValues(name).Set(0)
		s.log.Info("circuit closed", "backend", name)
	}
}
