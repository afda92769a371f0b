// Package subresource knows the built-in subresources through which a write changes the spec of their parent.
package subresource

import (
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	scale               = "scale"
	resize              = "resize"
	ephemeralContainers = "ephemeralcontainers"
	// version is that of every parent.
	version = "v1"

	create = backendv1.Operation_OPERATION_CREATE
	update = backendv1.Operation_OPERATION_UPDATE
)

// Kind is one subresource of one resource.
type Kind struct {
	group, resource, name string
	parentKind            string
	// writes are the parts of the parent that it can change.
	writes *reads.Set
}

var (
	replicas = jsondoc.Pointer{"spec", "replicas"}

	// Kinds are all the subresources that a validator can follow.
	Kinds = []*Kind{
		{"", "pods", ephemeralContainers, "Pod", reads.New(jsondoc.Pointer{"spec", "ephemeralContainers"})},
		{"", "pods", resize, "Pod", reads.New(
			jsondoc.Pointer{"spec", "resources"},
			jsondoc.Pointer{"spec", "containers", "*", "resources"},
			jsondoc.Pointer{"spec", "containers", "*", "resizePolicy"},
			jsondoc.Pointer{"spec", "initContainers", "*", "resources"},
			jsondoc.Pointer{"spec", "initContainers", "*", "resizePolicy"},
		)},
		{"", "replicationcontrollers", scale, "ReplicationController", reads.New(replicas)},
		{"apps", "deployments", scale, "Deployment", reads.New(replicas)},
		{"apps", "replicasets", scale, "ReplicaSet", reads.New(replicas)},
		{"apps", "statefulsets", scale, "StatefulSet", reads.New(replicas)},
	}
)

// Of returns the kind that a request writes, or nil.
func Of(request *backendv1.Request) *Kind {
	if request.GetSubResource() == "" || request.GetOperation() != update {
		return nil
	}
	r := request.GetResource()
	for _, k := range Kinds {
		if k.name == request.GetSubResource() && k.resource == r.GetResource() && k.group == r.GetGroup() {
			return k
		}
	}
	return nil
}

// ChangesParentSpec reports whether a subresource of this name changes its parent's spec, as an update would.
func ChangesParentSpec(name string) bool {
	return name == scale || name == resize || name == ephemeralContainers
}

// String returns the kind as a rule names it, such as deployments/scale.
func (k *Kind) String() string {
	return k.resource + "/" + k.name
}

// IsScale reports whether the object of its reviews is a Scale. That of the others is the parent.
func (k *Kind) IsScale() bool {
	return k.name == scale
}

// Concerns reports whether a validator is to judge the kind, by its view and by the parts that its reads name.
// To take the whole object makes it judge only new containers: most such validators care nothing for size, and would
// be called for each step of an autoscaler.
func (k *Kind) Concerns(view, named *reads.Set) bool {
	return view == nil && k.name == ephemeralContainers || named != nil && named.Overlaps(k.writes)
}

// Rule returns the rule that covers the kind's writes.
func (k *Kind) Rule() *backendv1.Rule {
	return &backendv1.Rule{
		ApiGroups: []string{k.group}, ApiVersions: []string{version}, Resources: []string{k.String()},
		Operations: []backendv1.Operation{update},
	}
}

// NamedBy reports whether some rules cover the kind's writes themselves.
func (k *Kind) NamedBy(all []*backendv1.Rule) bool {
	return rules.MatchAny(all, k.request(update, k.name))
}

// request returns a request to match rules against.
func (k *Kind) request(operation backendv1.Operation, subresource string) *backendv1.Request {
	return &backendv1.Request{
		Resource:    &backendv1.GroupVersionResource{Group: k.group, Version: version, Resource: k.resource},
		SubResource: subresource, Operation: operation, Namespace: "any",
	}
}
