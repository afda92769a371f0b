package workload

import (
	"github.com/admitgate/admitgate/internal/jsondoc"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// revisionKind is a kind in the group apps in which controllers keep a copy of a workload's template.
type revisionKind struct {
	template    jsondoc.Pointer
	controllers []string
}

// revisionKinds has no Jobs, since the CronJob controller never compares a Job with its template.
var revisionKinds = map[string]revisionKind{
	"replicasets":         {specTemplate, []string{"deployment-controller"}},
	"controllerrevisions": {jsondoc.Pointer{"data"}, []string{"daemon-set-controller", "statefulset-controller"}},
}

// RevisionTemplate returns where a built-in controller's write holds its copy of a workload's template, or nil.
// That controller makes another copy whenever it finds none that equals the template.
func RevisionTemplate(request *backendv1.Request) jsondoc.Pointer {
	if request.GetResource().GetGroup() != "apps" || request.GetSubResource() != "" {
		return nil
	}
	k := revisionKinds[request.GetResource().GetResource()]
	if !isController(request.GetUserInfo(), k.controllers...) {
		return nil
	}
	return k.template
}
