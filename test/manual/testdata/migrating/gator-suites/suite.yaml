apiVersion: test.gatekeeper.sh/v1alpha1
kind: Suite
tests:
  - name: no-node-ports
    template: template.yaml
    constraint: constraint.yaml
    cases:
      - {name: node-port, object: service.yaml, assertions: [{violations: 1}]}
