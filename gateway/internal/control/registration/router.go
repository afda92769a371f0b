package registration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	// DiscoverEvery bounds how long a new version of a resource goes unnoticed.
	DiscoverEvery = 5 * time.Second
	// An apiserver goes on using an entry for a moment after it is removed. A
	// dedicated route costs nothing, so it outlasts any write. A shared place
	// means a second call for a backend that has left it, so it is kept briefly.
	dedicatedLingers = apis.MaxTimeout + 5*time.Second
	sharedLingers    = 2 * time.Second
)

// ErrSuspended is why no Backend is in force while the glass is broken.
var ErrSuspended = errors.New("a webhook configuration has the annotation " + BreakGlass)

// The errors of Try wrap one of these.
var (
	ErrEntryRefused = errors.New("the apiserver refuses its webhook entry")
	ErrUntried      = errors.New("cannot try its webhook entry")
)

// Router plans the registration, and routes so that both the plan and what is
// registered now work. Each replica has one, which one goroutine drives.
type Router struct {
	*Registration
	discovery  discovery.DiscoveryInterface
	served     families
	planned    families // served, as it was when the registration last had every entry that it calls for
	discovered time.Time
	vetted     map[string]trial
	places     map[place]time.Time // when each was last seen to go; zero while it is registered
}

// trial is the apiserver's answer to an entry.
type trial struct {
	entry   string
	refusal error
}

// place is where the apiserver expects a backend.
type place struct {
	backend   string
	role      backendv1.Role
	dedicated bool
}

// Routes are the backends as the dispatcher needs them.
type Routes struct {
	Plan     *Plan
	Backends []*backend.Backend
	// Vacant allow everything on the dedicated routes that have lost their backend.
	Vacant []*backend.Backend
	// Moving is set while a backend still runs in a shared place that it has left.
	Moving bool
	// Suspended is set while a broken glass keeps the apiserver from calling the gateway.
	Suspended bool
}

// NewRouter returns a router. The discovery client must have a timeout.
func NewRouter(r *Registration, client discovery.DiscoveryInterface) *Router {
	return &Router{Registration: r, discovery: client, vetted: map[string]trial{}, places: map[place]time.Time{}}
}

// Try offers the apiserver a backend's entry, alone and as a dry run: one entry
// that it refuses would stop the whole configuration. Any goroutine may call it.
func (r *Registration) Try(ctx context.Context, b *backend.Backend) error {
	if err := fits(b.Rules); err != nil {
		return fmt.Errorf("%w: %w", ErrEntryRefused, err)
	}
	p := phases[1] // the two kinds refuse the same things
	object, err := toUnstructured(&configuration{
		TypeMeta: p.typeMeta(), ObjectMeta: metav1.ObjectMeta{Name: r.Name + ".trial"}, Webhooks: []entry{r.dedicatedEntry(p, b, nil)},
	})
	if err == nil {
		_, err = r.configurations[p].Create(ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) && status.ErrStatus.Details != nil {
		var causes []string
		for _, cause := range status.ErrStatus.Details.Causes {
			causes = append(causes, strings.TrimPrefix(cause.Field, "webhooks[0].")+": "+cause.Message)
		}
		return fmt.Errorf("%w: %s", ErrEntryRefused, strings.Join(causes, "; "))
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUntried, err)
	}
	return nil
}

// Vet is Try, once for each new entry.
func (r *Router) Vet(ctx context.Context, b *backend.Backend) error {
	offered := digest(r.dedicatedEntry(phases[1], b, nil))
	if last := r.vetted[b.Name()]; last.entry == offered {
		return last.refusal
	}
	err := r.Try(ctx, b)
	if err == nil || errors.Is(err, ErrEntryRefused) {
		r.vetted[b.Name()] = trial{entry: offered, refusal: err}
		r.discovered = r.discovered.Add(-DiscoverEvery) // its CRD may have come with it
	}
	return err
}

// Retain forgets what Vet knows of all other backends.
func (r *Router) Retain(names map[string]bool) {
	maps.DeleteFunc(r.vetted, func(name string, _ trial) bool { return !names[name] })
}

