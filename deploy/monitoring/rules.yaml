# Prometheus alert rules for the gateway's own health. Findings do not pass
# through Prometheus: the gateway sends them to Alertmanager itself.
# Each runbook is the path of the alert's cure in admitgate's repository.
groups:
  - name: admitgate
    rules:
      - alert: AdmitgateDown
        expr: absent(admitgate_config_current)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway can be scraped. If none runs, all that fail-closed backends cover is refused.
          runbook: docs/troubleshooting.md#admitgatedown
      - alert: AdmitgateBackendFailingClosed
        expr: |
          sum by (backend) (rate(admitgate_backend_calls_total{outcome="failed"}[2m])) > 0
          and on (backend) admitgate_backend_info{failure_policy="Fail"}
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Requests are refused because {{ $labels.backend }} fails. See admitgate status.
          runbook: docs/troubleshooting.md#admitgatebackendfailingclosed
      - alert: AdmitgateBackendFailingOpen
        expr: |
          sum by (backend) (rate(admitgate_backend_fail_open_total[2m])) > 0
          and on (backend) admitgate_backend_info{mode="Enforce"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests are admitted without the verdict of {{ $labels.backend }}. See admitgate status.
          runbook: docs/troubleshooting.md#admitgatebackendfailingopen
      - alert: AdmitgateBackendNotReady
        expr: min by (backend) (admitgate_backend_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend }} is not ready. admitgate status says why."
          runbook: docs/troubleshooting.md#admitgatebackendnotready
      - alert: AdmitgateBindingsNotReady
        expr: max by (backend) (admitgate_bindings{ready="false"} > 0 and ignoring (ready) admitgate_bindings{ready="true"} == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No binding of {{ $labels.backend }} reaches its server. Their Ready condition says why.
          runbook: docs/troubleshooting.md#admitgatebindingsnotready
      - alert: AdmitgateBackendSlow
        expr: histogram_quantile(0.99, sum by (backend, le) (rate(admitgate_backend_call_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of the calls to {{ $labels.backend }} take over a second.
          runbook: docs/troubleshooting.md#admitgatebackendslow
      - alert: AdmitgateConfigNotInForce
        expr: min(admitgate_config_current) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The latest backends are wrong, held up or switched off by break-glass. admitgate status says which.
          runbook: docs/troubleshooting.md#admitgateconfignotinforce
      - alert: AdmitgateUnreachable
        expr: min(admitgate_gateway_reachable) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The apiserver cannot call the gateway, so each entry's failure policy decides. admitgate status says why.
          runbook: docs/troubleshooting.md#admitgateunreachable
      - alert: AdmitgateNotRegistered
        expr: min(admitgate_registration_current) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The webhook configurations cannot be written, or belong to another installation. admitgate status says which.
          runbook: docs/troubleshooting.md#admitgatenotregistered
      - alert: AdmitgateReplicaCutOff
        expr: min by (instance) (admitgate_apiserver_connected) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost the apiserver, and decides by its last backends and namespace labels."
          runbook: docs/troubleshooting.md#admitgatereplicacutoff
      - alert: AdmitgateReplicaBehind
        expr: max(admitgate_replicas_behind) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A replica keeps backends from being Ready. Their Ready condition names it.
          runbook: docs/troubleshooting.md#admitgatereplicabehind
      - alert: AdmitgateRejectingCalls
        expr: sum by (code) (rate(admitgate_rejected_requests_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The gateway answers webhook calls with {{ $labels.code }} and no decision.
          runbook: docs/troubleshooting.md#admitgaterejectingcalls
      - alert: AdmitgateAuditEventsLost
        expr: sum by (backend) (increase(admitgate_audit_events_total{result=~"dropped|failed"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Requests went by that {{ $labels.backend }} did not audit.
          runbook: docs/troubleshooting.md#admitgateauditeventslost
      - alert: AdmitgateAlertsLost
        expr: sum by (exporter) (increase(admitgate_alerts_total{result=~"dropped|failed"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Findings did not reach {{ $labels.exporter }}.
          runbook: docs/troubleshooting.md#admitgatealertslost
      - alert: AdmitgateLogBlocked
        expr: sum(increase(admitgate_log_lines_dropped_total{reason="blocked"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Log lines were lost because the gateway's standard error is not read fast enough.
          runbook: docs/troubleshooting.md#admitgatelogblocked
      - alert: AdmitgateCertificateExpiring
        expr: min by (certificate) (admitgate_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The gateway's {{ $labels.certificate }} certificate expires within a week.
          runbook: docs/troubleshooting.md#admitgatecertificateexpiring
      - alert: AdmitgateBackendCARotationBlocked
        expr: max(admitgate_backend_ca_rotation_blocked) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The backends' CA cannot be rotated, so the old one stays trusted. The leader's log names the Secret at fault.
          runbook: docs/troubleshooting.md#admitgatebackendcarotationblocked
      - alert: AdmitgateExceptionExpiring
        expr: 0 < max by (backend, exception) (admitgate_exception_expiry_timestamp_seconds) - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: The exception {{ $labels.exception }} ends within a week, and {{ $labels.backend }} will then deny what it waives.
          runbook: docs/troubleshooting.md#admitgateexceptionexpiring
