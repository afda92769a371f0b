{{- /*
The ClusterRole RELEASE owns what the gateway registers. The gateway lets it, and any
RBAC object named RELEASE:..., be deleted, so name whatever lies outside the namespace that way.
*/}}
{{- $name := include "admitgate.fullname" . }}
{{- $labels := include "admitgate.labels" (list . "gateway") }}
{{- $registration := include "admitgate.registration" . }}
{{- $subjects := include "admitgate.subjects" (list . "gateway") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [admitgate.io], resources: [admissionbackends, admissionexceptions, namespacedadmissionbackends], verbs: [list, watch]}
  - {apiGroups: [admitgate.io], resources: [admissionbackends/status, admissionexceptions/status, namespacedadmissionbackends/status], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  # What decides the defaults of a template's Pod. The gateway starts to watch them when it first needs one.
  - {apiGroups: [""], resources: [limitranges, serviceaccounts], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  # What decides the defaults of the other manifests that the API's Explain is given.
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: [list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
  {{- if and (dig "refusePodCallers" true .Values.gateway) (not .Values.certificates.clientCA.configMap) }}
  # Whose address a caller has.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  {{- end }}
  {{- if include "admitgate.events" . }}
  # Refusals, and writes that failed open.
  - {apiGroups: [""], resources: [events], verbs: [create, update]}
  {{- end }}
  # RBAC cannot limit a create to a name. The list finds the configurations of an earlier registration.name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [create, list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ quote $registration }}]
    # A cluster with OwnerReferencesPermissionEnforcement wants delete of whoever sets an owner.
    verbs: [get, list, watch, update, delete]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ $name }}], verbs: [list, watch]}
  # The selector of a backend's Service, which tells its own Pods while it is down.
  - {apiGroups: [""], resources: [services], verbs: [get]}
  # The parents of subresources.
  - {apiGroups: [""], resources: [pods, replicationcontrollers], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get]}
  # With those, the owners whose templates show that a Pod's violation is an existing one.
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get]}
  {{- range .Values.rbac.parents }}
  - {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:parents
  labels: {{- $labels | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {admitgate.io/aggregate-to-parents: "true"}
---
# Whoever may edit a namespace may bind there what is offered to it. The status stays the gateway's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:edit-bindings
  labels: {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [admitgate.io], resources: [namespacedadmissionbackends], verbs: [create, update, patch, delete, deletecollection]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:view-bindings
  labels: {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [admitgate.io], resources: [namespacedadmissionbackends], verbs: [get, list, watch]}
{{- range list $name (print $name ":parents") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ . }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote . }}}
subjects: {{ $subjects }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "admitgate.metadata" (list . "gateway") | nindent 2 }}
rules:
  # Each replica has a Lease of its own, whose name is not known in advance.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, list, watch, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ quote $registration }}], verbs: [get, update]}
  # A gateway Pod without a Lease holds back Ready too.
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  {{- if eq .Values.service.managedBy "gateway" }}
  - {apiGroups: [""], resources: [services], verbs: [create]}
  - {apiGroups: [""], resources: [services], resourceNames: [{{ $name }}], verbs: [list, watch, update, delete]}
  {{- end }}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-backend-ca, {{ $name }}-backend-client]
    verbs: [get, list, watch, update]
  {{- if eq (include "admitgate.mode" .) "selfManaged" }}
  {{- range include "admitgate.backends" . | splitList " " | compact }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-{{ . }}-issued-tls], verbs: [get, update]}
  {{- end }}
  {{- end }}
  {{- if eq .Values.certificates.mode "selfManaged" }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "admitgate.certSecret" . | quote }}], verbs: [get, list, watch, update]}
  {{- else if eq .Values.certificates.mode "serviceCA" }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ splitList "/" .Values.certificates.caBundleConfigMap | first | quote }}]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "admitgate.metadata" (list . "gateway") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ $subjects }}
{{- $bundles := dict }}
{{- range .Values.rbac.caBundles }}
{{- $namespace := .namespace | default $.Release.Namespace }}
{{- $_ := set $bundles $namespace (append (get $bundles $namespace | default list) .) }}
{{- end }}
{{- range $namespace, $sources := $bundles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}:ca-bundles
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
rules:
  {{- range $sources }}
  - {apiGroups: [""], resources: [{{ lower .kind }}s], resourceNames: [{{ quote .name }}], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}:ca-bundles
  namespace: {{ quote $namespace }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ $name }}:ca-bundles"}
subjects: {{ $subjects }}
{{- end }}
