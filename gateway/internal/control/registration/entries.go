package registration

import (
	"cmp"
	"maps"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// entry serves for both kinds: a validating entry is a mutating one without a
// reinvocationPolicy. Every default is spelled out, so it reads back unchanged.
type entry = registrationv1.MutatingWebhook

const (
	// A Backend's name has no dot, so no dedicated entry can take a shared one's name.
	dedicatedSuffix = "." + apis.Group
	failEntry       = "fail.shared" + dedicatedSuffix
	ignoreEntry     = "ignore.shared" + dedicatedSuffix
	// overhead is the gateway's own margin, and its reads from the cluster.
	overhead = 2 * time.Second
)

// Plan is the entries for some backends.
type Plan struct {
	entries map[phase][]entry
	shared  map[phase][]string // the backends behind the shared entries
}

// Entries returns the planned entries of the mutating or the validating configuration, which must not be changed.
func (p *Plan) Entries(role backendv1.Role) []registrationv1.MutatingWebhook {
	if role == mutating.role {
		return p.entries[mutating]
	}
	return p.entries[validating]
}

// Plan takes backends whose rules are known, in Backend order. It goes by their Dedicated alone.
func (o *Options) Plan(backends []*backend.Backend, served *Resources) *Plan {
	plan := &Plan{entries: map[phase][]entry{}, shared: map[phase][]string{}}
	sharedJudges, dedicatedJudges := templateJudges(backends)
	for _, p := range phases {
		var shared []*backend.Backend
		for _, b := range backends {
			if b.Plays(p.role) && !b.Dedicated {
				shared = append(shared, b)
				plan.shared[p] = append(plan.shared[p], b.Name())
			}
		}
		if p == validating {
			shared = slices.Concat(shared, sharedJudges, sharedFollowers(backends))
		}
		plan.entries[p] = o.sharedEntries(p, shared, served.families)
	}
	early, late := routing.SplitMutators(backends)
	plan.entries[mutating] = slices.Concat(o.ownEntries(mutating, early, served.families), plan.entries[mutating],
		o.ownEntries(mutating, late, served.families), o.repeatingEntries(backends, served.families))
	plan.entries[validating] = append(plan.entries[validating], o.ownEntries(validating, backends, served.families)...)
	for _, b := range dedicatedJudges {
		plan.entries[validating] = append(plan.entries[validating], o.templateEntry(b, served.families))
	}
	return plan
}

// ownEntries returns the entries that call a route of one backend alone.
func (o *Options) ownEntries(p phase, backends []*backend.Backend, served families) (entries []entry) {
	mutatingTime := podMutatingTime(backends)
	for _, b := range backends {
		if b.Dedicated && b.Plays(p.role) && p == validating {
			entries = append(entries, o.dedicatedValidatorEntries(b, mutatingTime, served)...)
		} else if b.Dedicated && b.Plays(p.role) {
			entries = append(entries, o.dedicatedEntry(p, b, b.Name(), b.Rules, served))
		}
		if p == validating {
			entries = append(entries, o.convertingEntries(b, served)...)
		}
	}
	return entries
}

// repeatingEntries returns the entries by which the apiserver reinvokes shared mutators. Each has the name and the
// route of a dedicated entry, which a replica of the last release serves too.
func (o *Options) repeatingEntries(backends []*backend.Backend, served families) (entries []entry) {
	for _, b := range backends {
		if routing.Repeats(b) {
			entries = append(entries, o.dedicatedEntry(mutating, b, b.Name(), b.Rules, served))
		}
	}
	return entries
}

const convertingInfix = ".converted-"

// convertingEntries have the apiserver call a validator once more, with the object
// converted, for the rules that its other rules mask. There is one for each list of versions.
func (o *Options) convertingEntries(b *backend.Backend, served families) (entries []entry) {
	byVersions := map[string][]*backendv1.Rule{}
	for _, rule := range b.Masked {
		key := kube.Digest(rule.GetApiVersions())[:8]
		byVersions[key] = append(byVersions[key], rule)
	}
	for _, key := range slices.Sorted(maps.Keys(byVersions)) {
		e := o.dedicatedEntry(validating, b, b.Name()+convertingInfix+key, byVersions[key], served)
		e.MatchConditions = append(e.MatchConditions, writtenInAnotherVersion(byVersions[key][0].GetApiVersions()))
		entries = append(entries, e)
	}
	return entries
}

func (o *Options) sharedEntries(p phase, backends []*backend.Backend, served families) (entries []entry) {
	open := slices.DeleteFunc(slices.Clone(backends), func(b *backend.Backend) bool { return b.FailsClosed })
	closed := rulesOf(slices.DeleteFunc(slices.Clone(backends), func(b *backend.Backend) bool {
		return !b.FailsClosed
	}))
	if len(closed) > 0 {
		// A call through this entry runs the fail-open backends too.
		entries = append(entries, o.entry(p, failEntry, p.path, registrationv1.Fail, closed, timeout(p, backends),
			served))
	}
	if len(open) > 0 {
		ignore := o.entry(p, ignoreEntry, p.path, registrationv1.Ignore, rulesOf(open), timeout(p, open), served)
		// What the Fail entry spares for an uninstall or an upgrade stays out too: this one runs
		// the fail-closed backends as well.
		ignore.MatchConditions = append(ignore.MatchConditions, exceptCoveredBy(closed, served)...)
		entries = append(entries, ignore)
	}
	return entries
}

func (o *Options) dedicatedEntry(
	p phase, b *backend.Backend, name string, covered []*backendv1.Rule, served families,
) entry {
	e := o.entry(p, name+dedicatedSuffix, p.path+"/"+b.Name(), FailurePolicy(b), distinct(covered),
		timeout(p, []*backend.Backend{b}), served)
	// The backend's conditions come first, so that a refusal counts them as its author does.
	e.MatchConditions = slices.Concat(b.MatchConditions, e.MatchConditions)
	exempt := e.NamespaceSelector.MatchExpressions
	e.NamespaceSelector = cmp.Or(b.NamespaceSelector.DeepCopy(), &metav1.LabelSelector{})
	if !b.IncludeExempt {
		e.NamespaceSelector.MatchExpressions = append(e.NamespaceSelector.MatchExpressions, exempt...)
	}
	// The apiserver would look for the labels on the subresource, and not on its parent.
	if b.ObjectSelector != nil && !b.Include.Has(review.Parent) {
		e.ObjectSelector = b.ObjectSelector
	}
	if p == mutating && b.Mutation.Reinvoke {
		e.ReinvocationPolicy = new(registrationv1.IfNeededReinvocationPolicy)
	}
	return e
}

func (o *Options) entry(
	p phase, name, path string, policy registrationv1.FailurePolicyType, covered []*backendv1.Rule, seconds int32,
	served families,
) entry {
	e := entry{
		Name: name, ClientConfig: o.clientConfig(path), AdmissionReviewVersions: []string{"v1"},
		FailurePolicy: &policy, TimeoutSeconds: &seconds,
		MatchPolicy: new(registrationv1.Equivalent), SideEffects: new(registrationv1.SideEffectClassNoneOnDryRun),
		NamespaceSelector: &metav1.LabelSelector{}, ObjectSelector: &metav1.LabelSelector{},
		MatchConditions: slices.Concat(exceptExemptResources(covered, served), exceptBootObjects(covered)),
	}
	for _, rule := range covered {
		e.Rules = append(e.Rules, rules.ToAPI(rule))
	}
	if policy == registrationv1.Fail {
		e.MatchConditions = append(e.MatchConditions, o.exceptMaintenance(covered)...)
	}
	if len(o.ExemptNamespaces) > 0 {
		e.NamespaceSelector.MatchExpressions = []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: o.ExemptNamespaces},
		}
	}
	if p == mutating {
		e.ReinvocationPolicy = new(registrationv1.NeverReinvocationPolicy)
	}
	return e
}

