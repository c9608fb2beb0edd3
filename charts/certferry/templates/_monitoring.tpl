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

{{/*
An alert's description: the reasons of its bundle, looked up as it fires. As labels, they would restart its `for` each
time they changed, and a crashing application changes them all the time.
*/}}
{{- define "certferry.reasons" -}}
{{ `{{ range printf "certferry_bundle_condition{job=%q,instance=%q,bundle=%q,status!='True'}" $labels.job $labels.instance $labels.bundle | query | sortByLabel "type" }}{{ .Labels.type }}: {{ .Labels.reason }}. {{ end }}See "certferry status" in the pod.` | quote }}
{{- end }}

{{- define "certferry.alerts" }}
{{- /* The Prometheus Operator names a PodMonitor's job NAMESPACE/NAME. */}}
{{- $job := printf "job=\"%s/%s-certferry\"" .Release.Namespace (include "certferry.name" .) }}
{{- $bundle := "Bundle {{ $labels.bundle }} in pod {{ $labels.pod }}" }}
{{- /* Takes more label matchers. */}}
{{- $failed := printf "max without (type, status, reason) (certferry_bundle_condition{%s,status=\"False\",%%s})" $job }}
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
            certferry_certificate_expiration_timestamp_seconds{ {{- $job }},kind=~"leaf|served"} - time()
            < clamp_max((certferry_certificate_expiration_timestamp_seconds - certferry_certificate_not_before_timestamp_seconds) / 5, 30 * 86400)
          for: 1m
          labels: { severity: critical }
          annotations:
            summary: "{{ $bundle }} has or serves a leaf whose renewal is overdue."
        - alert: CertferrySourceStale
          expr: time() - certferry_source_last_success_timestamp_seconds{ {{- $job -}} } > {{ int .Values.certferry.alerts.staleSeconds }}
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: "{{ $bundle }} gets no answer from {{ "{{ $labels.source }}" }}."
        - alert: CertferryChangeRefused
          {{- /* A pair that arrives in two steps is refused for a moment, which is no cause for alarm. */}}
          expr: {{ printf $failed `type="Accepted"` | quote }}
          for: 3m
          labels: { severity: warning }
          annotations:
            summary: "{{ $bundle }} refused a change and keeps its old files."
            description: {{ include "certferry.reasons" . }}
        - alert: CertferryReadFailing
          expr: {{ printf $failed `type="Read"` | quote }}
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: "{{ $bundle }} cannot read a source."
            description: {{ include "certferry.reasons" . }}
        - alert: CertferryCaNotPublished
          expr: {{ printf $failed `type="Published"` | quote }}
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: "{{ $bundle }} cannot publish its CA."
            description: {{ include "certferry.reasons" . }}
        - alert: CertferryFilesUnusable
          expr: {{ printf $failed `type="Written",reason!="NoFiles"` | quote }}
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: "{{ $bundle }} has damaged or expired files, or cannot write new ones."
            description: {{ include "certferry.reasons" . }}
        - alert: CertferryReloadFailing
          expr: {{ printf $failed `type=~"Notified|Verified",reason!~"ListenerNotReloaded|OldCasAccepted"` | quote }}
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: "{{ $bundle }} cannot confirm that the application has its files."
            description: {{ include "certferry.reasons" . }}
        - alert: CertferryOldValueInUse
          {{- /* Only what is seen on the wire. The evidence of a reload outlives a restart of its container. */}}
          expr: max without (kind, result) (certferry_bundle_evidence{ {{- $job }},result="old",kind=~"handshake|ca-list"})
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: "{{ $bundle }} has new files, but port {{ "{{ $labels.port }}" }} still uses the old leaf or CAs."
            description: {{ include "certferry.reasons" . }}
        - alert: CertferryRolledBack
          expr: {{ printf $failed `type="Proven",reason="RolledBack"` | quote }}
          for: 1m
          labels: { severity: warning }
          annotations:
            summary: "{{ $bundle }} took back a change that the application could not use."
            description: {{ include "certferry.reasons" . }}
        - alert: CertferryChangeHeld
          expr: certferry_bundle_held{ {{- $job -}} } == 1
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: "{{ $bundle }} keeps its old files, for a failed trial, an upstream or a canary."
            description: {{ include "certferry.reasons" . }}
        - alert: CertferryNotSettled
          expr: certferry_bundle_settled{ {{- $job -}} } == 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: "{{ $bundle }} has not taken its newest values."
            description: {{ include "certferry.reasons" . }}
        - alert: CertferryBundleWarning
          {{- /* CertferryExpiringSoon reports an overdue renewal. */}}
          expr: certferry_bundle_warning{ {{- $job }},reason!="RenewalOverdue"}
          for: 15m
          labels: { severity: info }
          annotations:
            summary: "{{ $bundle }} has the warning {{ "{{ $labels.reason }}" }}."
        - alert: CertferryConfigRefused
          expr: certferry_config_ok{ {{- $job -}} } == 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: "Pod {{ "{{ $labels.pod }}" }} cannot use its newest config file."
        - alert: CertferrySidecarDown
          {{- /* Without its metrics, every other alert is silent. */}}
          expr: up{ {{- $job -}} } == 0
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: "The sidecar of pod {{ "{{ $labels.pod }}" }} does not answer Prometheus."
{{- end }}

{{- define "certferry.dashboard" }}
{{- $name := printf "%s-certferry" (include "certferry.name" .) }}
{{- $owner := printf "%s/%s" .Release.Namespace (include "certferry.name" .) }}
{{- /* Grafana stops updating dashboards that share a file name, a UID or a title, so each release has its own. */}}
{{- $dashboard := .Subcharts.certferry.Files.Get "dashboard.json" | mustFromJson }}
{{- $_ := set $dashboard "uid" (printf "certferry-%s" (sha256sum $owner | trunc 16)) }}
{{- $_ := set $dashboard "title" (printf "certferry (%s)" $owner) }}
{{- $labels := dict }}
{{- range $key, $value := .Values.certferry.dashboard.labels }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $labels $key (toString $value) }}{{ end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
data:
  {{ printf "%s.%s.json" .Release.Namespace $name | quote }}: {{ toJson $dashboard | quote }}
{{- end }}

