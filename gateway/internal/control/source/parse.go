package source

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/admitgate/admitgate/gateway/internal/apis"
	"github.com/admitgate/admitgate/internal/jsondoc"
	"github.com/admitgate/admitgate/internal/manifest"
)

// parse returns the objects in the files, or else all their errors.
func (f *Files) parse(c content) *Desired {
	if c.problem != "" {
		return &Desired{AsWhole: true, Err: errors.New(c.problem)}
	}
	desired := &Desired{AsWhole: true}
	var errs []error
	sources := map[[2]string]string{}
	for i, name := range c.names {
		documents, err := f.documents(name, c.texts[i])
		errs = append(errs, err)
		for _, document := range documents {
			name := nameOf(document.Object)
			what, err := f.add(desired, document.Object)
			if first, taken := sources[[2]string{what, name}]; err == nil && taken {
				err = fmt.Errorf("metadata.name: duplicate of the %s in %s", what, first)
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: %s %q: %w", document.Source, what, name, err))
			}
			sources[[2]string{what, name}] = document.Source
		}
	}
	if err := errors.Join(errs...); err != nil {
		return &Desired{AsWhole: true, Err: err}
	}
	return desired
}

// documents returns those of one file, in which each binding that names no namespace has the default one.
func (f *Files) documents(name string, text []byte) ([]manifest.Document, error) {
	documents, err := manifest.Read(name, bytes.NewReader(text))
	for i, document := range documents {
		object := document.Object
		if f.Namespace != "" && object.Get("kind").Text() == apis.BindingKind &&
			object.Get("metadata", "namespace").Kind() <= jsondoc.Null {
			documents[i].Object = object.Set(jsondoc.NewString(f.Namespace), "metadata", "namespace")
		}
	}
	return documents, err
}

// nameOf includes the namespace of a binding.
func nameOf(object *jsondoc.Value) string {
	name := object.Get("metadata", "name").Text()
	if object.Get("kind").Text() == apis.BindingKind {
		return object.Get("metadata", "namespace").Text() + "/" + name
	}
	return name
}

// add reads one object into desired, and returns what to call it.
func (f *Files) add(desired *Desired, object *jsondoc.Value) (what string, err error) {
	kind := object.Get("kind").Text()
	switch {
	case object.Get("apiVersion").Text() != apis.APIVersion ||
		!slices.Contains([]string{apis.Kind, apis.ExceptionKind, apis.BindingKind}, kind):
		return "object", fmt.Errorf("expected apiVersion %s and kind %s, %s or %s", apis.APIVersion, apis.Kind,
			apis.ExceptionKind, apis.BindingKind)
	case kind == apis.ExceptionKind:
		exception, err := decodeException(object)
		desired.Exceptions = append(desired.Exceptions, NewException(exception, err))
		return "exception", err
	case kind == apis.BindingKind:
		binding, err := apis.DecodeBinding(object.Bytes())
		binding.ObjectMeta = metav1.ObjectMeta{Namespace: binding.Namespace, Name: binding.Name}
		binding.Status = apis.BindingStatus{}
		desired.Bindings = append(desired.Bindings, NewBinding(binding, err))
		return "binding", err
	}
	backend, err := decodeBackend(object)
	if err == nil && f.Check != nil {
		err = f.Check(backend)
	}
	desired.Backends = append(desired.Backends, &Backend{AdmissionBackend: backend})
	return "Backend", err
}

func decodeException(object *jsondoc.Value) (*apis.AdmissionException, error) {
	// A list whose items are all commented out is null. As an empty list it is refused, and does not mean "all".
	for _, list := range []string{"findings", "namespaces", "resources", "names"} {
		if object.Get("spec", list).Kind() == jsondoc.Null {
			object = object.With(jsondoc.Pointer{"spec", list}, jsondoc.NewArray())
		}
	}
	exception, err := apis.DecodeException(object.Bytes())
	exception.ObjectMeta = metav1.ObjectMeta{Name: exception.Name}
	exception.Status = apis.ExceptionStatus{}
	return exception, err
}

func decodeBackend(object *jsondoc.Value) (*apis.AdmissionBackend, error) {
	// As text, a bare number gets Validate's advice on units in place of a type error.
	if timeout := object.Get("spec", "timeout"); timeout.Kind() == jsondoc.Number {
		object = object.With(jsondoc.Pointer{"spec", "timeout"}, jsondoc.NewString(string(timeout.Bytes())))
	}
	backend, err := apis.Decode(object.Bytes())
	// A file that was exported from a cluster holds what counted only there.
	backend.ObjectMeta = metav1.ObjectMeta{Name: backend.Name}
	backend.Status = apis.Status{}
	return backend, err
}
