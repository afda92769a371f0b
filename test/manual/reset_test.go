package manual

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/admitgate/admitgate/internal/harness"
)

// reset undoes what the last page did: it deletes the objects that the page made, and restores the chart's values.
func (s *site) reset(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() (left error) {
		made := slices.DeleteFunc(s.listAll(t), func(o storedObject) bool { return s.original.Has(o.GetUID()) })
		for _, object := range made {
			left = errors.Join(left, fmt.Errorf("%s %s is left", object.GetKind(), object.GetName()))
			isInside := func(o storedObject) bool { return o.GetNamespace() == object.GetName() }
			if object.GetKind() != "Namespace" || !slices.ContainsFunc(made, isInside) {
				left = errors.Join(left, s.remove(t, object))
			}
		}
		return left
	})
	if revisions := s.helmRevisions(t); revisions != s.revisions {
		s.Helm(t, "rollback", s.Name, "1", "--namespace", s.Namespace, "--history-max=0").OK(t)
		s.revisions = revisions + 1
		s.runPods(t)
	}
	for _, replica := range s.replicas {
		harness.Eventually(t, func() error { return checkHasNoBackend(replica.APIAddress) })
	}
}

type storedObject struct {
	unstructured.Unstructured
	resource schema.GroupVersionResource
}

// listAll returns all that can be deleted, except what belongs to Kubernetes or to the installation.
func (s *site) listAll(t *testing.T) (objects []storedObject) {
	lists, err := s.Client.Discovery().ServerPreferredResources()
	if !discovery.IsGroupDiscoveryFailedError(err) { // The group of a deleted CRD can linger.
		harness.Check(t, err)
	}
	resources, err := discovery.GroupVersionResources(
		discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	harness.Check(t, err)
	for resource := range resources {
		if slices.Contains([]string{"ipaddresses", "servicecidrs"}, resource.Resource) ||
			resource.Group == "flowcontrol.apiserver.k8s.io" {
			continue
		}
		list, err := s.Dynamic.Resource(resource).List(t.Context(), metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		harness.Check(t, err)
		for _, item := range list.Items {
			if !s.isInfrastructure(&item) {
				objects = append(objects, storedObject{item, resource})
			}
		}
	}
	return objects
}

func (s *site) isInfrastructure(object *unstructured.Unstructured) bool {
	return object.GetNamespace() == s.Namespace || object.GetNamespace() == metav1.NamespaceSystem ||
		object.GetLabels()["app.kubernetes.io/instance"] == s.Name ||
		object.GetAnnotations()["meta.helm.sh/release-name"] == s.Name ||
		strings.HasSuffix(object.GetKind(), "WebhookConfiguration") && object.GetName() == s.Name
}

// remove deletes an object. It finalizes an empty namespace itself, for which the controller would take 5 s.
func (s *site) remove(t *testing.T, object storedObject) error {
	client := s.Dynamic.Resource(object.resource).Namespace(object.GetNamespace())
	if object.GetKind() == "Namespace" && object.GetDeletionTimestamp() != nil {
		unstructured.RemoveNestedField(object.Object, "spec", "finalizers")
		_, err := client.Update(t.Context(), &object.Unstructured, metav1.UpdateOptions{}, "finalize")
		return ignoreNotFound(err)
	}
	return ignoreNotFound(client.Delete(t.Context(), object.GetName(), metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground),
	}))
}

func checkHasNoBackend(apiAddress string) error {
	response, err := http.Get("http://" + apiAddress + "/v1/backends")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || strings.Contains(string(body), `"name"`)) {
		return fmt.Errorf("a replica still lists backends: %s: %s", response.Status, body)
	}
	return err
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
