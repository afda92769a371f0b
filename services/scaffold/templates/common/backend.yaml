# Points to the server on this machine, for `admitgate contract`, `check`, `test` and `scan`.
# In a cluster, the chart creates the AdmissionBackend.
apiVersion: admitgate.io/v1
kind: AdmissionBackend
metadata:
  name: my-backend
spec:
  grpc: {address: "127.0.0.1:9000", plaintext: true}
  params:
    registry: registry.example.com/
