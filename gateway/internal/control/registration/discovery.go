package registration

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/admitgate/admitgate/gateway/internal/control/timing"
)

// forgetAfter is how long a resource must be missing from discovery to count as
// gone. An apiserver that has just started lists its CRDs bit by bit, and a plan
// made from such a list would take away the entries that convert for a backend.
const forgetAfter = time.Minute

// Resources are those that a cluster serves, with their versions. They never change.
type Resources struct {
	families
	// kubernetesVersion is such as "v1.34", or "" if it is not known.
	kubernetesVersion string
}

// Discovery reads them. One goroutine drives it.
type Discovery struct {
	client    discovery.ServerResourcesInterfaceWithContext
	version   func() string
	listed    map[schema.GroupVersionResource]listing
	resources *Resources
}

type listing struct {
	namespaced   bool
	missingSince time.Time
}

// NewDiscovery returns a reader that knows nothing yet. version returns the cluster's, or "", without waiting.
func NewDiscovery(client discovery.ServerResourcesInterfaceWithContext, version func() string) *Discovery {
	return &Discovery{client: client, version: version, listed: map[schema.GroupVersionResource]listing{}}
}

// Read returns the same pointer for as long as nothing changes. With an error it returns the last good one, or nil.
func (d *Discovery) Read(ctx context.Context) (*Resources, error) {
	_, lists, err := d.client.ServerGroupsAndResourcesWithContext(ctx)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return d.resources, err
	}
	listed := listingsOf(lists)
	version := d.version()
	changed := d.resources == nil || d.resources.kubernetesVersion != version
	for resource, now := range listed {
		before, known := d.listed[resource]
		changed = changed || !known || before.namespaced != now.namespaced
	}
	for resource, before := range d.listed {
		if _, present := listed[resource]; present {
			continue
		}
		switch {
		case failed[resource.GroupVersion()] != nil: // an extension apiserver that is down keeps what it had
			listed[resource] = before
		case before.missingSince.IsZero() || time.Since(before.missingSince) < timing.Scaled(forgetAfter):
			listed[resource] = listing{before.namespaced, cmp.Or(before.missingSince, time.Now())}
		default:
			changed = true
		}
	}
	d.listed = listed
	if changed {
		d.resources = resourcesOf(listed)
		d.resources.kubernetesVersion = version
	}
	return d.resources, nil
}

// NewResources returns those in one answer of discovery.
func NewResources(lists []*metav1.APIResourceList) *Resources {
	return resourcesOf(listingsOf(lists))
}

func listingsOf(lists []*metav1.APIResourceList) map[schema.GroupVersionResource]listing {
	listed := map[schema.GroupVersionResource]listing{}
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, resource := range list.APIResources {
			listed[version.WithResource(resource.Name)] = listing{namespaced: resource.Namespaced}
		}
	}
	return listed
}

func resourcesOf(listed map[schema.GroupVersionResource]listing) *Resources {
	all := map[string]family{}
	for resource, l := range listed {
		key := resource.Group + "/" + resource.Resource
		if key == "events.k8s.io/events" {
			key = "/events" // the two groups share their storage
		}
		all[key] = family{
			name: resource.Resource, namespaced: l.namespaced,
			versions: append(all[key].versions, resource.GroupVersion()),
		}
	}
	served := &Resources{}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		slices.SortFunc(all[key].versions, func(a, b schema.GroupVersion) int {
			return cmp.Compare(a.String(), b.String())
		})
		served.families = append(served.families, all[key])
	}
	return served
}
