package workload

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Owner is the workload from whose template a built-in controller creates an object.
type Owner struct {
	Resource  schema.GroupVersionResource
	Name, UID string
}

// ownership is one kind of object that a built-in controller creates for one kind of owner.
type ownership struct {
	controller string
	// created is the resource of the object, as RESOURCE[.GROUP].
	created string
	// These are the owner's.
	group, kind, resource string
}

var ownerships = []ownership{
	{"replicaset-controller", "pods", "apps", "ReplicaSet", "replicasets"},
	{"statefulset-controller", "pods", "apps", "StatefulSet", "statefulsets"},
	{"daemon-set-controller", "pods", "apps", "DaemonSet", "daemonsets"},
	{"job-controller", "pods", "batch", "Job", "jobs"},
	{"replication-controller", "pods", "", "ReplicationController", "replicationcontrollers"},
	{"deployment-controller", "replicasets.apps", "apps", "Deployment", "deployments"},
	{"cronjob-controller", "jobs.batch", "batch", "CronJob", "cronjobs"},
}

// OwnerOf returns the owner for which a built-in controller creates the object of a review, if one does.
// It goes by who writes, since anyone can set an owner reference.
func OwnerOf(r *review.Review) (Owner, bool) {
	request := r.Request
	references := r.Object.Get("metadata", "ownerReferences").Items()
	i := slices.IndexFunc(references, func(owner *jsondoc.Value) bool { return owner.Get("controller").IsTrue() })
	if i < 0 || request.GetOperation() != backendv1.Operation_OPERATION_CREATE || request.GetSubResource() != "" {
		return Owner{}, false
	}
	reference := references[i]
	written := request.GetResource()
	created := schema.GroupResource{Group: written.GetGroup(), Resource: written.GetResource()}.String()
	for _, o := range ownerships {
		version := schema.GroupVersion{Group: o.group, Version: "v1"}
		isOwner := reference.Get("apiVersion").Text() == version.String() && reference.Get("kind").Text() == o.kind
		if isController(request.GetUserInfo(), o.controller) && isOwner && created == o.created {
			return Owner{
				Resource: version.WithResource(o.resource),
				Name:     reference.Get("name").Text(), UID: reference.Get("uid").Text(),
			}, true
		}
	}
	return Owner{}, false
}

// CopiedTemplateOf returns the template that a controller has copied into a ReplicaSet or a Job, or nil.
func CopiedTemplateOf(r *review.Review) *Template {
	if k := kindOf(r); k == nil || !k.isCopy(r) {
		return nil
	}
	return newTemplate(r)
}

// StoredTemplate returns the template of a stored workload, or nil. Its Pod is judged as the user of write.
func StoredTemplate(write *review.Review, resource schema.GroupVersionResource, stored *jsondoc.Value) *Template {
	return newTemplate(&review.Review{APIVersion: write.APIVersion, Object: stored, Request: &backendv1.Request{
		Uid: write.Request.GetUid(), Namespace: write.Request.GetNamespace(), UserInfo: write.Request.GetUserInfo(),
		Resource: &backendv1.GroupVersionResource{
			Group: resource.Group, Version: resource.Version, Resource: resource.Resource,
		},
	}})
}
