{{/* How the gateway and the scan reach the bundled backends. */}}

{{/* The mode in which `bundled` calls them: selfManaged, files or plaintext. */}}
{{- define "admitgate.mode" -}}
{{- $tls := .Values.backendTLS }}
{{- if $tls.mode }}{{ $tls.mode }}
{{- else if kindIs "bool" $tls.enabled }}{{ ternary "files" "plaintext" $tls.enabled }}
{{- else if ne .Values.mesh.provider "none" }}plaintext
{{- else if $tls.issuerRef }}files
{{- else }}selfManaged
{{- end }}
{{- end }}

{{/* The modes that a backend's Pod serves, as words. Each has a container. */}}
{{- define "admitgate.modes" -}}
{{ list (include "admitgate.mode" .) .Values.backendTLS.alsoServe | compact | join " " }}
{{- end }}

{{/* "true" if one of those modes is files. */}}
{{- define "admitgate.usesFiles" -}}
{{ if include "admitgate.modes" . | splitList " " | has "files" }}true{{ end }}
{{- end }}

{{/* "true" if the gateway balances its calls over a headless Service. A sidecar does that itself. */}}
{{- define "admitgate.balances" -}}
{{ if not (has .Values.mesh.provider (list "istio" "linkerd")) }}true{{ end }}
{{- end }}

{{/* The name and the number of a mode's port, as YAML. The context is the mode. */}}
{{- define "admitgate.port" -}}
name: {{ get (dict "selfManaged" "tls-issued" "files" "tls-grpc" "plaintext" "grpc") . }}
number: {{ ternary 9443 9000 (eq . "selfManaged") }}
{{- end }}

{{/* The name in the gateway's client certificate, in the mode files. */}}
{{- define "admitgate.clientName" -}}
{{ .Values.backendTLS.clientName | default (include "admitgate.host" (list . "gateway")) }}
{{- end }}

{{/* The arguments that the gateway and the scan share, as items of a YAML list. */}}
{{- define "admitgate.callerArgs" -}}
{{- $mode := include "admitgate.mode" . -}}
- --backend-client-secret={{ include "admitgate.fullname" . }}-backend-client
{{- if include "admitgate.usesFiles" . }}
- --backend-cert-dir=/etc/admitgate/backend
{{- end }}
{{- range $name := include "admitgate.backends" . | splitList " " | compact }}
{{- $backend := list $ $name }}
{{- $service := include (ternary "admitgate.name" "admitgate.podsService" (empty (include "admitgate.balances" $))) $backend }}
{{- $port := (include "admitgate.port" $mode | fromYaml).number | int }}
{{- $grpc := dict "address" (printf "%s.%s.svc:%d" $service $.Release.Namespace $port) }}
{{- if eq $mode "selfManaged" }}
{{- $secret := dict "namespace" $.Release.Namespace "name" (print (include "admitgate.name" $backend) "-issued-tls") }}
{{- $_ := set $grpc "tls" (dict "issueTo" $secret) }}
{{- else if eq $mode "files" }}
{{- $_ := set $grpc "tls" (dict "serverName" (include "admitgate.host" $backend)) }}
{{- else }}
{{- $_ := set $grpc "plaintext" true }}
{{- end }}
{{- if (include "admitgate.values" $backend | fromJson).streaming }}
{{- $_ := set $grpc "streaming" true }}
{{- end }}
{{- if eq (toString (include "admitgate.values" $backend | fromJson).sharedCalls) "false" }}
{{- $_ := set $grpc "sharedCalls" false }}
{{- end }}
- {{ printf "--bundled-backend=%s=%s" $name (toJson $grpc) | squote }}
{{- end }}
{{- end }}

{{/* "true" if the backends have NetworkPolicies. They cannot tell a gateway on the host's network by its labels. */}}
{{- define "admitgate.hasNetworkPolicies" -}}
{{- $enabled := .Values.networkPolicy.enabled }}
{{- if or $enabled (and (not (kindIs "bool" $enabled)) (not .Values.gateway.hostNetwork)) }}true{{ end }}
{{- end }}
