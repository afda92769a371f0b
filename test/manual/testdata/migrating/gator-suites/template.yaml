apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: nonodeports}
spec:
  crd: {spec: {names: {kind: NoNodePorts}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package nonodeports

        violation[{"msg": "use a load balancer"}] { input.review.object.spec.type == "NodePort" }
