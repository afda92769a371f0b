{{- /* The stored AdmissionBackends, as JSON. Helm prints this template's name if the installer may not list them. */}}
{{- define "admitgate-backend.stored (if you may not list AdmissionBackends, set backendTLS.checkBackends=false)" -}}
{{ lookup "admitgate.io/v1" "AdmissionBackend" "" "" | toJson }}
{{- end }}

{{- /*
Stops an upgrade that would cut an AdmissionBackend off from its server. It renders nothing. It reads outside this
namespace only if the upgrade ends a mode, since whoever installs a backend may have no right there.
*/}}
{{- $name := include "admitgate-backend.name" . }}
{{- $modes := include "admitgate-backend.modes" . | splitList " " }}
{{- $mode := first $modes }}
{{- $isRenamedByAlias := and (ne $name .Release.Name) (not .Values.nameOverride) (not .Values.fullnameOverride) }}

{{- if not (lookup "apps/v1" "Deployment" .Release.Namespace "") }}
{{- /*
Even an empty list is a map with keys, so this renderer cannot read the cluster. Argo CD is one. It passes the cluster's
kinds, which a plain `helm template` does not know.
*/}}
{{- if and (or .Release.IsUpgrade (.Capabilities.APIVersions.Has "apps/v1/Deployment")) (not .Values.backendTLS.mode) }}
{{- $unknown := "the chart cannot read the cluster, as under Argo CD or in a client-side dry run, so it cannot tell an upgrade from a new installation." }}
{{- if eq $mode "selfManaged" }}
{{- fail (print $unknown " Set backendTLS.mode: selfManaged for a new one, or plaintext for one that serves plaintext now. See docs/deploying-a-server.md") }}
{{- else if $isRenamedByAlias }}
{{- fail (printf "%s If the objects exist under the name %s, set fullnameOverride to that. Otherwise set nameOverride=%s" $unknown .Release.Name (lower .Chart.Name)) }}
{{- end }}
{{- end }}

{{- else }}
{{- $live := lookup "apps/v1" "Deployment" .Release.Namespace $name }}
{{- if and $isRenamedByAlias (not $live) }}
{{- $labels := lookup "apps/v1" "Deployment" .Release.Namespace .Release.Name | dig "metadata" "labels" dict }}
{{- if eq (get $labels "app.kubernetes.io/name") "admitgate-backend" }}
{{- fail (printf "the objects of the alias %s would be named %s, and the release has a backend named %s. If that is this one, set fullnameOverride=%s to keep it. Otherwise set nameOverride=%s" .Chart.Name $name .Release.Name .Release.Name (lower .Chart.Name)) }}
{{- end }}
{{- end }}

{{- /* The modes that the Pods serve now. The first is the one that the gateway uses. */}}
{{- $modeOfPort := dict "tls-issued" "selfManaged" "tls-grpc" "files" "grpc" "plaintext" }}
{{- $served := list }}
{{- range dig "spec" "template" "spec" "containers" list $live }}
{{- range .ports }}{{ $served = append $served (get $modeOfPort (.name | default "")) | compact }}{{ end }}
{{- end }}
{{- with $used := first $served }}
{{- $problem := printf "the gateway calls this backend in the mode %s, and a change to %s in one step would fail writes. See docs/deploying-a-server.md." $used $mode }}
{{- if and (has $mode $served) (not (has $used $modes)) }}
{{- fail (printf "%s Add --set backendTLS.alsoServe=%s, and remove it once the AdmissionBackend is Ready" $problem $used) }}
{{- else if not (has $mode $served) }}
{{- $next := ternary $mode "selfManaged" (eq $used "selfManaged") }}
{{- fail (printf "%s Keep it with --set backendTLS.mode=%s. To begin the change, add --set backendTLS.alsoServe=%s" $problem $used $next) }}
{{- end }}
{{- end }}

{{- /* An upgrade with --reuse-values can lack checkBackends, so only false switches the check off. */}}
{{- $checks := ne (toString .Values.backendTLS.checkBackends) "false" }}
{{- range $ended := $served }}
{{- if and $checks (not (has $ended $modes)) ($.Capabilities.APIVersions.Has "admitgate.io/v1/AdmissionBackend") }}
{{- $endpoint := include "admitgate-backend.endpoint" (list $ $ended) | fromYaml }}
{{- /* An address without a namespace means the gateway's. */}}
{{- $optional := ternary "?" "" (eq $.Release.Namespace $.Values.gateway.namespace) }}
{{- $address := printf `^%s(\.%s(\.svc(\..*)?)?)%s\.?:%v$` $endpoint.service $.Release.Namespace $optional $endpoint.port }}
{{- $stored := include "admitgate-backend.stored (if you may not list AdmissionBackends, set backendTLS.checkBackends=false)" $ }}
{{- $users := list }}
{{- range $object := (fromJson $stored).items }}
{{- $status := $object.status | default dict }}
{{- /* While an edit is held, the version in the status still serves. */}}
{{- range $spec := list $object.spec ($status.applied).spec ($status.lastGood).spec | compact }}
{{- $grpc := $spec.grpc | default dict }}
{{- $isHere := $grpc.address | default "" | replace "{namespace}" $.Release.Namespace | regexMatch $address }}
{{- if and $isHere (eq (not (empty $grpc.plaintext)) (eq $ended "plaintext")) }}
{{- $users = append $users $object.metadata.name }}
{{- end }}
{{- end }}
{{- end }}
{{- /* The chart's own check of mutual TLS selects no object, and goes with that mode. */}}
{{- with without $users (include "admitgate-backend.tlsCheckName" $) | uniq | sortAlpha }}
{{- fail (printf "these AdmissionBackends still call this backend in the mode %s: %s. Keep backendTLS.alsoServe=%s until they have moved and are Ready. See docs/deploying-a-server.md" $ended (join ", " .) $ended) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
