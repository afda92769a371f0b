package scan

import (
	"strings"
	"testing"

	"github.com/admitgate/admitgate/gateway/internal/control/source"
	fake "github.com/admitgate/admitgate/gateway/internal/serving/backend/backendtest"
)

func TestTheNoteOnLeftOutBackendsWarnsOnlyOfPossibleMutators(t *testing.T) {
	for _, c := range []struct {
		fields, statusRoles string
		generation          int64
		warns               bool
	}{
		{fields: "roles: [Validator]"},
		{statusRoles: "Validator"},
		{statusRoles: "Validator", generation: 2, warns: true},
		{fields: "roles: [Mutator]", warns: true},
		{statusRoles: "Mutator,Validator", warns: true},
		{warns: true},
	} {
		b := fake.Config("a", c.fields)
		b.Generation = c.generation
		b.Status.Roles = c.statusRoles
		note := noteLeftOut([]*source.Backend{{AdmissionBackend: b}})[0]
		if strings.Contains(note, "A mutator") != c.warns {
			t.Errorf("%+v: got %q", c, note)
		}
	}
}
