{{- /* A template, and not under crds/, so that helm upgrades it. Its annotation keeps it, and so the Backends, on uninstall. */}}
{{- if .Values.crd.install }}
{{ .Files.Get "generated/crd.yaml" }}
{{- end }}
