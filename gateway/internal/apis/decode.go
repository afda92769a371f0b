package apis

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
)

// Decode reads and validates a Backend. With an error it returns as much as could be read.
//
// The spec is read strictly, since a field that is dropped changes a policy. The
// status is read leniently, since a newer release may have written it.
func Decode(data []byte) (*AdmissionBackend, error) {
	var stored struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Spec              Spec            `json:"spec"`
		Status            json.RawMessage `json:"status"`
	}
	unknown, err := strictjson.UnmarshalStrict(data, &stored)
	backend := &AdmissionBackend{TypeMeta: stored.TypeMeta, ObjectMeta: stored.ObjectMeta, Spec: stored.Spec}
	if json.Unmarshal(stored.Status, &backend.Status) != nil {
		backend.Status.Applied = nil // half a spec must not serve
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s: must be %s, got %s", wrong.Field, expected(wrong.Type), wrong.Value)
	}
	if err := errors.Join(append(unknown, err)...); err != nil {
		return backend, err
	}
	return backend, backend.Validate()
}

// expected names a Go type in the terms of YAML.
func expected(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string (put it in quotes)"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	}
	return "a whole number"
}
