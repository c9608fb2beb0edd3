{{/* The objects beside the pod. */}}

{{- define "certferry.resources" -}}
{{- $values := .Values.certferry }}
{{- if $values.serviceAccount.create }}{{ include "certferry.serviceAccount" . }}{{ end }}
{{- if $values.rbac.create }}{{ include "certferry.rbac" . }}{{ end }}
{{- if include "certferry.hasBundles" . }}{{ include "certferry.configMap" . }}{{ end }}
{{- include "certferry.canaryObjects" . }}
{{- if $values.podMonitor.enabled }}{{ include "certferry.podMonitor" . }}{{ end }}
{{- if $values.alerts.enabled }}{{ include "certferry.alerts" . }}{{ end }}
{{- if $values.dashboard.enabled }}{{ include "certferry.dashboard" . }}{{ end }}
{{- end }}

{{- define "certferry.serviceAccount" }}
{{- $annotations := deepCopy .Values.certferry.serviceAccount.annotations }}
{{- with .Values.certferry.serviceAccount.irsaRoleArn }}{{ $_ := set $annotations "eks.amazonaws.com/role-arn" . }}{{ end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "certferry.serviceAccountName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson $annotations }}
{{- end }}

{{- define "certferry.configMap" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-certferry" (include "certferry.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
data:
  {{- toYaml (dict "config.yaml" (printf "%s\n" (toYaml (dict "bundles" .Values.certferry.bundles)))) | nindent 2 }}
{{- end }}

{{/* The chart never sets the annotation of the Lease or the data of the Secret, so an upgrade leaves those alone. */}}
{{- define "certferry.canaryObjects" }}
{{- range include "certferry.canaries" . | fromJsonArray }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: {{ quote . }}
  namespace: {{ $.Release.Namespace | quote }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ printf "certferry-%s" . | quote }}
  namespace: {{ $.Release.Namespace | quote }}
type: Opaque
{{- end }}
{{- end }}

{{/* For the parent chart's NOTES.txt. */}}
{{- define "certferry.notes" -}}
{{- range include "certferry.missingNamespaces" . | fromJsonArray }}
certferry: the namespace {{ . }} does not exist, so it got no Role. Upgrade again once it does.
{{- end }}
{{- end }}
