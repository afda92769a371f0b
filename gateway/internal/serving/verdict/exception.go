package verdict

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	"github.com/admitgate/admitgate/internal/subresource"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

// Exception is a valid AdmissionException, ready to be matched. It never changes.
type Exception struct {
	Name    string
	Expires time.Time

	spec    *apis.ExceptionSpec
	objects labels.Selector // nil selects everything
}

// NewException prepares an exception that is valid.
func NewException(config *apis.AdmissionException) *Exception {
	e := &Exception{Name: config.Name, Expires: config.Spec.Expiry(), spec: &config.Spec}
	if config.Spec.ObjectSelector != nil {
		e.objects, _ = metav1.LabelSelectorAsSelector(config.Spec.ObjectSelector)
	}
	return e
}

// Covering returns the exceptions from a backend in a role that hold for a review at a time.
func Covering(exceptions []*Exception, role apis.Role, r *review.Review, now time.Time) []*Exception {
	var covering []*Exception
	for _, e := range exceptions {
		if e.spec.AppliesTo(role) && e.covers(r, now) {
			covering = append(covering, e)
		}
	}
	return covering
}

// Spared returns the outcome of a mutator that is not called because of the exception. Its Result is Waived,
// so it is reported wherever a waived denial is.
func (e *Exception) Spared(policy Policy) Outcome {
	return Outcome{
		Policy:  policy,
		Verdict: &backendv1.Verdict{Result: &backendv1.Verdict_Allow{Allow: &backendv1.Allow{}}},
		Waived:  []Waiver{{Finding: WholeDenial, Exception: e.Name, Expires: e.Expires}}, AllWaived: true,
	}
}

func (e *Exception) covers(r *review.Review, now time.Time) bool {
	return now.Before(e.Expires) && e.coversScope(r.Request) && e.coversResource(r.Request) && e.coversObject(r)
}

func (e *Exception) coversScope(request *backendv1.Request) bool {
	if rules.Namespaced(request) {
		return slices.Contains(e.spec.Namespaces, request.GetNamespace())
	}
	return len(e.spec.Namespaces) == 0
}

// coversResource takes a resource to include the subresources that change its spec, as an update does.
func (e *Exception) coversResource(request *backendv1.Request) bool {
	// The parent of a followed subresource has only the second of these.
	written := cmp.Or(request.GetSubResource(), request.GetRequestSubResource())
	return len(e.spec.Resources) == 0 || slices.ContainsFunc(e.spec.Resources, func(text string) bool {
		group, resource, named := apis.SplitResource(text)
		return group == request.GetResource().GetGroup() && resource == request.GetResource().GetResource() &&
			(named == written || named == "" && subresource.ChangesParentSpec(written))
	})
}

func (e *Exception) coversObject(r *review.Review) bool {
	object := r.Object
	if r.Request.GetOperation() == backendv1.Operation_OPERATION_DELETE {
		object = r.OldObject
	}
	name := r.Request.GetName()
	if name == "" { // as in the deletion of a collection
		name = object.Get("metadata", "name").Text()
	}
	if len(e.spec.Names) > 0 && !slices.Contains(e.spec.Names, name) {
		return false
	}
	return e.objects == nil || e.objects.Empty() ||
		carriesLabels(r.Request) && object != nil && e.objects.Matches(review.Labels(object))
}

// carriesLabels is false where the object is a Scale, an Eviction or the like, whose labels are not its parent's.
func carriesLabels(request *backendv1.Request) bool {
	name := request.GetSubResource()
	return name == "" || name != "scale" && request.GetOperation() == backendv1.Operation_OPERATION_UPDATE
}

// waives reports whether it covers a fault.
func (e *Exception) waives(f fault) bool {
	return len(e.spec.Findings) == 0 || f.finding != nil && slices.Contains(e.spec.Findings, f.finding.GetRule())
}
