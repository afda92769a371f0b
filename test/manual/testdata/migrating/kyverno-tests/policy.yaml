apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: require-owner}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]
  validations:
    - {expression: "'owner' in object.metadata.?labels.orValue({})", message: name an owner}
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {namespace: kyverno, name: legacy}
spec:
  policyRefs: [{name: require-owner, kind: ValidatingPolicy}]
  matchConditions:
    - {name: legacy, expression: "object.metadata.namespace == 'legacy'"}
