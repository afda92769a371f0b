package review

import (
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Includes is a set of backendv1.Include.
type Includes uint32

// The members of Includes.
const (
	ManagedFields Includes = 1 << backendv1.Include_INCLUDE_MANAGED_FIELDS
	SecretData    Includes = 1 << backendv1.Include_INCLUDE_SECRET_DATA
	Namespace     Includes = 1 << backendv1.Include_INCLUDE_NAMESPACE
	Parent        Includes = 1 << backendv1.Include_INCLUDE_PARENT
	Cluster       Includes = 1 << backendv1.Include_INCLUDE_CLUSTER
)

// IncludesOf returns the set of the listed values, which must be known ones.
func IncludesOf(list ...backendv1.Include) Includes {
	var set Includes
	for _, include := range list {
		set |= 1 << include
	}
	return set
}

// Has reports whether the set holds member.
func (s Includes) Has(member Includes) bool {
	return s&member != 0
}

// LastApplied is where kubectl apply keeps a copy of the manifest.
var LastApplied = jsondoc.Pointer{"metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"}

var (
	managedFields = jsondoc.Pointer{"metadata", "managedFields"}
	secretValues  = []jsondoc.Pointer{{"data"}, {"stringData"}, LastApplied}
	tokenValues   = []jsondoc.Pointer{{"spec", "token"}}
)

// HoldsSecrets reports whether the review is of a kind that has secret values.
func (r *Review) HoldsSecrets() bool {
	return r.secrets() != nil
}

func (r *Review) isSecret() bool {
	return r.Request.GetResource().GetGroup() == "" && r.Request.GetResource().GetResource() == "secrets"
}

// secrets returns where the objects of this review keep secret values.
func (r *Review) secrets() []jsondoc.Pointer {
	switch resource := r.Request.GetResource(); {
	case r.isSecret():
		return secretValues
	case resource.GetGroup() == "authentication.k8s.io" && resource.GetResource() == "tokenreviews":
		return tokenValues
	}
	return nil
}

// Prepare returns the request for a backend with the given includes and view. It holds
// only bytes, so any number of goroutines may read it.
func (r *Review) Prepare(include Includes, view *reads.Set) *backendv1.Request {
	return r.prepare(include, view, reads.FullIdentity)
}

func (r *Review) prepare(include Includes, view *reads.Set, kept reads.Identity) *backendv1.Request {
	in := r.Request
	shown := include
	if view.LeavesOut(managedFields) { // That spares a copy of each object without them.
		shown |= ManagedFields
	}
	out := &backendv1.Request{
		Uid:                in.GetUid(),
		Kind:               in.GetKind(),
		Resource:           in.GetResource(),
		SubResource:        in.GetSubResource(),
		RequestKind:        in.GetRequestKind(),
		RequestResource:    in.GetRequestResource(),
		RequestSubResource: in.GetRequestSubResource(),
		Name:               in.GetName(),
		Namespace:          in.GetNamespace(),
		Operation:          in.GetOperation(),
		UserInfo:           in.GetUserInfo(),
		DryRun:             in.GetDryRun(),
		Options:            in.GetOptions(),
		Housekeeping:       in.GetHousekeeping(),
		Object:             view.ViewWith(r.View(r.Object, shown), kept),
		OldObject:          view.ViewWith(r.View(r.OldObject, shown), kept),
		View:               view.Pointers(),
		ClusterGranted:     include.Has(Cluster),
	}
	if !include.Has(ManagedFields) &&
		(r.Object.Get(managedFields...) != nil || r.OldObject.Get(managedFields...) != nil) {
		out.Withheld = append(out.Withheld, backendv1.Include_INCLUDE_MANAGED_FIELDS)
	}
	if !include.Has(SecretData) && r.HoldsSecrets() {
		out.Withheld = append(out.Withheld, backendv1.Include_INCLUDE_SECRET_DATA)
	}
	return out
}

// View returns a version of this review's object without what include leaves out.
func (r *Review) View(object *jsondoc.Value, include Includes) *jsondoc.Value {
	if !include.Has(ManagedFields) && object.Get(managedFields...) != nil {
		object = object.With(managedFields, nil)
	}
	if !include.Has(SecretData) {
		for _, path := range r.secrets() {
			if value := object.Get(path...); value.Kind() > jsondoc.Null {
				object = object.With(path, blank(value))
			}
		}
	}
	return BlankAnnotations(object, r.WithheldAnnotations(object, include))
}

// blank empties a value. A map keeps its keys, which policies may need.
func blank(value *jsondoc.Value) *jsondoc.Value {
	empty := jsondoc.NewString("")
	if value.Kind() != jsondoc.Object {
		return empty
	}
	return value.Fill(empty)
}

// Withheld returns the paths in the object that a backend with the given
// includes cannot see, and so must not touch.
func (r *Review) Withheld(include Includes) []jsondoc.Pointer {
	var paths []jsondoc.Pointer
	if !include.Has(ManagedFields) && r.Object.Get(managedFields...) != nil {
		paths = append(paths, managedFields)
	}
	if !include.Has(SecretData) {
		for _, path := range r.secrets() {
			// An absent annotation is not listed, or nobody could add the first annotation.
			if len(path) == 1 || r.Object.Get(path...) != nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
