package register

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/gateway/internal/backend"
	"github.com/admitgate/admitgate/gateway/internal/match"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// family is a resource or subresource that the cluster serves in several
// versions. The apiserver converts among them for an entry that names only some.
type family struct {
	name       string // such as horizontalpodautoscalers/status
	namespaced bool
	versions   []schema.GroupVersion
}

type families []family

var operations = []backendv1.Operation{
	backendv1.Operation_OPERATION_CREATE, backendv1.Operation_OPERATION_UPDATE,
	backendv1.Operation_OPERATION_DELETE, backendv1.Operation_OPERATION_CONNECT,
}

// familiesOf reads discovery.
func familiesOf(lists []*metav1.APIResourceList) families {
	served := families{}
	all := map[string]family{}
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, resource := range list.APIResources {
			key := version.Group + "/" + resource.Name
			if key == "events.k8s.io/events" {
				key = "/events" // the two groups share their storage
			}
			all[key] = family{name: resource.Name, namespaced: resource.Namespaced, versions: append(all[key].versions, version)}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if f := all[key]; len(f.versions) > 1 {
			slices.SortFunc(f.versions, func(a, b schema.GroupVersion) int { return cmp.Compare(a.String(), b.String()) })
			served = append(served, f)
		}
	}
	return served
}

// named returns the versions in which some rules match an operation on the family.
func (f family) named(covered []*backendv1.Rule, operation backendv1.Operation) (versions []schema.GroupVersion) {
	resource, subresource, _ := strings.Cut(f.name, "/")
	request := &backendv1.Request{Operation: operation, SubResource: subresource, Resource: &backendv1.GroupVersionResource{Resource: resource}}
	if f.namespaced {
		request.Namespace = metav1.NamespaceDefault
	}
	for _, version := range f.versions {
		if request.Resource.Group, request.Resource.Version = version.Group, version.Version; rules.MatchAny(covered, request) {
			versions = append(versions, version)
		}
	}
	return versions
}

// widen adds to some rules what they match only by conversion.
func (served families) widen(covered []*backendv1.Rule) []*backendv1.Rule {
	wide := slices.Clone(covered)
	for _, f := range served {
		resource, _, _ := strings.Cut(f.name, "/")
		candidates := covered
		if slices.Contains(match.Exempt[f.versions[0].Group], resource) {
			candidates = match.Named(covered)
		}
		extra := &backendv1.Rule{ApiVersions: []string{rules.Any}, Resources: []string{f.name}}
		for _, operation := range operations {
			if n := len(f.named(candidates, operation)); n > 0 && n < len(f.versions) {
				extra.Operations = append(extra.Operations, operation)
			}
		}
		for _, version := range f.versions {
			extra.ApiGroups = slices.Compact(append(extra.ApiGroups, version.Group))
		}
		if len(extra.Operations) > 0 {
			wide = append(wide, extra)
		}
	}
	return wide
}

// conflicts finds the backends that a shared entry would let writes bypass. It
// gets an object as written if any of its backends names that version, and a
// backend that names only others would not match.
func (served families) conflicts(backends []*backend.Backend) map[string]string {
	why := map[string]string{}
	for _, p := range phases {
		shared := slices.DeleteFunc(slices.Clone(backends), func(b *backend.Backend) bool { return !b.Plays(p.role) || b.Config.Spec.IsDedicated() })
		all := rulesOf(shared)
		for _, f := range served {
			for _, operation := range operations {
				f.findConflicts(shared, f.named(all, operation), operation, why)
			}
		}
	}
	return why
}

func (f family) findConflicts(shared []*backend.Backend, union []schema.GroupVersion, operation backendv1.Operation, why map[string]string) {
	if len(union) < 2 {
		return
	}
	for _, b := range shared {
		if own := f.named(b.Rules, operation); len(own) > 0 && len(own) < len(union) && why[b.Name()] == "" {
			why[b.Name()] = fmt.Sprintf("it names %s in %v, and other backends bring the shared entries to %v", f.name, own, union)
		}
	}
}

// list returns what the families hold of one version, as discovery would.
func (served families) list(version schema.GroupVersion) *metav1.APIResourceList {
	list := &metav1.APIResourceList{GroupVersion: version.String()}
	for _, f := range served {
		if slices.Contains(f.versions, version) {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: f.name, Namespaced: f.namespaced})
		}
	}
	return list
}
