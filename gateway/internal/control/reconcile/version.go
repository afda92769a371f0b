package reconcile

import (
	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/gateway/internal/control/kube"
	"github.com/admitgate/admitgate/gateway/internal/control/registration"
	"github.com/admitgate/admitgate/gateway/internal/serving/backend"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// revision is one generation of a Backend.
type revision struct {
	config *apis.AdmissionBackend
	id     string
	link   LinkID
	// inherits is set if the params in config are those of a shadow's original.
	inherits bool
}

// version is a valid revision with a description, which may be nil. It is what takes
// effect, and what Ready is about. Its backend has no connection yet.
type version struct {
	revision
	backend     *backend.Backend
	fingerprint string
	trialKey    string
}

func newRevision(of *apis.AdmissionBackend, generation int64, spec *apis.Spec) revision {
	r := revision{
		config: &apis.AdmissionBackend{
			ObjectMeta: metav1.ObjectMeta{Name: of.Name, UID: of.UID, Generation: generation}, Spec: *spec,
		},
		id:   kube.Digest([]any{of.UID, generation}),
		link: LinkOf(spec),
	}
	if of.UID == "" { // from a file
		r.id = kube.Digest(r.config)
	}
	return r
}

func (v *version) isOffer() bool {
	return v.backend.Kind == backend.Offer
}

// versionOf compiles a version, unless v has it already. So versions can be compared as pointers.
func (v *backendVersions) versionOf(r revision, description *backendv1.DescribeResponse) *version {
	for _, known := range []*version{v.serving, v.desired, v.recorded} {
		if known != nil && known.id == r.id && proto.Equal(known.backend.Description, description) {
			return known
		}
	}
	b := backend.New(r.config, description, nil)
	return &version{
		revision: r, backend: b, fingerprint: fingerprintOf(r.id, description), trialKey: registration.TrialKey(b),
	}
}

// fingerprintOf returns the name by which replicas tell each other that they serve a version. It covers only the parts
// of a description that the last release knows. With more, Ready would be false for the length of a rolling upgrade.
func fingerprintOf(revisionID string, description *backendv1.DescribeResponse) string {
	known := apis.NewDescription(description)
	if known != nil {
		known = &apis.Description{Roles: known.Roles, Rules: known.Rules, Include: known.Include}
	}
	return kube.Digest([]any{revisionID, known})
}

// readRecorded returns the version in the object's status. It returns nil if there is none that could serve.
func (v *backendVersions) readRecorded() *version {
	status := &v.object.Status
	if status.Applied == nil {
		return nil
	}
	r := newRevision(v.object.AdmissionBackend, status.Applied.Generation, &status.Applied.Spec).inheriting(v.inherited)
	if r.config.Validate() != nil {
		return nil
	}
	if recorded := v.versionOf(r, status.Description.Proto()); recorded.backend.Known() {
		return recorded
	}
	return nil
}
