{{- $tls := .Values.backendTLS.enabled }}
{{- $port := ternary "tls-grpc" "grpc" $tls }}
{{- range $name := include "admitgate.backends" . | splitList " " | compact }}
{{- $backend := list $ $name }}
{{- $values := mergeOverwrite (deepCopy $.Values.backendDefaults) (get $.Values.backends $name) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "admitgate.metadata" $backend | nindent 2 }}
spec:
  replicas: {{ int $values.replicas }}
  {{- include "admitgate.deployment" $backend | nindent 2 }}
      automountServiceAccountToken: false
      containers:
        - name: backend
          {{- include "admitgate.container" $ | nindent 10 }}
          command: [/admitgate-backend]
          args:
            - {{ $name }}
            - --listen=:9000
            {{- if $tls }}
            - --tls-cert-file=/etc/admitgate/tls/tls.crt
            - --tls-key-file=/etc/admitgate/tls/tls.key
            - --tls-client-ca-file=/etc/admitgate/tls/ca.crt
            - {{ print "--tls-client-name=" (include "admitgate.clientName" $) | quote }}
            {{- else }}
            - --plaintext
            {{- end }}
          {{- with include "admitgate.goMemLimit" $values }}
          env:
            - {name: GOMEMLIMIT, value: {{ quote . }}}
          {{- end }}
          ports:
            - {name: {{ $port }}, containerPort: 9000}
          readinessProbe:
            {{- if eq $.Values.mesh.provider "linkerd" }}
            {{- /* The proxy would answer a TCP probe itself, and refuse a gRPC one, which has no identity. */}}
            exec: {command: [/admitgate-backend, probe, "127.0.0.1:9000"]}
            {{- else }}
            {{- /* The kubelet's gRPC probe has no client certificate. */}}
            {{ ternary "tcpSocket" "grpc" $tls }}: {port: 9000}
            {{- end }}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            # It accepts connections until the Service has stopped sending them, or DNS caches have let it go.
            preStop: {sleep: {seconds: {{ ternary 35 5 $values.headless }}}}
          resources: {{- toYaml $values.resources | nindent 12 }}
          {{- if $tls }}
          volumeMounts:
            - {name: tls, mountPath: /etc/admitgate/tls, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: {{ include "admitgate.name" $backend }}-tls}}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "admitgate.metadata" $backend | nindent 2 }}
spec:
  {{- if $values.headless }}
  clusterIP: None
  {{- end }}
  selector: {{- include "admitgate.selector" $backend | nindent 4 }}
  ports:
    - name: {{ $port }}
      appProtocol: {{ if $tls }}tls{{ else if eq $.Values.mesh.provider "linkerd" }}kubernetes.io/h2c{{ else }}grpc{{ end }}
      port: 9000
      targetPort: {{ $port }}
{{- end }}
