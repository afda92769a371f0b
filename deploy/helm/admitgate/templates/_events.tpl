{{/*
Not empty if the gateway writes Events. By default it does only if it can tell the apiserver from other callers,
since a made-up review can name any namespace and any user.
*/}}
{{- define "admitgate.events" -}}
{{- if kindIs "bool" .Values.gateway.events -}}
{{- ternary "true" "" .Values.gateway.events -}}
{{- else if or (dig "refusePodCallers" true .Values.gateway) .Values.certificates.clientCA.configMap -}}
true
{{- end -}}
{{- end }}
