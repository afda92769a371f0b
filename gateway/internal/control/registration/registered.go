package registration

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// The annotations of a webhook configuration.
const (
	// breakGlassAnnotation, with any value, keeps a configuration empty.
	breakGlassAnnotation = apis.Group + "/break-glass"
	// sharedAnnotation tells every replica which backends the shared entries stand for.
	sharedAnnotation = apis.Group + "/shared-backends"
	// digestAnnotation tells a selector term of an earlier plan from another controller's.
	digestAnnotation = apis.Group + "/digest"
	// installationAnnotation is NAMESPACE/OWNER of the gateway that the configuration belongs to.
	installationAnnotation = apis.Group + "/installation"
	// leaderAnnotation changes with the leader, and with it the resourceVersion that an earlier one has read.
	leaderAnnotation = apis.Group + "/leader"
)

// ErrSuspended is why no Backend is in force while the break-glass annotation is set.
var ErrSuspended = errors.New("a webhook configuration has the annotation " + breakGlassAnnotation)

// Registered is what the webhook configurations say at one moment.
type Registered struct {
	// Shared and Dedicated hold a backend's name and role for each place where the apiserver expects it.
	Shared, Dedicated sets.Set[routing.Route]
	// Suspended are the phases whose configuration has the break-glass annotation.
	Suspended []backendv1.Role
	// Foreign is set, and nothing else, if the configurations belong to another installation.
	Foreign *ForeignError
}

// ForeignError says that the webhook configurations are another installation's, so this one must not write them.
type ForeignError struct {
	// SharesLease is set if the other installation is in the same namespace, and so elects its
	// leader by the same Lease.
	SharesLease bool

	name, installation string
}

func (e *ForeignError) Error() string {
	return fmt.Sprintf("the webhook configurations named %s belong to the installation %s: "+
		"give this one another --registration-name, or delete them if that one is gone", e.name,
		strings.TrimSuffix(e.installation, "/"))
}

// Err returns why the apiserver does not call this gateway in some phase, or nil.
func (r *Registered) Err() error {
	switch {
	case r.Foreign != nil:
		return r.Foreign
	case len(r.Suspended) > 0:
		return ErrSuspended
	}
	return nil
}

// Suspends reports whether the break-glass annotation keeps a backend from being called.
func (r *Registered) Suspends(b *backend.Backend) bool {
	return slices.ContainsFunc(r.Suspended, b.Plays)
}

// InShared reports whether a shared entry stands for a backend, in one of its roles.
func (r *Registered) InShared(b *backend.Backend) bool {
	return slices.ContainsFunc(RoutesOf(b), r.Shared.Has)
}

// HasEntries reports whether some entry, shared or dedicated, stands for a backend in each of its roles.
func (r *Registered) HasEntries(b *backend.Backend) bool {
	return !slices.ContainsFunc(RoutesOf(b), func(route routing.Route) bool {
		return !r.Shared.Has(route) && !r.Dedicated.Has(route)
	})
}

// HasOwnEntries reports whether a backend has an entry of its own in each of its roles.
func (r *Registered) HasOwnEntries(b *backend.Backend) bool {
	return r.Dedicated.HasAll(RoutesOf(b)...)
}

// RoutesOf returns the routes that a backend would have for itself.
func RoutesOf(b *backend.Backend) []routing.Route {
	routes := make([]routing.Route, len(b.Roles))
	for i, role := range b.Roles {
		routes[i] = routing.Route{Role: role, Backend: b.Name()}
	}
	return routes
}

func (o *Options) readRegistered(live map[phase]*configuration) *Registered {
	r := &Registered{
		Shared: sets.New[routing.Route](), Dedicated: sets.New[routing.Route](), Foreign: o.foreign(live),
	}
	if r.Foreign != nil {
		return r
	}
	for _, p := range phases {
		c := live[p]
		if metav1.HasAnnotation(c.ObjectMeta, breakGlassAnnotation) {
			r.Suspended = append(r.Suspended, p.role)
		}
		if len(c.Webhooks) == 0 {
			continue
		}
		for name := range strings.FieldsSeq(c.Annotations[sharedAnnotation]) {
			r.Shared.Insert(routing.Route{Role: p.role, Backend: name})
		}
		for _, e := range c.Webhooks {
			if name, found := strings.CutSuffix(e.Name, dedicatedSuffix); found && !strings.Contains(name, ".") {
				r.Dedicated.Insert(routing.Route{Role: p.role, Backend: name})
			}
		}
	}
	return r
}

func (o *Options) installation() string {
	return o.Namespace + "/" + o.Owner
}

// foreign returns an error if the configurations belong to another installation. The older configuration decides,
// so that two installations agree even if each has created one. A configuration without the annotation is adopted.
func (o *Options) foreign(live map[phase]*configuration) *ForeignError {
	older := live[mutating]
	if other := live[validating]; older.UID == "" ||
		other.UID != "" && other.CreationTimestamp.Before(&older.CreationTimestamp) {
		older = other
	}
	installation := older.Annotations[installationAnnotation]
	namespace, owner, _ := strings.Cut(installation, "/")
	otherNamespace := namespace != "" && namespace != o.Namespace
	otherOwner := owner != "" && o.Owner != "" && owner != o.Owner
	if !otherNamespace && !otherOwner {
		return nil
	}
	return &ForeignError{SharesLease: !otherNamespace, name: o.Name, installation: installation}
}
