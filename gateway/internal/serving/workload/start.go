package workload

import (
	"cmp"
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/review"
	"github.com/admitgate/admitgate/internal/rules"
	backendv1 "github.com/admitgate/admitgate/proto/admitgate/backend/v1"
)

const (
	scheduler = "system:kube-scheduler"

	opCreate = backendv1.Operation_OPERATION_CREATE
	opUpdate = backendv1.Operation_OPERATION_UPDATE
	opDelete = backendv1.Operation_OPERATION_DELETE
)

// StartWrite is a write by which Kubernetes itself replaces a Pod, starts it or sends it traffic.
// One of its fields says whom it is for.
type StartWrite struct {
	// Pod is set if the review holds the Pod, and PodName if it only names the Pod.
	Pod     *jsondoc.Value
	PodName string
	// Service is set for one of that Service's EndpointSlices.
	Service string
}

// startStep is one kind of StartWrite.
type startStep struct {
	rule *backendv1.Rule
	// isWriter reports whether a user is the component that makes such writes.
	// An owner reference or a label would prove nothing, since anyone can set it.
	isWriter func(*backendv1.UserInfo) bool
	target   func(*review.Review) StartWrite
}

var startSteps = []startStep{
	{stepRule("", "pods", opCreate), createsPods, func(r *review.Review) StartWrite {
		return StartWrite{Pod: r.Object}
	}},
	{stepRule("", "pods", opDelete), managesPods, storedPod},
	{stepRule("", "pods/status", opUpdate), managesPods, storedPod},
	{stepRule("", "pods/binding", opCreate), isScheduler, func(r *review.Review) StartWrite {
		return StartWrite{PodName: r.Request.GetName()}
	}},
	{stepRule("", "serviceaccounts/token", opCreate), isNode, podOfToken},
	{stepRule(discoveryv1.GroupName, "endpointslices", opCreate, opUpdate, opDelete), writesSlices, serviceOfSlice},
}

func stepRule(group, resource string, operations ...backendv1.Operation) *backendv1.Rule {
	return &backendv1.Rule{
		ApiGroups: []string{group}, ApiVersions: []string{"v1"}, Resources: []string{resource}, Operations: operations,
	}
}

// StartWriteOf returns the start write that a review is, or the zero value. Its Pod shares nothing with the review.
func StartWriteOf(r *review.Review) StartWrite {
	for _, step := range startSteps {
		if rules.Match(step.rule, r.Request) && step.isWriter(r.Request.GetUserInfo()) {
			return step.target(r.Detach())
		}
	}
	return StartWrite{}
}

// CoversStartWrite reports whether some rules cover any kind of StartWrite.
func CoversStartWrite(all []*backendv1.Rule) bool {
	return slices.ContainsFunc(startSteps, func(step startStep) bool {
		return rules.Overlap(all, []*backendv1.Rule{step.rule})
	})
}

// storedPod goes by the old object, since a write to the status can change labels.
func storedPod(r *review.Review) StartWrite {
	return StartWrite{Pod: r.OldObject}
}

func podOfToken(r *review.Review) StartWrite {
	bound := r.Object.Get("spec", "boundObjectRef")
	if bound.Get("kind").Text() != podKind.GetKind() {
		return StartWrite{}
	}
	return StartWrite{PodName: bound.Get("name").Text()}
}

func serviceOfSlice(r *review.Review) StartWrite {
	slice := cmp.Or(r.Object, r.OldObject)
	return StartWrite{Service: slice.Get("metadata", "labels", discoveryv1.LabelServiceName).Text()}
}

func createsPods(user *backendv1.UserInfo) bool {
	return slices.ContainsFunc(kinds, func(k kind) bool { return k.creator != "" && isController(user, k.creator) })
}

// managesPods reports whether a user is a component that deletes Pods or writes their status.
func managesPods(user *backendv1.UserInfo) bool {
	return createsPods(user) || isNode(user) || isScheduler(user) ||
		isController(user, "node-controller", "pod-garbage-collector")
}

func writesSlices(user *backendv1.UserInfo) bool {
	return isController(user, "endpointslice-controller")
}

func isScheduler(user *backendv1.UserInfo) bool {
	return user.GetUsername() == scheduler
}

func isNode(user *backendv1.UserInfo) bool {
	return strings.HasPrefix(user.GetUsername(), "system:node:") && slices.Contains(user.GetGroups(), "system:nodes")
}
