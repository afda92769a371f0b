package match

import (
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Versions are those in which a cluster serves its resources.
type Versions interface {
	// Has reports whether the version of a request is among them.
	Has(*backendv1.Request) bool
}

// WithPlanned returns a copy for a backend on a shared entry, which was planned
// with these versions in mind. The copy covers Unconverted requests too.
func (m *Matcher) WithPlanned(versions Versions) *Matcher {
	planned := *m
	planned.planned = versions
	return &planned
}

// Unconverted reports whether a request would bypass the backend: it comes in a
// version that is newer than the registration, and the rules name only others.
// No registration is planned for the rules of a binding.
func (m *Matcher) Unconverted(request *backendv1.Request) bool {
	if m.offer != nil {
		return rules.MatchOnlyOtherVersions(m.rules, request)
	}
	return m.planned != nil && rules.MatchOnlyOtherVersions(m.rulesFor(request), request) && !m.planned.Has(request)
}
