apiVersion: admitgate.io/v1
kind: AdmissionBackend
metadata:
  name: default-labels
spec:
  grpc: {address: "127.0.0.1:9000", plaintext: true}
  params:
    labels: {example.com/tier: standard}
