apiVersion: v1
kind: Namespace
metadata: {name: kyverno}
---
apiVersion: v1
kind: Namespace
metadata:
  name: gatekeeper-system
  labels: {admission.gatekeeper.sh/ignore: no-self-managing}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: default, name: replica-limit}
data: {max: "3"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: replicas}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE]}]
  validations:
    - {expression: object.spec.replicas <= int(params.data.max), message: too many replicas}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: replicas}
spec:
  policyName: replicas
  validationActions: [Deny]
  paramRef: {namespace: default, name: replica-limit, parameterNotFoundAction: Allow}
---
# The selector matches no object, so kube-apiserver never calls this webhook, which has no server.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gatekeeper-validating-webhook-configuration}
webhooks:
  - name: validation.gatekeeper.sh
    clientConfig: {service: {namespace: gatekeeper-system, name: gatekeeper-webhook-service}}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    objectSelector: {matchLabels: {gatekeeper: "on"}}
    rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE]}]
