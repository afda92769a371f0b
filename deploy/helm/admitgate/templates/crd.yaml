{{- /* A template, and not under crds/, so that helm upgrades it. Its annotation keeps it, and so the Backends, on uninstall. */}}
{{- if .Values.crd.install }}
{{- $name := "admissionbackends.admitgate.io" }}
{{- $owner := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name | dig "metadata" "annotations" dict }}
{{- $release := get $owner "meta.helm.sh/release-name" }}
{{- $namespace := get $owner "meta.helm.sh/release-namespace" }}
{{- if and $release (or (ne $release .Release.Name) (ne $namespace .Release.Namespace)) }}
{{- fail (printf "the CRD belongs to the release %s in %s. If that is still installed, add --set crd.install=false. If it is gone, hand the CRD over, with its Backends: kubectl annotate crd %s --overwrite meta.helm.sh/release-name=%s meta.helm.sh/release-namespace=%s" $release $namespace $name .Release.Name .Release.Namespace) }}
{{- end }}
{{ .Files.Get "generated/crd.yaml" }}
{{- end }}
