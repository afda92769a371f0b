package scan

import (
	"context"
	"fmt"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/internal/jsondoc"
)

// Reference names a stored object.
type Reference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	UID        string `json:"uid,omitempty"`
}

// kind is an apiVersion and a kind.
type kind struct{ apiVersion, name string }

var (
	pod        = kind{"v1", "Pod"}
	node       = kind{"v1", "Node"}
	replicaSet = kind{"apps/v1", "ReplicaSet"}
	deployment = kind{"apps/v1", "Deployment"}
	job        = kind{"batch/v1", "Job"}
)

// between are the resources that stand between a Pod and the workload that a person wrote.
var between = map[kind]schema.GroupVersionResource{
	replicaSet: appsv1.SchemeGroupVersion.WithResource("replicasets"),
	job:        batchv1.SchemeGroupVersion.WithResource("jobs"),
}

func (r Reference) kind() kind {
	return kind{r.APIVersion, r.Kind}
}

func referenceTo(object *jsondoc.Value) Reference {
	meta := object.Get("metadata")
	return Reference{
		APIVersion: object.Get("apiVersion").Text(), Kind: object.Get("kind").Text(),
		Namespace: meta.Get("namespace").Text(), Name: meta.Get("name").Text(), UID: meta.Get("uid").Text(),
	}
}

func controllerOf(object *jsondoc.Value) (controller Reference, found bool) {
	for _, owner := range object.Get("metadata", "ownerReferences").Items() {
		if owner.Get("controller").IsTrue() {
			return Reference{
				APIVersion: owner.Get("apiVersion").Text(), Kind: owner.Get("kind").Text(),
				Namespace: object.Get("metadata", "namespace").Text(), Name: owner.Get("name").Text(),
				UID: owner.Get("uid").Text(),
			}, true
		}
	}
	return Reference{}, false
}

// isOldRevision reports whether an object is a ReplicaSet that a Deployment keeps only for a rollback.
// Its faults would stay on the Deployment long after that was repaired.
func isOldRevision(object *jsondoc.Value) bool {
	if referenceTo(object).kind() != replicaSet {
		return false
	}
	controller, _ := controllerOf(object)
	return controller.kind() == deployment && string(object.Get("spec", "replicas").Bytes()) == "0"
}

// isFinishedChild reports whether an object is a Pod or a Job that has ended, and that a controller keeps as history.
// Its faults, too, would stay on its owner after that was repaired.
func isFinishedChild(object *jsondoc.Value) bool {
	if controller, found := controllerOf(object); !found || controller.kind() == node {
		return false
	}
	switch referenceTo(object).kind() {
	case pod:
		phase := corev1.PodPhase(object.Get("status", "phase").Text())
		return phase == corev1.PodSucceeded || phase == corev1.PodFailed
	case job:
		return slices.ContainsFunc(object.Get("status", "conditions").Items(), func(condition *jsondoc.Value) bool {
			name := batchv1.JobConditionType(condition.Get("type").Text())
			return (name == batchv1.JobComplete || name == batchv1.JobFailed) &&
				condition.Get("status").Text() == string(corev1.ConditionTrue)
		})
	}
	return false
}

// owners finds the workload behind an object. It may be used concurrently.
type owners struct {
	// controllers lists a kind of between on first use, and gives the controller of each object.
	controllers map[kind]func() (map[objectID]Reference, error)
}

// objectID has the namespace, since an owner reference can name a UID in another.
type objectID struct{ namespace, uid string }

func newOwners(ctx context.Context, cluster *reader, namespace string) *owners {
	o := &owners{controllers: map[kind]func() (map[objectID]Reference, error){}}
	for k, resource := range between {
		o.controllers[k] = sync.OnceValues(func() (map[objectID]Reference, error) {
			controllers := map[objectID]Reference{}
			err := cluster.each(ctx, listing{resource: resource, namespace: namespace, format: metadata},
				func(item *jsondoc.Value) {
					if controller, found := controllerOf(item); found {
						controllers[objectID{controller.Namespace, item.Get("metadata", "uid").Text()}] = controller
					}
				})
			if err != nil {
				return controllers, fmt.Errorf("cannot list %s: %w", resource.GroupResource(), err)
			}
			return controllers, nil
		})
	}
	return o
}

// top returns the workload that made a Pod, a ReplicaSet or a Job, and for any other object itself.
// With an error it is the highest that is known.
func (o *owners) top(object *jsondoc.Value) (Reference, error) {
	self := referenceTo(object)
	controller, found := controllerOf(object)
	switch {
	case !found, controller.kind() == node: // a static Pod
		return self, nil
	case o.controllers[self.kind()] != nil:
		return controller, nil
	case self.kind() != pod:
		return self, nil
	case o.controllers[controller.kind()] == nil:
		return controller, nil
	}
	controllers, err := o.controllers[controller.kind()]()
	if above, found := controllers[objectID{controller.Namespace, controller.UID}]; found {
		return above, nil
	}
	return controller, err
}
