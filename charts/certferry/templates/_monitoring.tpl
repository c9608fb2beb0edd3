{{- define "certferry.podMonitor" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ printf "%s-certferry" (include "certferry.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.certferry.podMonitor.labels }}
spec:
  selector:
    matchLabels:
      {{- include "certferry.podLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - { port: certferry, path: /metrics }
{{- end }}

{{- define "certferry.alerts" }}
{{- /* The Prometheus Operator names a PodMonitor's job NAMESPACE/NAME. */}}
{{- $job := printf "job=\"%s/%s-certferry\"" .Release.Namespace (include "certferry.name" .) }}
{{- $bundle := "Bundle {{ $labels.bundle }} in pod {{ $labels.pod }}" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ printf "%s-certferry" (include "certferry.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.certferry.alerts.labels }}
spec:
  groups:
    - name: certferry
      rules:
        - alert: CertferryExpiringSoon
          expr: >-
            certferry_certificate_expiration_timestamp_seconds{ {{- $job }},kind="leaf"} - time()
            < clamp_max((certferry_certificate_expiration_timestamp_seconds - certferry_certificate_not_before_timestamp_seconds) / 5, 30 * 86400)
          for: 1m
          labels: { severity: critical }
          annotations:
            summary: "{{ $bundle }} has a leaf whose renewal is overdue."
        - alert: CertferrySourceStale
          expr: time() - certferry_source_last_success_timestamp_seconds{ {{- $job -}} } > {{ int .Values.certferry.alerts.staleSeconds }}
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: "{{ $bundle }} gets no answer from {{ "{{ $labels.source }}" }}."
        - alert: CertferryChangeRefused
          {{- /* A pair that arrives in two steps is refused for a moment, which is no cause for alarm. */}}
          expr: increase(certferry_refusals_total{ {{- $job -}} }[30m]) > 0 and certferry_bundle_settled == 0
          for: 3m
          labels: { severity: warning }
          annotations:
            summary: "{{ $bundle }} refused a change and keeps its old files."
        - alert: CertferryNotSettled
          expr: certferry_bundle_settled{ {{- $job -}} } == 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: "{{ $bundle }} has not taken its newest values."
        - alert: CertferryConfigRefused
          expr: certferry_config_ok{ {{- $job -}} } == 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: "Pod {{ "{{ $labels.pod }}" }} cannot use its newest config file."
{{- end }}
