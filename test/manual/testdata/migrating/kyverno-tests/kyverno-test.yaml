apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: {name: require-owner}
policies: [policy.yaml]
resources: [resources.yaml]
results:
  - {policy: require-owner, kind: ConfigMap, result: pass, resources: [owned]}
  - {policy: require-owner, kind: ConfigMap, result: fail, resources: [stray]}
  - {policy: require-owner, kind: ConfigMap, result: skip, resources: [legacy/old]}
