// Package backend holds a backend as it is compiled from its spec, and the interfaces through which it is called.
package backend

import (
	"cmp"
	"errors"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/match"
	"github.com/admitgate/admitgate/gateway/internal/serving/reuse"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/gateway/internal/serving/workload"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Kind is the part that a backend has in a review.
type Kind int

// The kinds.
const (
	// Plain is called for the requests that it matches.
	Plain Kind = iota
	// Offer is registered but never called. Its bindings are called in its place.
	Offer
	// Binding is one namespace's use of an offer.
	Binding
	// Shadow is called after another backend, and only compared with it.
	Shadow
)

// Backend is one generation of a spec, compiled together with its server's description.
// It never changes: the methods in variants.go return changed copies.
type Backend struct {
	Kind     Kind
	Revision Revision
	// Namespace is set for a binding, and ShadowOf for a shadow.
	Namespace, ShadowOf string

	verdict.Policy
	// FailsClosedInEnforce is what FailsClosed would be in Enforce mode.
	FailsClosedInEnforce bool

	Timeout time.Duration
	Order   int32
	// PodTemplates is the strongest mode in which it judges the Pod template of a workload, or "" if it does not.
	PodTemplates apis.Mode
	// AllowsExisting is set if a violation that the stored object has too does not deny.
	AllowsExisting bool
	// Exceptions are the valid ones that name it, expired or not.
	Exceptions []*verdict.Exception
	Mutation   Mutation

	Scope
	Placement

	Endpoint apis.Endpoint
	Params   []byte
	Caller   Caller
	// Description is the last that the server gave, or nil.
	Description *backendv1.DescribeResponse
	// Answers is where its answers are kept for reuse, or nil. See Reuse, and WithCache.
	Answers *reuse.Answers
	// reuseAnswers is spec.reuseAnswers, or nil, and promise is what the server says.
	reuseAnswers *time.Duration
	promise      Promise
	// Problem is why the backend is not ready, or nil.
	Problem error
	// Blocked is set if the problem is such that calls must fail without being made.
	Blocked bool
}

// Revision identifies the spec from which a backend was compiled. It can be compared with ==.
type Revision struct {
	Generation int64
	// digest covers the spec and the object's uid, since a Backend from a file has no generation.
	digest [32]byte
}

// Scope is which requests a backend decides, and what it sees of them.
type Scope struct {
	// Roles, Rules and Include come from the spec, or else from the description. See Known.
	Roles   []backendv1.Role
	Rules   []*backendv1.Rule
	Include review.Includes
	// SecretAnnotations are the annotations of a Secret whose values it sees without SecretData.
	SecretAnnotations []string
	// Masked are the rules of a validator that its other rules keep the apiserver from converting for.
	Masked []*backendv1.Rule

	NamespaceSelector, ObjectSelector *metav1.LabelSelector
	MatchConditions                   []registrationv1.MatchCondition
	IncludeExempt                     bool
	Matcher                           *match.Matcher

	// Reads is what it is given of an object. Unless ReadsPinned, each reply must confirm that.
	Reads       *reads.Set
	ReadsPinned bool
	// namedByServer and namedByPin are the parts that its description and its spec.reads name,
	// even if it is given the whole object.
	namedByServer, namedByPin *reads.Set
	// MergedView is nil, or holds Reads and those of other validators of its server. It only says what may be sent:
	// a reply is confirmed, and a violation compared, by Reads.
	MergedView *reads.Set
	// selectedLabels holds the labels that its selectors test, if any.
	selectedLabels *reads.Set

	followsSubresources bool
	// recordedSubresources are followed whatever Reads says. See FollowingRecorded.
	recordedSubresources []string
}

// Mutation is how a mutator's patches are applied.
type Mutation struct {
	Reinvoke, TakeBack bool
	OnConflict         apis.OnConflict
	// Writable is where it may write. It is empty for anywhere.
	Writable    []jsondoc.Pointer
	writableSet *reads.Set
}

// Placement is the routes on which a backend runs. Only the package routing decides it.
type Placement struct {
	// Shared is set if it runs on /mutate and /validate, and Dedicated if it has webhook entries of its own.
	// Both are set for a moment while it moves to its own.
	Shared, Dedicated bool
	// AsksDedicated is set if its spec needs entries of its own, whatever the other backends are.
	AsksDedicated bool
}

// Name returns the AdmissionBackend's name, or NAMESPACE/NAME for a binding.
func (b *Backend) Name() string {
	return b.Backend
}

// Known reports whether it is known which requests the backend decides.
func (b *Backend) Known() bool {
	return len(b.Roles) > 0 && len(b.Rules) > 0
}

// Unreachable reports whether the last attempt to reach the backend's server, apart from any review, has failed.
func (b *Backend) Unreachable() bool {
	_, unreachable := errors.AsType[UnreachableError](b.Problem)
	return unreachable
}

// Plays reports whether the backend has the role.
func (b *Backend) Plays(role backendv1.Role) bool {
	return slices.Contains(b.Roles, role)
}

// MayPlay reports whether the backend has the role, or its roles are not known yet.
func (b *Backend) MayPlay(role backendv1.Role) bool {
	return len(b.Roles) == 0 || b.Plays(role)
}

// CoversPods reports whether the backend plays the role when a Pod is created.
func (b *Backend) CoversPods(role backendv1.Role) bool {
	return b.Plays(role) && rules.MatchAny(b.Rules, workload.PodCreation())
}

// JudgesTemplates reports whether the backend validates the Pod that a workload would make.
func (b *Backend) JudgesTemplates() bool {
	return b.PodTemplates != "" && b.CoversPods(backendv1.Role_ROLE_VALIDATOR)
}

// AllowsExistingPods reports whether the Pods of a stored template pass with that template's faults.
// That is safe only if the backend keeps a template with new faults from being stored.
func (b *Backend) AllowsExistingPods() bool {
	return b.AllowsExisting && b.PodTemplates == apis.Enforce
}

// NeedsConversion reports whether only a wildcard lets a request in, in its version,
// while the backend has a rule for that very resource in others.
func (b *Backend) NeedsConversion(request *backendv1.Request) bool {
	return len(b.Masked) > 0 && rules.MatchOnlyOtherVersions(match.Named(b.Masked), request)
}

// CanAffect reports whether a patch of b may change what a later mutator reads, or whether
// it is selected. It overlooks what is rare: an item appended, or a missing parent made.
func (b *Backend) CanAffect(later *Backend) bool {
	mayWrite := func(part *reads.Set) bool { return b.Reads.Overlaps(part) && b.Mutation.writableSet.Overlaps(part) }
	return b.Mode == apis.Enforce &&
		(mayWrite(later.Reads) || later.selectedLabels != nil && mayWrite(later.selectedLabels))
}

// Compare gives the Backend order: lower order first, then by name.
func Compare(a, b *Backend) int {
	return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.Name(), b.Name()))
}
