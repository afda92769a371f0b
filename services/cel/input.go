package cel

import (
	"slices"
	"sync"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/admitgate/admitgate/services/sdk"
)

const parentVarName = "parent"

// onDemand holds the variables that the gateway must be asked for.
var onDemand = map[string]sdk.Include{plugincel.NamespaceVarName: sdk.IncludeNamespace, parentVarName: sdk.IncludeParent}

// input is the variables of one request. Each is decoded when it is first read.
type input struct {
	variables map[string]func() any
	withheld  *withheld
}

func newInput(request *sdk.Request) input {
	blank := &withheld{}
	decodeObject := func(data []byte) any {
		object := decode(data)
		if slices.Contains(request.Withheld, sdk.IncludeSecretData) {
			blank.putInto(object)
		}
		return object
	}
	return input{withheld: blank, variables: map[string]func() any{
		plugincel.ObjectVarName:    sync.OnceValue(func() any { return decodeObject(request.Object) }),
		plugincel.OldObjectVarName: sync.OnceValue(func() any { return decodeObject(request.OldObject) }),
		plugincel.NamespaceVarName: sync.OnceValue(func() any { return decode(request.NamespaceObject) }),
		parentVarName:              sync.OnceValue(func() any { return decode(request.Parent) }),
		plugincel.RequestVarName:   sync.OnceValue(func() any { return requestVariable(request) }),
	}}
}

func (in input) ResolveName(name string) (any, bool) {
	if variable, ok := in.variables[name]; ok {
		return variable(), true
	}
	return nil, false
}

func (input) Parent() interpreter.Activation { return nil }

func decode(data []byte) any {
	value, err := sdk.Decode[any](data)
	switch {
	case err != nil:
		return types.WrapErr(err)
	case value == nil:
		return nil
	}
	return *value
}

// requestVariable goes through the apiserver's own type, so that the same
// fields are absent as in a ValidatingAdmissionPolicy.
func requestVariable(r *sdk.Request) any {
	variable, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&admissionv1.AdmissionRequest{
		Kind: r.Kind, Resource: r.Resource, SubResource: r.SubResource,
		RequestKind: &r.RequestKind, RequestResource: &r.RequestResource, RequestSubResource: r.RequestSubResource,
		Name: r.Name, Namespace: r.Namespace, Operation: r.Operation, UserInfo: r.UserInfo, DryRun: &r.DryRun,
	})
	if err != nil {
		return types.WrapErr(err)
	}
	variable["options"] = decode(r.Options)
	return variable
}
