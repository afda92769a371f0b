package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/admitgate/admitgate/internal/harness"
)

// Objects writes manifests from the test's own process, for a small part of the CPU that kubectl takes.
// A test uses kubectl only where it matters what kubectl sends or shows.
//
// A write returns a Result as kubectl would. Stdout has each reply of the apiserver as a line of JSON, and Stderr has
// the warnings and the errors. It goes on after a refused object, and it waits for a kind that is not served yet.
type Objects struct {
	client rest.Interface
	mapper meta.ResettableRESTMapper

	namespace, user string
	dryRun          bool
}

func newObjects(client *kubernetes.Clientset) Objects {
	return Objects{
		client:    client.CoreV1().RESTClient(),
		mapper:    restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery())),
		namespace: metav1.NamespaceDefault,
	}
}

// In sets the namespace of the objects that name none.
func (o Objects) In(namespace string) Objects {
	o.namespace = namespace
	return o
}

// As makes the writes in the name of another user.
func (o Objects) As(user string) Objects {
	o.user = user
	return o
}

// DryRun makes writes that store nothing.
func (o Objects) DryRun() Objects {
	o.dryRun = true
	return o
}

// Create creates the objects.
func (o Objects) Create(t harness.T, manifests string) harness.Result {
	t.Helper()
	return o.write(t, manifests, func(object *unstructured.Unstructured) *rest.Request {
		return o.request(t, http.MethodPost, object).Body(encode(t, object)).
			SetHeader("Content-Type", runtime.ContentTypeJSON)
	})
}

// Apply applies the objects on the server's side, and takes over any field that another manager has.
func (o Objects) Apply(t harness.T, manifests string) harness.Result {
	t.Helper()
	return o.write(t, manifests, func(object *unstructured.Unstructured) *rest.Request {
		return o.request(t, http.MethodPatch, object).Suffix(object.GetName()).Body(encode(t, object)).
			SetHeader("Content-Type", string(types.ApplyPatchType)).Param("force", "true")
	})
}

// Store is Apply for objects that must be accepted. It returns their metadata as the apiserver has stored it.
func (o Objects) Store(t harness.T, manifests string) (stored []metav1.PartialObjectMetadata) {
	t.Helper()
	for reply := range strings.Lines(o.Apply(t, manifests).OK(t)) {
		var object metav1.PartialObjectMetadata
		harness.Check(t, json.Unmarshal([]byte(reply), &object))
		stored = append(stored, object)
	}
	return stored
}

// Delete deletes the objects, and does not wait for their finalizers.
func (o Objects) Delete(t harness.T, manifests string) harness.Result {
	t.Helper()
	return o.write(t, manifests, func(object *unstructured.Unstructured) *rest.Request {
		return o.request(t, http.MethodDelete, object).Suffix(object.GetName()).
			Param("propagationPolicy", string(metav1.DeletePropagationBackground))
	})
}

// CreateNamespaces creates namespaces without labels.
func (o Objects) CreateNamespaces(t harness.T, names ...string) {
	t.Helper()
	for _, name := range names {
		o.Create(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}").OK(t)
	}
}

// CreateFiles is Create for files that must be accepted.
func (o Objects) CreateFiles(t harness.T, paths ...string) {
	t.Helper()
	for _, path := range paths {
		manifests, err := os.ReadFile(path)
		harness.Check(t, err)
		o.Create(t, string(manifests)).OK(t)
	}
}

func (o Objects) write(
	t harness.T, manifests string, request func(*unstructured.Unstructured) *rest.Request,
) harness.Result {
	t.Helper()
	var result harness.Result
	for _, object := range decode(t, manifests) {
		reply := request(object).Do(context.Background())
		for _, warning := range reply.Warnings() {
			result.Stderr += "Warning: " + warning.Text + "\n"
		}
		if err := reply.Error(); err != nil {
			result.Stderr += err.Error() + "\n"
			result.Code = 1
			continue
		}
		body, _ := reply.Raw() // Its error is the one above.
		result.Stdout += string(body)
	}
	return result
}

// request returns a request to the collection that an object belongs to.
func (o Objects) request(t harness.T, method string, object *unstructured.Unstructured) *rest.Request {
	t.Helper()
	mapping := o.awaitMapping(t, object.GroupVersionKind())
	collection := "/apis/" + object.GetAPIVersion()
	if mapping.Resource.Group == "" {
		collection = "/api/" + object.GetAPIVersion()
	}
	if mapping.Scope == meta.RESTScopeNamespace {
		if object.GetNamespace() == "" {
			object.SetNamespace(o.namespace)
		}
		collection = path.Join(collection, "namespaces", object.GetNamespace())
	}
	request := o.client.Verb(method).AbsPath(collection, mapping.Resource.Resource).
		Param("fieldManager", "test").Param("fieldValidation", metav1.FieldValidationStrict)
	if o.dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	if o.user != "" {
		request.SetHeader("Impersonate-User", o.user)
	}
	return request
}

func (o Objects) awaitMapping(t harness.T, kind schema.GroupVersionKind) (mapping *meta.RESTMapping) {
	t.Helper()
	harness.Eventually(t, func() (err error) {
		if mapping, err = o.mapper.RESTMapping(kind.GroupKind(), kind.Version); err != nil {
			o.mapper.Reset()
		}
		return err
	})
	return mapping
}

// decode returns the objects in YAML documents or in a stream of JSON, with the items in place of a List.
func decode(t harness.T, manifests string) (objects []*unstructured.Unstructured) {
	t.Helper()
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifests), 4096)
	for {
		var document runtime.RawExtension
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects
		}
		harness.Check(t, err)
		if document.Raw == nil {
			continue
		}
		decoded, err := runtime.Decode(unstructured.UnstructuredJSONScheme, document.Raw)
		harness.Check(t, err)
		if list, isList := decoded.(*unstructured.UnstructuredList); isList {
			for i := range list.Items {
				objects = append(objects, &list.Items[i])
			}
		} else {
			objects = append(objects, decoded.(*unstructured.Unstructured))
		}
	}
}

func encode(t harness.T, object *unstructured.Unstructured) []byte {
	t.Helper()
	data, err := object.MarshalJSON()
	harness.Check(t, err)
	return data
}
