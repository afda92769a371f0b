package release

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/admitgate/admitgate/internal/harness"
	"github.com/admitgate/admitgate/test/internal/cluster"
)

// Ref names an AdmissionBackend, a binding or an exception.
type Ref struct{ kind, namespace, name string }

// Backend names an AdmissionBackend.
func Backend(name string) Ref { return Ref{kind: "AdmissionBackend", name: name} }

// Binding names a NamespacedAdmissionBackend.
func Binding(namespace, name string) Ref { return Ref{"NamespacedAdmissionBackend", namespace, name} }

// Exception names an AdmissionException.
func Exception(name string) Ref { return Ref{kind: "AdmissionException", name: name} }

func (o Ref) String() string {
	return o.kind + " " + strings.TrimPrefix(o.namespace+"/"+o.name, "/")
}

// Manifest returns the object as a YAML document. Each field is YAML for its spec, such as "mode: Warn".
func (o Ref) Manifest(fields ...string) string {
	return fmt.Sprintf("---\napiVersion: admitgate.io/v1\nkind: %s\nmetadata: {namespace: %q, name: %s}\nspec: {%s}\n",
		o.kind, o.namespace, o.name, strings.Join(fields, ", "))
}

func (o Ref) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "admitgate.io", Version: "v1", Resource: strings.ToLower(o.kind) + "s"}
}

// In returns a client for the object's resource, in its namespace.
func (o Ref) In(c *cluster.Cluster) dynamic.ResourceInterface {
	return c.Dynamic.Resource(o.resource()).Namespace(o.namespace)
}

// Apply applies one Backend, binding or exception, and returns its generation.
func (r *Release) Apply(manifest string) int64 {
	r.t.Helper()
	return r.Objects.Store(r.t, manifest)[0].Generation
}

// Delete deletes a Backend.
func (r *Release) Delete(name string) {
	r.t.Helper()
	r.DeleteObject(Backend(name))
}

// DeleteObject deletes a Backend, a binding or an exception.
func (r *Release) DeleteObject(o Ref) {
	r.t.Helper()
	harness.Check(r.t, o.In(r.Cluster).Delete(context.Background(), o.name, metav1.DeleteOptions{}))
}

// Status is what the statuses of the three kinds have in common.
type Status struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Mode               string             `json:"mode"`
	Conditions         []metav1.Condition `json:"conditions"`
}

// StatusOf returns the status of a Backend, a binding or an exception.
func StatusOf(object *unstructured.Unstructured) Status {
	var decoded struct {
		Status Status `json:"status"`
	}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &decoded) // the CRD's schema fits it
	return decoded.Status
}

// ReadyOf returns the Ready condition of an object's latest generation, or InForce for an exception. It is empty if
// there is none.
func ReadyOf(object *unstructured.Unstructured) metav1.Condition {
	conditions := StatusOf(object).Conditions
	ready := cmp.Or(meta.FindStatusCondition(conditions, "Ready"), meta.FindStatusCondition(conditions, "InForce"))
	if ready == nil || ready.ObservedGeneration != object.GetGeneration() {
		return metav1.Condition{}
	}
	return *ready
}

// Ready is Condition for a Backend.
func (r *Release) Ready(name string) (metav1.Condition, error) {
	return r.Condition(Backend(name))
}

// Condition reads an object's condition, as ReadyOf gives it. Any goroutine may call it.
func (r *Release) Condition(o Ref) (metav1.Condition, error) {
	object, err := o.In(r.Cluster).Get(context.Background(), o.name, metav1.GetOptions{})
	if err != nil {
		return metav1.Condition{}, err
	}
	return ReadyOf(object), nil
}

// Await is AwaitObject for a Backend.
func (r *Release) Await(name, reason string, parts ...string) {
	r.t.Helper()
	r.AwaitObject(Backend(name), reason, parts...)
}

// AwaitObject waits until an object's Condition has a reason, and a message with all the parts.
func (r *Release) AwaitObject(o Ref, reason string, parts ...string) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		ready, err := r.Condition(o)
		if err != nil {
			return err
		}
		if ready.Reason != reason {
			return fmt.Errorf("%v: want the reason %s, got %+v", o, reason, ready)
		}
		return harness.Lacks(ready.Message, parts...)
	})
}

// AwaitStatus waits until an object's status is about its latest generation, and has all the parts. It reads as the
// mode, and then each condition as "TYPE=STATUS/REASON: MESSAGE ".
func (r *Release) AwaitStatus(o Ref, parts ...string) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		object, err := o.In(r.Cluster).Get(context.Background(), o.name, metav1.GetOptions{})
		harness.Check(r.t, err)
		status := StatusOf(object)
		text := status.Mode + " "
		for _, c := range status.Conditions {
			text += fmt.Sprintf("%s=%s/%s: %s ", c.Type, c.Status, c.Reason, c.Message)
		}
		if status.ObservedGeneration != object.GetGeneration() {
			return fmt.Errorf("the status of %v is behind: %s", o, text)
		}
		return harness.Lacks(text, parts...)
	})
}
