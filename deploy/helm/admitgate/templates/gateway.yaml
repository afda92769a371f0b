{{- $gateway := list . "gateway" }}
{{- $name := include "admitgate.fullname" . }}
{{- $certificates := .Values.certificates }}
{{- $metricsPort := .Values.gateway.metricsPort | default 9090 | int }}
{{- $mounted := ne $certificates.mode "selfManaged" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "admitgate.metadata" $gateway | nindent 2 }}
spec:
  {{- include "admitgate.deployment" $gateway | trim | nindent 2 }}
      terminationGracePeriodSeconds: 45
      {{- if .Values.gateway.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - name: gateway
          {{- include "admitgate.container" . | nindent 10 }}
          args:
            - serve
            - --listen=:{{ int .Values.gateway.port }}
            {{- if ne $metricsPort 9090 }}
            - --metrics-listen=:{{ $metricsPort }}
            {{- end }}
            {{- if .Values.gateway.hostNetwork }}
            {{- /* The API has no authentication, and would be open to the whole node. */}}
            - --api-listen=
            {{- end }}
            {{- $capture := .Values.gateway.captureBytes | default "0" }}
            {{- if ne (toString $capture) "0" }}
            {{- if .Values.gateway.hostNetwork }}
            {{- fail "gateway.captureBytes cannot go with gateway.hostNetwork: every process on the node could read the captures" }}
            {{- end }}
            - --capture-bytes={{ kindIs "string" $capture | ternary $capture (int64 $capture) }}
            {{- end }}
            - --shutdown-delay=5s
            - --namespace={{ .Release.Namespace }}
            - --register
            - --registration-name={{ include "admitgate.registration" . }}
            - --owner-cluster-role={{ $name }}
            - --exempt-namespaces={{ include "admitgate.exemptNamespaces" . }}
            {{- with .Values.registration.backendSelector }}
            - {{ print "--backend-selector=" . | quote }}
            {{- end }}
            - --service-name={{ $name }}
            - --service-port={{ int .Values.service.port }}
            {{- if eq .Values.service.managedBy "chart" }}
            - --manage-service=false
            {{- end }}
            {{- range $key, $value := include "admitgate.selector" $gateway | fromYaml }}
            - --service-selector={{ $key }}={{ $value }}
            {{- end }}
            {{- if $mounted }}
            - --cert-dir=/etc/admitgate/serving
            {{- else }}
            - --cert-secret={{ include "admitgate.certSecret" . }}
            {{- end }}
            {{- if eq $certificates.mode "serviceCA" }}
            - {{ print "--ca-bundle-configmap=" $certificates.caBundleConfigMap | quote }}
            {{- end }}
            {{- if $certificates.clientCA.configMap }}
            - --client-ca-file=/etc/admitgate/client-ca/ca.crt
            {{- end }}
            {{- range $certificates.clientCA.names }}
            - {{ print "--client-name=" . | quote }}
            {{- end }}
            {{- if not (dig "refusePodCallers" true .Values.gateway) }}
            - --refuse-pod-callers=false
            {{- end }}
            {{- if include "admitgate.events" . }}
            - --events
            {{- end }}
            - --backend-ca-secret={{ $name }}-backend-ca
            {{- include "admitgate.callerArgs" . | nindent 12 }}
            {{- range .Values.gateway.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: GOMEMLIMIT, value: {{ quote .Values.gateway.goMemLimit }}}
            - {name: ADMITGATE_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: ADMITGATE_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            {{- range .Values.gateway.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: https-webhook, containerPort: {{ int .Values.gateway.port }}}
            - {name: http-metrics, containerPort: {{ $metricsPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: http-metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http-metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.gateway.resources | nindent 12 }}
          {{- $volumes := dict }}
          {{- if $mounted }}
          {{- $_ := set $volumes "serving" (dict "secret" (dict "secretName" (include "admitgate.certSecret" .))) }}
          {{- end }}
          {{- with $certificates.clientCA.configMap }}
          {{- $_ := set $volumes "client-ca" (dict "configMap" (dict "name" .)) }}
          {{- end }}
          {{- if include "admitgate.usesFiles" . }}
          {{- $_ := set $volumes "backend" (dict "secret" (dict "secretName" (print $name "-client-tls"))) }}
          {{- end }}
          {{- if or $volumes .Values.gateway.extraVolumes }}
          volumeMounts:
            {{- range $name, $_ := $volumes }}
            - {name: {{ $name }}, mountPath: /etc/admitgate/{{ $name }}, readOnly: true}
            {{- end }}
            {{- range .Values.gateway.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- range $name, $source := $volumes }}
        - {{ set $source "name" $name | toJson }}
        {{- end }}
        {{- range .Values.gateway.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
          {{- end }}
{{- if eq .Values.service.managedBy "chart" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "admitgate.metadata" $gateway | nindent 2 }}
  {{- $annotations := deepCopy .Values.service.annotations }}
  {{- if eq $certificates.mode "serviceCA" }}
  {{- $_ := set $annotations "service.beta.openshift.io/serving-cert-secret-name" (include "admitgate.certSecret" .) }}
  {{- end }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "admitgate.selector" $gateway | nindent 4 }}
  ports:
    - {name: https-webhook, appProtocol: https, port: {{ int .Values.service.port }}, targetPort: https-webhook}
{{- end }}
