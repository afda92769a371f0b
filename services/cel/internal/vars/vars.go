// Package vars has the names by which an expression reads its input.
package vars

import plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"

// The names that a ValidatingAdmissionPolicy has too.
const (
	Object          = plugincel.ObjectVarName
	OldObject       = plugincel.OldObjectVarName
	Namespace       = plugincel.NamespaceVarName
	Params          = plugincel.ParamsVarName
	Request         = plugincel.RequestVarName
	Authorizer      = plugincel.AuthorizerVarName
	RequestResource = plugincel.RequestResourceAuthorizerVarName
	Variables       = plugincel.VariableVarName
)

// The names that only cel has.
const (
	Parent  = "parent"
	Lookups = "lookups"
)
