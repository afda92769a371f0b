# Each of the three ready-made backends objects to this Deployment, or changes it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {admitgate.io/max-replicas: "4"}
spec:
  replicas: 5
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: "nginx:1.29"}]
