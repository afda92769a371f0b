{{- if (.Values.scan).enabled }}
{{- $scan := list . "scan" }}
{{- $values := .Values.scan }}
{{- $name := include "admitgate.fullname" . }}
{{- $labels := include "admitgate.labels" $scan }}
{{- $subjects := include "admitgate.subjects" $scan }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "admitgate.metadata" $scan | nindent 2 }}
spec:
  {{- /* An upgrade with --reuse-values lacks the defaults of values.yaml. */}}
  schedule: {{ $values.schedule | default "17 * * * *" | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      # An incomplete scan fails, and the next one is its retry.
      backoffLimit: 0
      activeDeadlineSeconds: {{ $values.deadlineSeconds | default 3000 | int }}
      template:
        {{- include "admitgate.pod" $scan | nindent 8 }}
          restartPolicy: Never
          containers:
            - name: scan
              {{- include "admitgate.container" . | nindent 14 }}
              args:
                - scan
                - --write-reports={{ $name }}
                - --gateway-namespace={{ .Release.Namespace }}
                - --exempt-namespaces={{ include "admitgate.exemptNamespaces" . }}
                {{- with .Values.registration.backendSelector }}
                - {{ print "--backend-selector=" . | quote }}
                {{- end }}
                {{- include "admitgate.callerArgs" . | nindent 16 }}
                {{- range $values.extraArgs }}
                - {{ quote . }}
                {{- end }}
              {{- with include "admitgate.goMemLimit" $values }}
              env:
                - {name: GOMEMLIMIT, value: {{ quote . }}}
              {{- end }}
              terminationMessagePolicy: FallbackToLogsOnError
              resources: {{ $values.resources | default dict | toJson }}
              {{- if include "admitgate.usesFiles" . }}
              {{- /* With the gateway's certificate, every backend that the gateway can call accepts it. */}}
              volumeMounts:
                - {name: backend, mountPath: /etc/admitgate/backend, readOnly: true}
          volumes:
            - {name: backend, secret: {secretName: {{ $name }}-client-tls}}
              {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "admitgate.metadata" $scan | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:scan
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [admitgate.io], resources: [admissionbackends, admissionexceptions, namespacedadmissionbackends], verbs: [list]}
  - {apiGroups: [wgpolicyk8s.io], resources: [policyreports, clusterpolicyreports], verbs: [get, list, create, patch, delete]}
  - {apiGroups: [openreports.io], resources: [reports, clusterreports], verbs: [get, list, create, patch, delete]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
  # What decides the defaults of a template's Pod, besides LimitRanges and ServiceAccounts.
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  # What it judges.
  - apiGroups: [""]
    resources: [configmaps, limitranges, persistentvolumeclaims, persistentvolumes, pods, podtemplates, replicationcontrollers, resourcequotas, serviceaccounts, services]
    verbs: [list]
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, clusterroles, rolebindings, roles], verbs: [list]}
  {{- range $values.read }}
  - {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}:scan
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $name }}:scan"}
subjects: {{ $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "admitgate.metadata" $scan | nindent 2 }}
rules:
  # The gateway's client certificate, and never the CA's key.
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-backend-client], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "admitgate.metadata" $scan | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "admitgate.name" $scan }}}
subjects: {{ $subjects }}
{{- $namespaces := dict }}
{{- range .Values.rbac.caBundles }}
{{- $_ := set $namespaces (.namespace | default $.Release.Namespace) true }}
{{- end }}
{{- range $namespace, $_ := $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}:scan-ca-bundles
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ $name }}:ca-bundles"}
subjects: {{ $subjects }}
{{- end }}
{{- end }}
