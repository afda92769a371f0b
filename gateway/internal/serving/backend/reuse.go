package backend

import (
	"slices"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/serving/reuse"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// maxWhyNot bounds, in characters, a server's reason against reuse.
const maxWhyNot = 256

// Promise is what a server says about the reuse of its answers, and about shared calls. It can be compared with ==.
type Promise struct {
	sharedCalls bool

	period time.Duration
	// whyNot is the server's objection to reuse, which spec.reuseAnswers does not override.
	whyNot string
	// identity is what the server may read of an object's.
	identity reads.Identity
}

// PromiseOf returns the promise in a description, which may be nil.
func PromiseOf(description *backendv1.DescribeResponse) Promise {
	millis := min(max(description.GetReuseMillis(), 0), apis.MaxReuse.Milliseconds())
	p := Promise{
		sharedCalls: description.GetSharedCalls(),

		period: time.Duration(millis) * time.Millisecond,
		whyNot: verdict.Line(description.GetWhyNotReusable(), maxWhyNot),
	}
	switch {
	// A server that describes neither feature may predate reuse. It then uses the name without listing it in its reads.
	case description != nil && p.period == 0 && !description.GetSharedCalls():
		p.identity = reads.FullIdentity
	// A promise without reads is about the whole object, so it needs the name even in a pinned view.
	case p.period > 0 || len(description.GetReads()) > 0:
		p.identity = reads.IdentityIn(description.GetReads())
	}
	return p
}

// Reuse is the terms on which a backend's answers are reused. In the zero value they are not.
type Reuse struct {
	// For is how long an answer is reused. If it is 0, WhyNot may say why.
	For    time.Duration
	WhyNot string
	// OnOperatorsWord is set if the spec asks for reuse, so that a reply need not confirm it.
	OnOperatorsWord bool
	// overridesSpec is set if the spec asks for reuse, and the server objects.
	overridesSpec bool
	// Identity is what an anonymous request keeps of an object's.
	Identity reads.Identity
}

// Reuse returns the terms on which the backend's answers are reused now.
func (b *Backend) Reuse() Reuse {
	identity := b.Reads.Identity() | b.promise.identity
	switch {
	case b.reuseAnswers != nil && *b.reuseAnswers == 0:
		return Reuse{WhyNot: "spec.reuseAnswers is 0s"}
	// An outage then has the same effect on every write, and a server that comes back may be another version.
	case b.Problem != nil:
		return Reuse{WhyNot: "the backend is not ready"}
	case b.promise.whyNot != "":
		return Reuse{WhyNot: b.promise.whyNot, overridesSpec: b.reuseAnswers != nil}
	case b.reuseAnswers != nil:
		return Reuse{For: *b.reuseAnswers, OnOperatorsWord: true, Identity: identity}
	case b.Include.Has(review.Cluster):
		return Reuse{WhyNot: "spec.include lets it read the cluster"}
	case b.promise.period == 0:
		return Reuse{WhyNot: "the backend does not declare that they can be"}
	}
	return Reuse{For: b.promise.period, Identity: identity}
}

// String returns the terms for a person.
func (r Reuse) String() string {
	if r.overridesSpec {
		return "its answers are not reused, in spite of spec.reuseAnswers: " + r.WhyNot
	}
	if r.For == 0 {
		return "its answers are not reused: " + r.WhyNot
	}
	return "its answers are reused for " + r.For.String() + map[reads.Identity]string{
		reads.Name:         ", but only for the same name, which it reads",
		reads.UID:          ", but only for the same uid, which it reads",
		reads.FullIdentity: ", but only for the same name and uid, which it reads",
	}[r.Identity]
}

// answerVersion is all that a backend's answers depend on, besides the request.
type answerVersion struct {
	revision Revision
	// description stays the same pointer for as long as the server gives an equal one.
	description *backendv1.DescribeResponse
	reads       string
	promise     Promise
}

// WithCache returns the backends with their places in a cache, and makes that forget all others. A backend keeps its
// answers until its spec or its description changes, or it is not ready.
func WithCache(cache *reuse.Cache, backends []*Backend) []*Backend {
	var owners []reuse.Owner
	for _, b := range backends {
		if b.Reuse().For > 0 {
			owners = append(owners, reuse.Owner{
				Name: b.Name(), IsBinding: b.Kind == Binding,
				Version: answerVersion{b.Revision, b.Description, b.Reads.Key(), b.promise},
			})
		}
	}
	answers := cache.Renew(owners)
	backends = slices.Clone(backends)
	for i, b := range backends {
		if own := answers[b.Name()]; own != nil {
			backends[i] = new(*b)
			backends[i].Answers = own
		}
	}
	return backends
}

// SharesCalls reports whether the backend's server answers shared calls.
func (b *Backend) SharesCalls() bool {
	return b.promise.sharedCalls
}
