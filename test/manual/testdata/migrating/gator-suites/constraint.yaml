apiVersion: constraints.gatekeeper.sh/v1beta1
kind: NoNodePorts
metadata: {name: no-node-ports}
spec:
  match:
    kinds: [{apiGroups: [""], kinds: [Service]}]
