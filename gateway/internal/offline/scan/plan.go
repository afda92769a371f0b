package scan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/gateway/internal/serving/workload"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

var (
	namespaces = schema.GroupResource{Resource: "namespaces"}
	secrets    = schema.GroupResource{Resource: "secrets"}

	// A stored object is shown as a CREATE or as an UPDATE. These are the two orders of preference.
	createFirst = []backendv1.Operation{backendv1.Operation_OPERATION_CREATE, backendv1.Operation_OPERATION_UPDATE}
	updateFirst = []backendv1.Operation{backendv1.Operation_OPERATION_UPDATE, backendv1.Operation_OPERATION_CREATE}
)

// target is a resource in one version, and the backends of one survey that judge it.
type target struct {
	resource   schema.GroupVersionResource
	kind       string
	namespaced bool

	survey *survey
	judges map[backendv1.Operation][]*backend.Backend
	// passes are set only while the resource is being listed.
	passes []pass
}

// pass is one review of each object of a target, either inside the exempt namespaces or outside them.
type pass struct {
	operation  backendv1.Operation
	exempt     bool
	table      *routing.Table
	dispatcher *dispatch.Dispatcher
}

// discovered is what a cluster says that it serves.
type discovered struct {
	groups []*metav1.APIGroup
	lists  []*metav1.APIResourceList
	failed map[schema.GroupVersion]error
}

func (r *reader) discover(ctx context.Context) (*discovered, error) {
	groups, lists, err := r.discovery.ServerGroupsAndResourcesWithContext(ctx)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, fmt.Errorf("cannot discover the cluster's resources: %w", err)
	}
	return &discovered{groups: groups, lists: lists, failed: failed}, nil
}

// plan returns what must be listed. Each rule gets each resource once, in the most preferred version that it names.
func (s *survey) plan(served *discovered) (targets []*target) {
	for version, err := range served.failed {
		for _, b := range s.judges {
			if s.mayCover(b, version) {
				s.addGap(Gap{
					Backend: b.Name(), Resource: version.String(),
					Message: verdict.Line("cannot discover: "+err.Error(), maxMessage),
				})
			}
		}
	}
	for _, versions := range s.storedResources(served) {
		if s.Namespace != "" && !versions[0].namespaced {
			continue
		}
		for _, b := range s.judges {
			s.assign(versions, b)
		}
		judged := slices.DeleteFunc(slices.Clone(versions), func(t *target) bool { return len(t.judges) == 0 })
		if len(judged) > 0 && slices.ContainsFunc(versions, func(t *target) bool {
			return s.skips(t.resource.GroupResource())
		}) {
			s.note(versions[0].name() + " were left out, by --skip-resources.")
			continue
		}
		targets = append(targets, judged...)
	}
	return targets
}

func (s *scanner) skips(resource schema.GroupResource) bool {
	return slices.Contains(s.Skip, resource) ||
		slices.Contains(s.Skip, schema.GroupResource{Group: resource.Group, Resource: rules.Any})
}

// mayCover reports whether a backend might judge something in a version whose resources are not known.
func (s *survey) mayCover(b *backend.Backend, version schema.GroupVersion) bool {
	names := func(rule *backendv1.Rule) bool {
		return rules.Lists(rule.GetApiGroups(), version.Group) && rules.Lists(rule.GetApiVersions(), version.Version)
	}
	if s.skips(version.WithResource(rules.Any).GroupResource()) {
		return false
	}
	if slices.ContainsFunc(s.templateRules(b), names) {
		return true
	}
	if b.Kind == backend.Binding && !slices.ContainsFunc(s.snapshot.State(b.Offer).Serving.Rules, names) {
		return false
	}
	return slices.ContainsFunc(slices.Concat(b.Rules, b.Masked), names)
}

// storedResources returns each resource that can be written and listed, in all its versions, the preferred one first.
func (s *survey) storedResources(served *discovered) [][]*target {
	resources := map[string][]metav1.APIResource{}
	for _, list := range served.lists {
		resources[list.GroupVersion] = list.APIResources
	}
	stored := map[string][]*target{}
	for _, group := range served.groups {
		for _, version := range group.Versions {
			for _, r := range resources[version.GroupVersion] {
				written := slices.Contains(r.Verbs, "create") || slices.Contains(r.Verbs, "update")
				if !written || !slices.Contains(r.Verbs, "list") || strings.Contains(r.Name, "/") {
					continue
				}
				t := &target{
					resource: schema.GroupVersionResource{
						Group: group.Name, Version: version.Version, Resource: r.Name,
					},
					kind: r.Kind, namespaced: r.Namespaced,
					survey: s, judges: map[backendv1.Operation][]*backend.Backend{},
				}
				key := t.name()
				if key == "events.events.k8s.io" {
					key = "events" // the two groups share their storage
				}
				stored[key] = append(stored[key], t)
			}
		}
	}
	return slices.SortedFunc(maps.Values(stored), func(a, b []*target) int {
		return cmp.Compare(a[0].name(), b[0].name())
	})
}

