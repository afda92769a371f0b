package sdk

import (
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/subresource"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Subresources sorts out the subresources that change their parent's spec, such as "pods/resize". Named are those
// that the match's rules cover themselves. Followed are the others that its rules and its [Match.Reads] would have a
// validator judge as a write of the parent. The gateway follows none that any handler of the backend names, even a
// mutator, so a backend that takes its rules from params can use this to refuse such a mix.
func (m Match) Subresources() (named, followed []string) {
	rules := m.resolve(backendv1.Role_ROLE_VALIDATOR)
	declared, _ := reads.Parse(m.reads) // Invalid reads count as the whole object, and Describe refuses them.
	for _, kind := range subresource.Kinds {
		switch {
		case kind.NamedBy(rules):
			named = append(named, kind.String())
		case subresource.Validator{Rules: rules}.CoversParent(kind) && kind.Concerns(declared):
			followed = append(followed, kind.String())
		}
	}
	return named, followed
}
