package events

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/admitgate/admitgate/gateway/internal/observe/redact"
	"github.com/admitgate/admitgate/gateway/internal/serving/dispatch"
	"github.com/admitgate/admitgate/gateway/internal/serving/verdict"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// occurrence is a record, with the object that its Event is attached to. It does not refer to the review's memory.
type occurrence struct {
	Record
	involved corev1.ObjectReference
}

// resultOf returns what an outcome did to its review's write, or "" if that needs no Event.
func resultOf(o *verdict.Outcome, result *dispatch.Result) Result {
	switch {
	case o.Refuses() && o.Failure == nil:
		return Denied
	case o.Refuses():
		return FailedClosed
	case result.FailedOpen(o):
		return FailedOpen
	}
	return ""
}

// isEvent reports whether a request writes an Event.
func isEvent(request *backendv1.Request) bool {
	r := request.GetResource()
	return r.GetResource() == "events" && (r.GetGroup() == "" || r.GetGroup() == "events.k8s.io")
}

// describe returns the occurrence of one outcome, which must have come through redact.Filter.
func describe(result *dispatch.Result, o *verdict.Outcome, tainted bool) *occurrence {
	r := result.Review
	request, write := redact.RequestOf(r), redact.WriteOf(result)
	resource, subresource, _ := strings.Cut(request.Resource, "/")
	now := time.Now().UTC()
	record := Record{
		Result: resultOf(o, result),
		Write: Write{
			User: request.User, Operation: request.Operation, Namespace: request.Namespace, Name: write.Name,
			Resource: path.Join(schema.GroupResource{Group: request.Group, Resource: resource}.String(), subresource),
			Kind:     kindOf(r.Request),
		},
		Backend: o.Backend, Route: write.Route, Help: o.Help, PodTemplate: o.PodTemplate,
		Message: redact.StoredMessage(r, o, maxMessage),
		Count:   1, First: now, Last: now, Calls: []Call{{Revision: write.Revision, At: write.At}},
	}
	for _, rule := range o.DeniedRules() {
		record.Rules = append(record.Rules, strings.Clone(rule))
	}
	record.RulesComplete = namesAllFindings(o, record.Rules)
	record.Labels = labelsOf(r, &record)
	if tainted { // A mutator may have copied a secret value into the name, or into an owner reference.
		record.Name = "*"
	}

	version := schema.GroupVersion{Group: request.Group, Version: redact.Name(r.Request.GetResource().GetVersion())}
	involved := corev1.ObjectReference{
		APIVersion: version.String(), Kind: record.Kind, Name: strings.TrimSuffix(record.Name, "*"),
		UID: types.UID(redact.Name(r.OldObject.Get("metadata", "uid").Text())),
	}
	if owner := controllerOf(r); owner != nil && !tainted {
		text := func(field string) string { return redact.Name(owner.Get(field).Text()) }
		record.Owner = Owner{APIVersion: text("apiVersion"), Kind: text("kind"), Name: text("name")}
		involved = corev1.ObjectReference{
			APIVersion: record.Owner.APIVersion, Kind: record.Owner.Kind, Name: record.Owner.Name,
			UID: types.UID(text("uid")),
		}
	}
	return &occurrence{Record: record, involved: involved}
}

// namesAllFindings reports whether an exception for these rules would waive what is left of a denial.
func namesAllFindings(o *verdict.Outcome, rules []string) bool {
	for i, finding := range o.Verdict.GetFindings() {
		if o.WaiverOf(i) == nil && !slices.Contains(rules, finding.GetRule()) {
			return false
		}
	}
	return len(rules) > 0 && o.Verdict.GetFindingsComplete() && len(o.Verdict.GetFailedRules()) == 0
}

// parentKinds has the built-in resources with a subresource whose reviews are of another kind, such as Scale.
var parentKinds = map[schema.GroupResource]string{
	{Resource: "pods"}:                        "Pod",
	{Resource: "nodes"}:                       "Node",
	{Resource: "services"}:                    "Service",
	{Resource: "serviceaccounts"}:             "ServiceAccount",
	{Resource: "replicationcontrollers"}:      "ReplicationController",
	{Group: "apps", Resource: "deployments"}:  "Deployment",
	{Group: "apps", Resource: "replicasets"}:  "ReplicaSet",
	{Group: "apps", Resource: "statefulsets"}: "StatefulSet",
}

func kindOf(request *backendv1.Request) string {
	r := request.GetResource()
	if kind := parentKinds[schema.GroupResource{Group: r.GetGroup(), Resource: r.GetResource()}]; kind != "" {
		return kind
	}
	return redact.Name(request.GetKind().GetKind())
}

// controllerOf returns the reference to the controller of an object that is being created, or nil. Anyone can set
// one, but it has no namespace, so it can only move the Event to another object in the requester's namespace.
func controllerOf(r *review.Review) *jsondoc.Value {
	if r.Request.GetOperation() != backendv1.Operation_OPERATION_CREATE {
		return nil
	}
	for _, owner := range r.Object.Get("metadata", "ownerReferences").Items() {
		if owner.Get("controller").IsTrue() {
			return owner
		}
	}
	return nil
}

// volatileLabels are those that the built-in controllers change from one Pod or revision to the next.
var volatileLabels = []string{
	appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel,
	appsv1.PodIndexLabel, "pod-template-generation", batchv1.ControllerUidLabel, "controller-uid",
	batchv1.JobNameLabel, "job-name", batchv1.JobCompletionIndexAnnotation,
}

// templatePaths are where the built-in workloads have their Pod templates.
var templatePaths = []jsondoc.Pointer{{"spec", "template"}, {"spec", "jobTemplate", "spec", "template"}, {"template"}}

// labelsOf returns the labels by which an exception can select a denied object that it cannot name.
func labelsOf(r *review.Review, record *Record) map[string]string {
	if record.Result != Denied || r.HoldsSecrets() || !record.PodTemplate && !strings.HasSuffix(record.Name, "*") {
		return nil
	}
	object := r.Object
	for _, path := range templatePaths {
		if template := r.Object.Get(path...); template != nil && record.PodTemplate {
			object = template
		}
	}
	labels := map[string]string{}
	for key, value := range object.Get("metadata", "labels").Members() {
		if len(labels) == maxLabels {
			break
		}
		if !slices.Contains(volatileLabels, key) {
			labels[redact.Name(key)] = redact.Name(value.Text())
		}
	}
	return labels
}

// validLabels returns the first labels, if the apiserver would accept them.
func validLabels(labels map[string]string) map[string]string {
	valid := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(labels))[:min(len(labels), maxLabels)] {
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(labels[key])) == 0 {
			valid[key] = labels[key]
		}
	}
	return valid
}