// rulesFor returns the rules by which a registration has b called for a resource.
// They include those that a wildcard masks.
func rulesFor(b *backend.Backend, resource schema.GroupResource) []*backendv1.Rule {
	if slices.Contains(match.Exempt[resource.Group], resource.Resource) {
		return match.Named(b.Rules)
	}
	return slices.Concat(b.Rules, b.Masked)
}

// templateRules returns the rules for workloads, if b is given the Pods of their templates.
func (s *survey) templateRules(b *backend.Backend) []*backendv1.Rule {
	if b.JudgesTemplates() || s.previewsTemplates(b) {
		return workload.Rules()
	}
	return nil
}

// assign makes b a judge of a resource, for each of its rules in the first version and operation that the rule covers.
func (s *survey) assign(versions []*target, b *backend.Backend) {
	for _, rule := range rulesFor(b, versions[0].resource.GroupResource()) {
		assignFirst(versions, b, func(request *backendv1.Request) bool {
			// A team's rules must not make the scan list more than their offer covers.
			return rules.Match(rule, request) && (b.Kind != backend.Binding || b.Matcher.Covers(request) == "")
		})
	}
	for _, rule := range s.templateRules(b) {
		assignFirst(versions, b, func(request *backendv1.Request) bool { return rules.Match(rule, request) })
	}
}

func assignFirst(versions []*target, b *backend.Backend, covers func(*backendv1.Request) bool) {
	operations := createFirst
	if b.Plays(routing.Mutate) && b.Mutation.TakeBack { // Only an update replaces its earlier additions.
		operations = updateFirst
	}
	for _, t := range versions {
		namespace := ""
		if t.namespaced {
			namespace = cmp.Or(b.Namespace, metav1.NamespaceDefault)
		}
		for _, operation := range operations {
			if !covers(t.request(operation, namespace)) {
				continue
			}
			// The backends are assigned one after the other, so only the last can be b.
			if judges := t.judges[operation]; len(judges) == 0 || judges[len(judges)-1] != b {
				t.judges[operation] = append(judges, b)
			}
			return
		}
	}
}

// name is as kubectl takes it, such as deployments.apps.
func (t *target) name() string {
	return t.resource.GroupResource().String()
}

func (t *target) request(operation backendv1.Operation, namespace string) *backendv1.Request {
	kind := &backendv1.GroupVersionKind{Group: t.resource.Group, Version: t.resource.Version, Kind: t.kind}
	resource := &backendv1.GroupVersionResource{
		Group: t.resource.Group, Version: t.resource.Version, Resource: t.resource.Resource,
	}
	return &backendv1.Request{
		Kind: kind, RequestKind: kind, Resource: resource, RequestResource: resource, Operation: operation,
		Namespace: namespace, DryRun: true,
	}
}

// backends returns each judge once.
func (t *target) backends() []*backend.Backend {
	all := slices.Concat(slices.Collect(maps.Values(t.judges))...)
	slices.SortFunc(all, backend.Compare)
	return slices.Compact(all)
}

// needsWholeObjects reports whether the target is anything but the Secrets, or a judge is granted their values.
func (t *target) needsWholeObjects() bool {
	return t.resource.GroupResource() != secrets || slices.ContainsFunc(t.backends(), func(b *backend.Backend) bool {
		return b.Include.Has(review.SecretData)
	})
}

func (t *target) newPasses() []pass {
	var passes []pass
	for _, operation := range createFirst {
		if len(t.judges[operation]) == 0 {
			continue
		}
		for _, exempt := range []bool{false, true} {
			backends := slices.Clone(t.survey.mutators)
			if t.survey.role == routing.Validate {
				backends = append(backends, t.judges[operation]...)
			}
			backends = slices.DeleteFunc(backends, func(b *backend.Backend) bool { return exempt && !b.IncludeExempt })
			// As with a registration, each rule gets the version that it names.
			table := routing.NewRegisteredTable(backends, nil)
			dispatcher := dispatch.New(dispatch.Options{Cluster: t.survey.cluster})
			dispatcher.SetTable(table)
			passes = append(passes, pass{operation: operation, exempt: exempt, table: table, dispatcher: dispatcher})
		}
	}
	return passes
}
