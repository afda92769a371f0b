package redact

import (
	"cmp"
	"path"
	"strings"
	"time"

	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/routing"
	"github.com/admitgate/admitgate/internal/apiobject"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Write holds what is needed to match the webhook calls of one write with each other, also across replicas.
// The apiserver gives each call a uid of its own, so only the requester, the object and the time connect them.
type Write struct {
	// Name is the same in both phases: for a name that is generated, it is the prefix followed by "*".
	Name string `json:"name"`
	// Revision is the resourceVersion of the stored object, if there is one.
	Revision string `json:"revision,omitempty"`
	// Route is the path of the call, such as "mutate" or "validate/images".
	Route string `json:"route"`
	// At is the moment at which the call is closest to the write's other calls, in Unix milliseconds.
	// That is the end of a mutating call that allowed the write, and the start of any other call.
	At int64 `json:"at"`
}

// maxRevision is longer than any resourceVersion of kube-apiserver.
const maxRevision = 32

// WriteOf returns the Write of a review that has just been decided.
func WriteOf(result *dispatch.Result) Write {
	r := result.Review
	at := time.Now()
	if result.Route.Role != routing.Mutate || !result.Decision.Allowed() {
		at = at.Add(-result.Took)
	}
	name := cmp.Or(r.Request.GetName(), r.Object.Get("metadata", "name").Text(),
		r.OldObject.Get("metadata", "name").Text())
	prefix := r.Object.Get("metadata", "generateName").Text()
	prefix = prefix[:min(len(prefix), apiobject.MaxGenerateName)]
	isCreation := r.Request.GetOperation() == backendv1.Operation_OPERATION_CREATE && r.Request.GetSubResource() == ""
	if isCreation && prefix != "" && (name == "" || strings.HasPrefix(name, prefix)) {
		name = prefix + "*"
	}
	revision := r.OldObject.Get("metadata", "resourceVersion").Text()
	return Write{
		Name: Name(name), Revision: Name(revision[:min(len(revision), maxRevision)]),
		Route: Name(path.Join(result.Route.Phase(), result.Route.Backend)), At: at.UnixMilli(),
	}
}
