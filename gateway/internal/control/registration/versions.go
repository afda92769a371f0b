package registration

import (
	"fmt"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// family is a resource or subresource with the versions that the cluster serves.
// The apiserver converts for an entry that names only some, even to a version
// that a CRD has but does not serve, of which discovery says nothing.
type family struct {
	name       string // such as horizontalpodautoscalers/status
	namespaced bool
	versions   []schema.GroupVersion
}

type families []family

// Has implements match.Versions.
func (served families) Has(request *backendv1.Request) bool {
	r := request.GetResource()
	name := path.Join(r.GetResource(), request.GetSubResource())
	version := schema.GroupVersion{Group: r.GetGroup(), Version: r.GetVersion()}
	return slices.ContainsFunc(served, func(f family) bool {
		return f.name == name && slices.Contains(f.versions, version)
	})
}

// matchedVersions returns the versions in which some rules match an operation on the family.
func (f family) matchedVersions(
	covered []*backendv1.Rule, operation backendv1.Operation,
) (versions []schema.GroupVersion) {
	resource, subresource, _ := strings.Cut(f.name, "/")
	request := &backendv1.Request{
		Operation: operation, SubResource: subresource, Resource: &backendv1.GroupVersionResource{Resource: resource},
	}
	if f.namespaced {
		request.Namespace = metav1.NamespaceDefault
	}
	for _, version := range f.versions {
		request.Resource.Group = version.Group
		request.Resource.Version = version.Version
		if rules.MatchAny(covered, request) {
			versions = append(versions, version)
		}
	}
	return versions
}

// unserved returns the family in those of some versions that discovery lacks.
func (f family) unserved(versions []string) family {
	missing := family{name: f.name, namespaced: f.namespaced}
	for _, served := range f.versions {
		for _, name := range versions {
			version := schema.GroupVersion{Group: served.Group, Version: name}
			if !slices.Contains(f.versions, version) && !slices.Contains(missing.versions, version) {
				missing.versions = append(missing.versions, version)
			}
		}
	}
	return missing
}

// withNamedVersions returns the rules that name their versions.
func withNamedVersions(covered []*backendv1.Rule) []*backendv1.Rule {
	return slices.DeleteFunc(slices.Clone(covered), func(rule *backendv1.Rule) bool {
		return slices.Contains(rule.GetApiVersions(), rules.Any)
	})
}

// withConvertible adds to some rules what they match only by conversion. It leaves out unserved versions: they may not
// exist, and then no entry would get the write.
func (served families) withConvertible(covered []*backendv1.Rule) []*backendv1.Rule {
	wide := slices.Clone(covered)
	for _, f := range served {
		if len(f.versions) < 2 {
			continue
		}
		resource, _, _ := strings.Cut(f.name, "/")
		candidates := covered
		if slices.Contains(match.Exempt[f.versions[0].Group], resource) {
			candidates = match.Named(covered)
		}
		extra := &backendv1.Rule{ApiVersions: []string{rules.Any}, Resources: []string{f.name}}
		for _, operation := range rules.Operations {
			if n := len(f.matchedVersions(candidates, operation)); n > 0 && n < len(f.versions) {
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

// Conflicts returns, for each backend that a shared entry would let writes bypass, the reason. The entry gets an object
// unconverted if any of its backends names that version, and a backend that names only other versions then does not
// match.
func (served families) Conflicts(backends []*backend.Backend) map[string]string {
	why := map[string]string{}
	for _, f := range served {
		near := slices.DeleteFunc(slices.Clone(backends), func(b *backend.Backend) bool {
			return b.AsksDedicated || !slices.ContainsFunc(b.Rules, f.mentionedBy)
		})
		for _, p := range phases {
			shared := slices.DeleteFunc(slices.Clone(near), func(b *backend.Backend) bool { return !b.Plays(p.role) })
			if len(shared) > 1 {
				f.findAllConflicts(shared, why)
			}
		}
	}
	return why
}

// mentionedBy is a quick test of whether a rule might match the family.
func (f family) mentionedBy(rule *backendv1.Rule) bool {
	return slices.ContainsFunc(f.versions, func(v schema.GroupVersion) bool {
		return rules.Lists(rule.GetApiGroups(), v.Group)
	}) &&
		slices.ContainsFunc(rule.GetResources(), func(pattern string) bool {
			return match.IsWildcard(pattern) || strings.HasPrefix(f.name, strings.TrimSuffix(pattern, "/"+rules.Any))
		})
}

func (f family) findAllConflicts(shared []*backend.Backend, why map[string]string) {
	var all []*backendv1.Rule
	for _, b := range shared {
		all = append(all, b.Rules...)
	}
	exact := withNamedVersions(all)
	versions := sets.New[string]()
	for _, rule := range exact {
		versions.Insert(rule.GetApiVersions()...)
	}
	missing := f.unserved(sets.List(versions))
	for _, operation := range rules.Operations {
		f.findConflicts(shared, f.matchedVersions(all, operation), operation, why)
		if len(missing.matchedVersions(exact, operation)) > 0 {
			f.findUnserved(shared, missing, operation, why)
		}
	}
}

func (f family) findConflicts(
	shared []*backend.Backend, union []schema.GroupVersion, operation backendv1.Operation, why map[string]string,
) {
	if len(union) < 2 {
		return
	}
	for _, b := range shared {
		if own := f.matchedVersions(b.Rules, operation); len(own) > 0 && len(own) < len(union) && why[b.Name()] == "" {
			why[b.Name()] = fmt.Sprintf("it names %s in %v, and other backends bring the shared entries to %v", f.name,
				own, union)
		}
	}
}

// findUnserved finds the backends that may rely on conversion to a missing version.
// Only the sole backend of a resource may: then just one shared entry gets its writes.
func (f family) findUnserved(
	shared []*backend.Backend, missing family, operation backendv1.Operation, why map[string]string,
) {
	reaching := slices.DeleteFunc(slices.Clone(shared), func(b *backend.Backend) bool {
		return len(f.matchedVersions(b.Rules, operation))+len(missing.matchedVersions(b.Rules, operation)) == 0
	})
	if len(reaching) < 2 {
		return
	}
	for _, b := range reaching {
		if own := missing.matchedVersions(withNamedVersions(b.Rules), operation); len(own) > 0 &&
			len(f.matchedVersions(b.Rules, operation)) < len(f.versions) && why[b.Name()] == "" {
			why[b.Name()] = fmt.Sprintf(
				"it names %s in %v, which is not served, and other backends bring the shared entries to that resource",
				f.name, own)
		}
	}
}
