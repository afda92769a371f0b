package policies

import (
	"fmt"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/admitgate/admitgate/internal/harness"
)

// mutatingPolicy takes no ConfigMap for its params. When the last policy with that paramKind is deleted, kube-apiserver
// stops the informer that all policies share, and those of testValidating would never find their params.
const mutatingPolicy = `---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: region}
spec:
  paramKind: {apiVersion: v1, kind: ServiceAccount}
  reinvocationPolicy: IfNeeded
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: ["*"], operations: [CREATE]}]}
  matchConditions: [{name: not-fixed, expression: "!object.?immutable.orValue(false)"}]
  variables: [{name: region, expression: params.metadata.namespace}]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration: {expression: "Object{data: {'region': string(variables.region)}}"}
    - patchType: JSONPatch
      jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/data/zone', value: object.data.region + '-1'}]"}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: region}
spec:
  policyName: region
  paramRef: {name: settings, parameterNotFoundAction: Allow}
  matchResources:
    namespaceSelector: {matchLabels: {engine: mutating}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
    excludeResourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE], resourceNames: [spared]}
`

// dryRun returns a ConfigMap as the apiserver would create it.
func (r *rig) dryRun(t *testing.T, namespace, manifest string) (*corev1.ConfigMap, error) {
	t.Helper()
	body, err := yaml.YAMLToJSON([]byte(manifest))
	harness.Check(t, err)
	created := &corev1.ConfigMap{}
	return created, r.client.Post().Namespace(namespace).Resource("configmaps").Param("dryRun", metav1.DryRunAll).
		SetHeader("Content-Type", "application/json").Body(body).Do(t.Context()).Into(created)
}

// testMutating expects the same objects from a MutatingAdmissionPolicy and from its import.
func (r *rig) testMutating(t *testing.T) {
	var stored string
	for _, region := range []string{"east", "west"} {
		stored += fmt.Sprintf(`---
{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {engine: mutating}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: settings, namespace: %[1]s}}
`, region)
	}
	r.Objects.Create(t, stored).OK(t)
	type data = map[string]string
	expect := func(inForce bool) {
		t.Helper()
		harness.Eventually(t, func() error {
			for _, c := range []struct {
				namespace, manifest string
				want                data
			}{
				{"east", "{metadata: {name: new}}", data{"region": "east", "zone": "east-1"}},
				{"west", "{metadata: {name: new}}", data{"region": "west", "zone": "west-1"}},
				{"west", "{metadata: {name: new}, immutable: true}", nil},
				{"west", "{metadata: {name: spared}}", nil},
				{"default", "{metadata: {name: new}}", nil},
			} {
				if !inForce {
					c.want = nil
				}
				if got, err := r.dryRun(t, c.namespace, c.manifest); err != nil || !maps.Equal(got.Data, c.want) {
					return fmt.Errorf("%s in %s: got %v and the error %w, want %v", c.manifest, c.namespace, got.Data,
						err, c.want)
				}
			}
			return nil
		})
	}
	r.Objects.Create(t, mutatingPolicy).OK(t)
	expect(true)
	exported := r.Kubectl(t, "get", "mutatingadmissionpolicies,mutatingadmissionpolicybindings,serviceaccounts",
		"--all-namespaces", "--output=yaml").OK(t)
	r.Objects.Delete(t, mutatingPolicy).OK(t)
	expect(false)
	r.KubectlWith(t, r.runImport(t, exported).OK(t), "apply").OK(t)
	r.awaitReady(t)
	expect(true)
}
