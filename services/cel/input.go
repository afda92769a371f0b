package cel

import (
	"cmp"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/admitgate/admitgate/services/cel/internal/celjson"
	"github.com/admitgate/admitgate/services/cel/internal/meter"
	"github.com/admitgate/admitgate/services/cel/internal/vars"
	"github.com/admitgate/admitgate/services/cel/internal/withheld"
	"github.com/admitgate/admitgate/services/sdk"
)

// input is what the expressions see of one request. Each part is decoded or computed when it is first read.
type input struct {
	request   *sdk.Request
	params    ref.Val
	variables map[string]*expression
	// cluster is nil for an expression that does not read it.
	cluster *clusterInput
	// firstRead, if it is not nil, has the version of the request in which each variable was first read.
	// The variable is computed from that version in every later one.
	firstRead map[string]*sdk.Request
	// hidesUser makes it an error to read the user or to ask the authorizer. See requester.go.
	hidesUser bool

	resolved map[string]any
	computed map[string]computed
	// claim may be nil. The inputs for all versions of a request share it.
	claim *meter.Claim
	meter meter.Meter

	// The rest belongs to the evaluation in progress.
	withheld withheld.Marker
	// fatal fails it whatever value it gives. It is the error of a variable that passed the cost limit,
	// or of a read of the cluster.
	fatal error
}

func newInput(request *sdk.Request, params ref.Val, variables map[string]*expression, claim *meter.Claim) *input {
	in := &input{
		request: request, params: params, variables: variables, resolved: map[string]any{},
		computed: map[string]computed{}, claim: claim,
	}
	in.meter = meter.New(claim, &in.withheld)
	return in
}

// with returns the input for another version of the request. It computes its variables anew.
func (in *input) with(request *sdk.Request) *input {
	other := newInput(request, in.params, in.variables, in.claim)
	other.firstRead = in.firstRead
	other.hidesUser = in.hidesUser
	if in.cluster != nil {
		other.cluster = newClusterInput(other, in.cluster.cluster, in.cluster.lookups)
	}
	return other
}

// rewindFor shows expressions the object from which a variable was first computed, until restore is called.
func (in *input) rewindFor(variable string) (restore func()) {
	first := cmp.Or(in.firstRead[variable], in.request)
	in.firstRead[variable] = first
	if first == in.request {
		return func() {}
	}
	request, resolved := in.request, in.resolved
	in.request, in.resolved = first, map[string]any{}
	return func() { in.request, in.resolved = request, resolved }
}

func (in *input) ResolveName(name string) (any, bool) {
	if name == meter.VarName {
		return &in.meter, true
	}
	value, found := in.resolved[name]
	if found {
		return value, true
	}
	if in.hidesUser && (name == vars.Authorizer || name == vars.RequestResource) {
		return unknownUser(), true
	}
	switch name {
	case vars.Object:
		value = in.decodeObject(name, in.request.Object)
	case vars.OldObject:
		value = in.decodeObject(name, in.request.OldObject)
	case vars.Namespace:
		value = celjson.Decode(in.request.NamespaceObject)
	case vars.Parent:
		value = celjson.Decode(in.request.Parent)
	case vars.Request:
		value = requestVariable(in.request, in.hidesUser)
	case vars.Params:
		value = in.params
	case vars.Variables:
		value = variableValues{Mapper: &celjson.Map{}, in: in}
	case vars.Lookups:
		value = lookupValues{Mapper: &celjson.Map{}, clusterInput: in.cluster}
	case vars.Authorizer:
		value = in.cluster.authorizer.Value()
	case vars.RequestResource:
		value = in.cluster.authorizer.RequestResource()
	default:
		return nil, false
	}
	in.resolved[name] = value
	return value, true
}

func (*input) Parent() interpreter.Activation { return nil }

func (in *input) decodeObject(name string, data []byte) any {
	if len(data) == 0 || !slices.Contains(in.request.Withheld, sdk.IncludeSecretData) {
		return celjson.DecodeShared(in.meter.Context(), name, data)
	}
	// Only in a Go map can has() find a key without reading its value.
	object, err := sdk.Decode[any](data)
	if err != nil {
		return types.WrapErr(err)
	}
	in.withheld.PutInto(*object)
	return *object
}

// requestVariable goes through the apiserver's own type, so that the same
// fields are absent as in a ValidatingAdmissionPolicy.
func requestVariable(r *sdk.Request, hidesUser bool) any {
	variable, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&admissionv1.AdmissionRequest{
		Kind: r.Kind, Resource: r.Resource, SubResource: r.SubResource,
		RequestKind: &r.RequestKind, RequestResource: &r.RequestResource, RequestSubResource: r.RequestSubResource,
		Name: r.Name, Namespace: r.Namespace, Operation: r.Operation, UserInfo: r.UserInfo, DryRun: &r.DryRun,
	})
	if err != nil {
		return types.WrapErr(err)
	}
	variable["options"] = celjson.Decode(r.Options)
	if hidesUser {
		variable["userInfo"] = unknownUser()
	}
	return variable
}
