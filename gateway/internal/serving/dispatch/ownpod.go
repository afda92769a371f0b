package dispatch

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/call"
	"github.com/admitgate/admitgate/gateway/internal/serving/cluster"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/gateway/internal/serving/workload"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
)

// ServiceReader reads the Service of a backend's server.
type ServiceReader interface {
	Service(ctx context.Context, name types.NamespacedName) (*corev1.Service, error)
}

// ownPods ignores the failure of an unreachable validator for a Pod that a backend needs in order to come back.
// Whoever controls the Pods behind a backend's Service controls that backend's verdicts anyway.
type ownPods struct {
	next    Evaluator
	backend *backend.Backend
}

func withOwnPods(next Evaluator, b *backend.Backend) Evaluator {
	if !blocksWrites(b) {
		return next
	}
	return ownPods{next, b}
}

func (e ownPods) Evaluate(ctx context.Context, s *Subject) verdict.Outcome {
	outcome := e.next.Evaluate(ctx, s)
	s.waiveForOwnPod(ctx, e.backend, &outcome)
	return outcome
}

// blocksWrites reports whether a backend fails closed and is down. It goes by the health check, and not by the cause
// of a call's failure: the content of a Pod can make a healthy backend time out, or answer UNAVAILABLE.
func blocksWrites(b *backend.Backend) bool {
	return b.FailsClosed && b.Unreachable()
}

// waiveForOwnPod makes b's outcome fail open, if b is down and the review starts a Pod of a backend that is down.
func (s *Subject) waiveForOwnPod(ctx context.Context, b *backend.Backend, outcome *verdict.Outcome) {
	s.phase.ownPod.waive(b, outcome, func() (string, error) { return s.phase.findPodOwner(ctx) })
}

// waive makes b's outcome fail open, if b is down and find gives the backend that needs the write.
func (lookup *ownPodLookup) waive(b *backend.Backend, outcome *verdict.Outcome, find func() (string, error)) {
	if outcome.Failure == nil || !blocksWrites(b) {
		return
	}
	lookup.once.Do(func() { lookup.owner, lookup.err = find() })
	if lookup.owner != "" {
		outcome.FailsClosed = false
		outcome.OwnPodOf = lookup.owner
	} else if lookup.err != nil {
		failure := *outcome.Failure
		failure.Reason += "; " + lookup.err.Error()
		outcome.Failure = &failure
	}
}

// ownPodLookup holds the backend that needs a review's Pods. The backends of the review share it.
type ownPodLookup struct {
	once  call.Once
	owner string
	err   error
}

// findPodOwner returns the backend that is down and for whose Pod this review is a start write, or "".
func (ph *phase) findPodOwner(ctx context.Context) (string, error) {
	request := ph.root.Request()
	var write workload.StartWrite
	ph.root.Read(func(r *review.Review) { write = workload.StartWriteOf(r) })
	if write == (workload.StartWrite{}) {
		return "", nil
	}
	// Two backends that block different writes can still block each other's start.
	blocks := func(b *backend.Backend) bool {
		return call.SkipByRules(b, request) == "" || workload.CoversStartWrite(b.Rules)
	}
	readPod := sync.OnceValues(func() (*jsondoc.Value, error) {
		if write.PodName == "" {
			return write.Pod, nil
		}
		return ph.session.ReadStored(cluster.Ref{
			Resource: corev1.SchemeGroupVersion.WithResource("pods"), Namespace: request.GetNamespace(),
			Name: write.PodName,
		})
	})
	return ph.findDownServer(ctx, blocks, func(service *corev1.Service) (bool, error) {
		if write.Service != "" {
			return write.Service == service.Name, nil
		}
		pod, err := readPod()
		return workload.IsBehind(pod, service), err
	})
}

// isPodOf reports whether the subject is a Pod behind a backend's Service.
func (s *Subject) isPodOf(ctx context.Context, b *backend.Backend) (behind bool) {
	options := s.phase.pipeline.options
	name, found := b.Endpoint.Service(options.ClusterDomain)
	if !found || options.Services == nil || name.Namespace != s.Request().GetNamespace() {
		return false
	}
	service, err := options.Services.Service(ctx, name)
	s.Read(func(r *review.Review) { behind = err == nil && workload.IsBehind(r.Object, service) })
	return behind
}

// findTemplateOwner returns the backend that is down, blocks the write, and whose Service selects the Pods of the
// workload s. It may be "".
func (s *Subject) findTemplateOwner(ctx context.Context, blocks func(*backend.Backend) bool) (string, error) {
	return s.phase.findDownServer(ctx, blocks, func(service *corev1.Service) (behind bool, _ error) {
		s.Read(func(r *review.Review) { behind = workload.IsBehind(r.Object.Get("spec", "template"), service) })
		return behind, nil
	})
}

// findDownServer returns the backend that is down, blocks the write, and needs it for its Service.
// A backend that does not block the write comes back once those that do are back.
func (ph *phase) findDownServer(
	ctx context.Context, blocks func(*backend.Backend) bool, needs func(*corev1.Service) (bool, error),
) (owner string, err error) {
	services := ph.pipeline.options.Services
	if services == nil {
		return "", nil
	}
	var tried []types.NamespacedName
	for _, server := range ph.pipeline.downServers[ph.root.Request().GetNamespace()] {
		if !blocks(server.backend) || slices.Contains(tried, server.service) {
			continue
		}
		tried = append(tried, server.service)
		var needed bool
		service, readErr := services.Service(ctx, server.service)
		if readErr == nil {
			needed, readErr = needs(service)
		}
		if readErr != nil {
			err = fmt.Errorf("cannot tell whether this is a Pod of %s: %w", server.backend.Name(), readErr)
		} else if needed {
			return server.backend.Name(), nil
		}
	}
	return "", err
}

// downServers lists the fail-closed backends that are down, by the namespace of their Service.
type downServers map[string][]downServer

type downServer struct {
	backend *backend.Backend
	service types.NamespacedName
}

// findDownServers leaves out a team's own server. It runs in the namespace that it judges, so all whom it judges can
// put Pods behind its Service. They could stop it, and then pass it and any other backend that is down.
func findDownServers(backends []*backend.Backend, clusterDomain string) downServers {
	down := downServers{}
	for _, b := range backends {
		if !blocksWrites(b) || b.Endpoint.Tenancy == apis.TeamServer {
			continue
		}
		if service, found := b.Endpoint.Service(clusterDomain); found {
			down[service.Namespace] = append(down[service.Namespace], downServer{b, service})
		}
	}
	return down
}
