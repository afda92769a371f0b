package subresources

import (
	"testing"

	"github.com/admitgate/admitgate/internal/harness"
)

// bothRolesParams has a mutation that names two subresources, and validations that name only their parents.
const bothRolesParams = `params:
  mutations:
    - name: nothing
      matchRules:
        - {apiGroups: [""], apiVersions: [v1], resources: [pods/ephemeralcontainers], operations: [UPDATE]}
        - {apiGroups: [apps], apiVersions: [v1], resources: [deployments/scale], operations: [UPDATE]}
      patchType: JSONPatch
      expression: "[]"
  validations:
    - name: unprivileged
      matchRules: ` + podRules + `
      expression: allContainers(object).all(c, !c.?securityContext.?privileged.orValue(false))
      message: a container is privileged
    - name: cap
      matchRules: ` + deploymentRules + `
      expression: object.spec.replicas <= 10
      messageExpression: string(object.spec.replicas) + " replicas are too many"`

func TestAValidatorFollowsWhatOnlyItsMutatorNames(t *testing.T) {
	f := newFollowing(t)
	for name, fields := range map[string][]string{
		"both-shared": nil,
		// A Scale has no labels, so the apiserver must not apply this selector to one.
		"both-dedicated": {"dedicated: true", "objectSelector: {matchLabels: {app: a}}"},
	} {
		f.createNamespace(t, name)
		f.createPod(t, name, `"securityContext": {}`)
		f.createDeployment(t, name, "web", 1, `"app": "a"`)
		f.enforce(f.cel, name, append(fields, bothRolesParams)...)
		f.awaitPrivilegedDebugRefusal(t, name)
		f.awaitCap(t, name, "web")
		f.debug(t, name, "baseline").OK(t)
		harness.Check(t, f.autoscale(t, name, "web", 10))

		stored := f.Kubectl(t, "get", "admissionbackend", name,
			"--output=jsonpath={.status.description.validatorRules[*].resources}")
		harness.WantText(t, stored.Stdout, `["pods"] ["deployments"]`)
	}
}
