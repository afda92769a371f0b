apiVersion: admitgate.io/v1
kind: AdmissionBackend
metadata: {name: hourly}
spec:
  bundled: cel
  params:
    mutations:
      - name: backup
        matchRules:
          - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
        patchType: ApplyConfiguration
        expression: "Object{metadata: Object.metadata{labels: {'backup': 'hourly'}}}"
