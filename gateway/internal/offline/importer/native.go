package importer

import (
	"cmp"
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/admitgate/admitgate/internal/params/celparams"
)

// The kinds of Kubernetes' own policies. Each is also the name of a dialect of cel.
const (
	validatingKind = celparams.ValidatingDialect
	mutatingKind   = celparams.MutatingDialect
)

// nativePolicies are the policies of one kind and their bindings, by name. A mutating policy and its bindings are
// held in the types of validating ones, since both kinds match requests and find their params in the same way.
type nativePolicies struct {
	kind     string
	policies map[string]*nativePolicy
	bindings map[string]*registrationv1.ValidatingAdmissionPolicyBinding
}

type nativePolicy struct {
	Spec      registrationv1.ValidatingAdmissionPolicySpec
	mutations []registrationv1.Mutation
	reinvoke  bool
}

func readValidating(all Objects) (nativePolicies, error) {
	versions := []string{"v1", "v1beta1"}
	policies, policiesErr := readNamed[registrationv1.ValidatingAdmissionPolicy](all, validatingKind, versions)
	bindings, err := readNamed[registrationv1.ValidatingAdmissionPolicyBinding](all, validatingKind+"Binding", versions)
	n := nativePolicies{kind: validatingKind, policies: map[string]*nativePolicy{}, bindings: bindings}
	for name, policy := range policies {
		n.policies[name] = &nativePolicy{Spec: policy.Spec}
	}
	return n, cmp.Or(policiesErr, err)
}

func readMutating(all Objects) (nativePolicies, error) {
	versions := []string{"v1", "v1beta1", "v1alpha1"}
	policies, policiesErr := readNamed[registrationv1.MutatingAdmissionPolicy](all, mutatingKind, versions)
	bindings, err := readNamed[registrationv1.MutatingAdmissionPolicyBinding](all, mutatingKind+"Binding", versions)
	n := nativePolicies{
		kind: mutatingKind, policies: map[string]*nativePolicy{},
		bindings: map[string]*registrationv1.ValidatingAdmissionPolicyBinding{},
	}
	for name, policy := range policies {
		spec := &policy.Spec
		n.policies[name] = &nativePolicy{
			Spec: registrationv1.ValidatingAdmissionPolicySpec{
				ParamKind: spec.ParamKind, MatchConstraints: spec.MatchConstraints, Variables: spec.Variables,
				FailurePolicy: spec.FailurePolicy, MatchConditions: spec.MatchConditions,
			},
			mutations: spec.Mutations, reinvoke: spec.ReinvocationPolicy == registrationv1.IfNeededReinvocationPolicy,
		}
	}
	for name, binding := range bindings {
		spec := &binding.Spec
		n.bindings[name] = &registrationv1.ValidatingAdmissionPolicyBinding{
			ObjectMeta: binding.ObjectMeta,
			Spec: registrationv1.ValidatingAdmissionPolicyBindingSpec{
				PolicyName: spec.PolicyName, ParamRef: spec.ParamRef, MatchResources: spec.MatchResources,
				ValidationActions: []registrationv1.ValidationAction{registrationv1.Deny},
			},
		}
	}
	return n, cmp.Or(policiesErr, err)
}

// readNamed returns the policies or the bindings of one kind. They are the same in each of the versions.
func readNamed[T any](all Objects, kind string, versions []string) (map[string]*T, error) {
	named := map[string]*T{}
	for _, o := range all[schema.GroupKind{Group: registrationv1.GroupName, Kind: kind}] {
		switch {
		case !slices.Contains(versions, schema.FromAPIVersionAndKind(o.APIVersion(), kind).Version):
			return nil, fmt.Errorf("%s: expected apiVersion %s, as kubectl get prints it", o.Source,
				registrationv1.SchemeGroupVersion)
		case o.Name() == "":
			return nil, fmt.Errorf("%s: the %s has no name", o.Source, kind)
		case named[o.Name()] != nil:
			return nil, fmt.Errorf("%s: %q is in the input twice", o.Source, kind+"/"+o.Name())
		}
		named[o.Name()] = new(T)
		if err := Decode(o.Document, named[o.Name()]); err != nil {
			return nil, err
		}
	}
	return named, nil
}