// Route takes backends in Backend order. It fails only until it has first read the cluster.
func (r *Router) Route(backends []*backend.Backend) (Routes, error) {
	suspended, err := r.observe()
	if err = errors.Join(r.discover(), err); err != nil {
		return Routes{}, err
	}
	routes := Routes{Suspended: suspended, Plan: r.plan(slices.DeleteFunc(slices.Clone(backends), func(b *backend.Backend) bool { return !b.Known() }), r.served)}
	if !slices.ContainsFunc(backends, func(b *backend.Backend) bool { return routes.Plan.Conflicts[b.Name()] != "" && !r.hasOwnEntries(b) }) {
		r.planned = r.served
	}
	vacant := maps.Clone(r.places)
	for _, b := range backends {
		routed, dedicated := *b, routes.Plan.Dedicated(b)
		routed.Matcher, routed.Shared, routed.Dedicated = b.Matcher.WithExemptions(), !dedicated, dedicated
		if !r.hasOwnEntries(b) {
			routed.Matcher = routed.Matcher.WithPlanned(r.planned)
		}
		for _, p := range phases {
			if len(b.Roles) > 0 && !b.Plays(p.role) {
				continue
			}
			own := place{b.Name(), p.role, true}
			_, wasShared := r.places[place{b.Name(), p.role, false}]
			_, wasDedicated := r.places[own]
			routed.Shared, routed.Dedicated = routed.Shared || wasShared, routed.Dedicated || wasDedicated
			delete(vacant, own)
		}
		routes.Backends, routes.Moving = append(routes.Backends, &routed), routes.Moving || dedicated && routed.Shared
	}
	for at := range vacant {
		if at.dedicated {
			routes.Vacant = append(routes.Vacant, backend.New(&apis.AdmissionBackend{
				ObjectMeta: metav1.ObjectMeta{Name: at.backend},
				Spec:       apis.Spec{Dedicated: true, FailurePolicy: registrationv1.Ignore, Roles: apis.RoleNames([]backendv1.Role{at.role})},
			}, nil, nil))
		}
	}
	return routes, nil
}

// hasOwnEntries reports whether the apiserver converts for the backend, in each of its
// roles. While its shared place lingers, a write may yet come by the entries of before.
func (r *Router) hasOwnEntries(b *backend.Backend) bool {
	return !slices.ContainsFunc(b.Roles, func(role backendv1.Role) bool {
		gone, own := r.places[place{b.Name(), role, true}]
		_, shared := r.places[place{b.Name(), role, false}]
		return !own || !gone.IsZero() || shared
	})
}

// observe notes the places that are registered, and forgets those that have long gone.
func (r *Router) observe() (suspended bool, err error) {
	registered := map[place]time.Time{}
	for _, p := range phases {
		live, err := read[configuration](r.configurations[p])
		if err != nil {
			return false, fmt.Errorf("%s: %w", p.kind, err)
		}
		suspended = suspended || metav1.HasAnnotation(live.ObjectMeta, BreakGlass)
		if len(live.Webhooks) == 0 {
			continue
		}
		for name := range strings.FieldsSeq(live.Annotations[sharedAnnotation]) {
			registered[place{name, p.role, false}] = time.Time{}
		}
		for _, e := range live.Webhooks {
			if name, ours := strings.CutSuffix(e.Name, dedicatedSuffix); ours && !strings.Contains(name, ".") {
				registered[place{name, p.role, true}] = time.Time{}
			}
		}
	}
	for at, gone := range r.places {
		if gone.IsZero() {
			r.places[at] = time.Now()
		} else if since := time.Since(gone); since > dedicatedLingers || !at.dedicated && since > sharedLingers {
			delete(r.places, at)
		}
	}
	maps.Copy(r.places, registered)
	return suspended, nil
}

func (r *Router) discover() error {
	if time.Since(r.discovered) < DiscoverEvery {
		return nil
	}
	_, lists, err := r.discovery.ServerGroupsAndResources()
	if failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err); partial {
		// An extension apiserver that is down keeps the versions that it had.
		for version := range failed {
			lists = append(lists, r.served.list(version))
		}
	} else if err != nil && r.served == nil {
		return fmt.Errorf("discovery: %w", err)
	} else if err != nil {
		r.log.Error("discovery failed: keeping the last good state", "cause", err)
		r.discovered = time.Now()
		return nil
	}
	r.served, r.discovered = familiesOf(lists), time.Now()
	return nil
}
