# Defines the kinds of Kyverno and Gatekeeper, and copies this folder into the working directory.
# Neither engine runs. The definitions have no schema, and exist so that kubectl can store and export the policies.

# define prints a CustomResourceDefinition. Its arguments are: group, version, kind, plural, scope, and a category.
define() {
	cat <<-END
		---
		{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: $4.$1}, spec: {
		  group: $1, scope: $5, names: {kind: $3, plural: $4, categories: [${6:-}]},
		  versions: [{name: $2, served: true, storage: true,
		    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
	END
}

{
	define policies.kyverno.io v1 ValidatingPolicy validatingpolicies Cluster
	define policies.kyverno.io v1 MutatingPolicy mutatingpolicies Cluster
	define policies.kyverno.io v1 PolicyException policyexceptions Namespaced
	define kyverno.io v1 ClusterPolicy clusterpolicies Cluster
	define kyverno.io v2 PolicyException policyexceptions Namespaced
	define templates.gatekeeper.sh v1 ConstraintTemplate constrainttemplates Cluster
	define constraints.gatekeeper.sh v1beta1 NoNodePorts nonodeports Cluster constraints
	define config.gatekeeper.sh v1alpha1 Config configs Namespaced
	define syncset.gatekeeper.sh v1alpha1 SyncSet syncsets Cluster
} > definitions.yaml
kubectl create -f definitions.yaml
cp -r "$TESTDATA/migrating/." .
