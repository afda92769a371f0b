package subresource

import (
	"cmp"
	"path"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/reads"
	"github.com/admitgate/admitgate/internal/review"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Changed returns the parts of the parent that a review of this kind changes, and whether there are any.
func (k *Kind) Changed(r *review.Review) (*reads.Set, bool) {
	if k.IsScale() {
		return k.writes, Replicas(r.Object) != Replicas(r.OldObject)
	}
	var changed []jsondoc.Pointer
	for _, operation := range jsondoc.Diff(r.OldObject.Get("spec"), r.Object.Get("spec")) {
		pointer := slices.Concat(jsondoc.Pointer{"spec"}, operation.Path)
		if last := len(pointer) - 1; pointer[last] == "-" { // An appended item changes its list.
			pointer = pointer[:last]
		}
		changed = append(changed, pointer)
	}
	return reads.New(changed...), len(changed) > 0
}

// Replicas returns the count of a Scale or of its parent. A Scale leaves out a count of 0.
func Replicas(object *jsondoc.Value) int64 {
	return object.Get(replicas...).Int()
}

// Scaled returns a parent with another count of replicas.
func (k *Kind) Scaled(parent *jsondoc.Value, count int64) *jsondoc.Value {
	// The parent of a test case may lack its type.
	parent = parent.Set(jsondoc.NewString(path.Join(k.group, version)), "apiVersion")
	parent = parent.Set(jsondoc.NewString(k.parentKind), "kind")
	return parent.With(replicas, jsondoc.NewInt(count))
}

// ParentRequest returns the dry run of an operation on the parent, by the user who writes the subresource.
// Its requestKind and requestSubResource are still those of that write.
func (k *Kind) ParentRequest(written *backendv1.Request, operation backendv1.Operation) *backendv1.Request {
	request := proto.CloneOf(written)
	request.Kind = &backendv1.GroupVersionKind{Group: k.group, Version: version, Kind: k.parentKind}
	request.SubResource = ""
	request.RequestSubResource = cmp.Or(written.GetRequestSubResource(), k.name)
	request.Operation = operation
	request.Options = review.DryRunOptions(operation)
	request.DryRun = true
	return request
}
