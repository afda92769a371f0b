// Package workload knows the built-in objects that make Pods from a template.
package workload

import (
	"slices"
	"strings"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// controllerManager is the name of every controller without --use-service-account-credentials.
const controllerManager = "system:kube-controller-manager"

// controllerPrefix starts the name of each controller that has credentials of its own.
const controllerPrefix = "system:serviceaccount:kube-system:"

// isController reports whether a user is one of the named built-in controllers, or the manager that runs them.
func isController(user *backendv1.UserInfo, names ...string) bool {
	name, hasPrefix := strings.CutPrefix(user.GetUsername(), controllerPrefix)
	return user.GetUsername() == controllerManager || hasPrefix && slices.Contains(names, name)
}

// kind is one kind of workload, all of which are in version v1.
type kind struct {
	group, resource string
	template        jsondoc.Pointer
	// firstPod returns the first Pod that a workload's controller would send to the apiserver.
	firstPod func(workload *jsondoc.Value) *jsondoc.Value
	// creator is the controller that creates its Pods, if any does.
	creator string
	// copier is the controller that writes it from another workload's template, which has been judged.
	copier string
}

var (
	specTemplate = jsondoc.Pointer{"spec", "template"}

	kinds = []kind{
		{
			group: "apps", resource: "deployments", template: specTemplate, firstPod: podOfDeployment,
			creator: "replicaset-controller",
		},
		{
			group: "apps", resource: "replicasets", template: specTemplate, firstPod: controlledPod,
			creator: "replicaset-controller", copier: "deployment-controller",
		},
		{
			group: "apps", resource: "statefulsets", template: specTemplate, firstPod: podOfStatefulSet,
			creator: "statefulset-controller",
		},
		{
			group: "apps", resource: "daemonsets", template: specTemplate, firstPod: podOfDaemonSet,
			creator: "daemon-set-controller",
		},
		{
			group: "batch", resource: "jobs", template: specTemplate, firstPod: podOfJob,
			creator: "job-controller", copier: "cronjob-controller",
		},
		{
			group: "batch", resource: "cronjobs", template: jsondoc.Pointer{"spec", "jobTemplate", "spec", "template"},
			firstPod: podOfCronJob, creator: "job-controller",
		},
		{
			resource: "replicationcontrollers", template: specTemplate, firstPod: controlledPod,
			creator: "replication-controller",
		},
		{resource: "podtemplates", template: jsondoc.Pointer{"template"}, firstPod: podOfPodTemplate},
	}
)

// Rules returns the rules that cover every write of a template.
func Rules() []*backendv1.Rule {
	var rules []*backendv1.Rule
	for _, k := range kinds {
		if len(rules) == 0 || rules[len(rules)-1].ApiGroups[0] != k.group {
			rules = append(rules, &backendv1.Rule{
				ApiGroups: []string{k.group}, ApiVersions: []string{"v1"},
				Operations: []backendv1.Operation{
					backendv1.Operation_OPERATION_CREATE, backendv1.Operation_OPERATION_UPDATE,
				},
			})
		}
		last := rules[len(rules)-1]
		last.Resources = append(last.Resources, k.resource)
	}
	return rules
}

// kindOf returns nil unless the request writes a workload itself.
func kindOf(r *review.Review) *kind {
	resource := r.Request.GetResource()
	i := slices.IndexFunc(kinds, func(k kind) bool {
		return k.resource == resource.GetResource() && k.group == resource.GetGroup()
	})
	if i < 0 || r.Request.GetSubResource() != "" || r.Object == nil {
		return nil
	}
	return &kinds[i]
}

// TemplateChanged reports whether a review gives a workload a template that it did not have.
func TemplateChanged(r *review.Review) bool {
	k := kindOf(r)
	return k != nil && !jsondoc.Equal(r.Object.Get(k.template...), r.OldObject.Get(k.template...))
}

// isCopy reports whether a review is a controller's copy of another workload's template. It goes by who writes,
// since anyone can set an owner reference.
func (k *kind) isCopy(r *review.Review) bool {
	return k.copier != "" && isController(r.Request.GetUserInfo(), k.copier)
}

// podCreator returns the user who creates the Pods of a workload. Without a controller, that is taken to be its writer.
func (k *kind) podCreator(write *backendv1.Request) *backendv1.UserInfo {
	if k.creator == "" {
		return write.GetUserInfo()
	}
	return &backendv1.UserInfo{
		Username: controllerPrefix + k.creator,
		Groups:   []string{"system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"},
	}
}