// FailurePolicy returns the policy that holds for a backend in its mode.
func FailurePolicy(b *backend.Backend) registrationv1.FailurePolicyType {
	if b.FailsClosed {
		return registrationv1.Fail
	}
	return registrationv1.Ignore
}

func rulesOf(backends []*backend.Backend) []*backendv1.Rule {
	var all []*backendv1.Rule
	for _, b := range backends {
		all = append(all, b.Rules...)
	}
	return distinct(all)
}

// distinct drops duplicates and never merges: the apiserver refuses "*" beside another item.
func distinct(all []*backendv1.Rule) (kept []*backendv1.Rule) {
	seen := map[string]bool{}
	for _, rule := range all {
		if key := kube.Digest(rules.ToAPI(rule)); !seen[key] {
			seen[key] = true
			kept = append(kept, rule)
		}
	}
	return kept
}

// timeout returns the seconds that mutators need in turn, or validators side by side.
func timeout(p phase, backends []*backend.Backend) int32 {
	var need time.Duration
	for _, b := range backends {
		if p == mutating {
			need += b.TimeInChain()
		} else if b.Mode != apis.Audit {
			need = max(need, b.Timeout)
		}
	}
	return int32((min(need+overhead, apis.MaxTimeout) + time.Second - 1) / time.Second)
}
