apiVersion: v1
kind: Service
metadata:
  namespace: shop
  name: web
  labels: {gatekeeper: "on"}
spec: {type: NodePort}
