{{- if .Values.certferry.alerts.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ printf "%s-webhook" .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.certferry.alerts.labels }}
spec:
  groups:
    - name: certferry-injector
      rules:
        {{- if .Values.certferry.podMonitor.enabled }}
        - alert: CertferryInjectorDown
          expr: absent(up{job="{{ .Release.Namespace }}/{{ .Release.Name }}-webhook"} == 1)
          for: 2m
          labels: { severity: critical }
          annotations:
            summary: No replica of the injector answers, so no pod with a certferry/ annotation can be created.
        {{- if .Values.refreshMounts }}
        - alert: CertferryRefreshMountsDown
          expr: absent(certferry_refresh_mounts_watching{job="{{ .Release.Namespace }}/{{ .Release.Name }}-refresh-mounts"} == 1)
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: refreshMounts does not work, so pods with no Role get their changes at the kubelet's pace.
        {{- end }}
        {{- end }}
        - alert: CertferryInjectorUnreachable
          {{- /* Only the API server can tell: behind a firewall or the kubelet's port, the replicas look healthy. */}}
          expr: sum(increase(apiserver_admission_webhook_rejection_count{name="pods.injector.certferry",error_type="calling_webhook_error"}[20m])) > 0
          for: 2m
          labels: { severity: critical }
          annotations:
            summary: The API server has refused pods because it could not call the injector.
{{- end }}
