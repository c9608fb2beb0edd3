{{/* The objects beside the pod. */}}

{{- define "certferry.resources" -}}
{{- $values := .Values.certferry }}
{{- if $values.serviceAccount.create }}{{ include "certferry.serviceAccount" . }}{{ end }}
{{- if $values.rbac.create }}{{ include "certferry.rbac" . }}{{ end }}
{{- if include "certferry.hasBundles" . }}{{ include "certferry.configMap" . }}{{ end }}
{{- if $values.podMonitor.enabled }}{{ include "certferry.podMonitor" . }}{{ end }}
{{- if $values.alerts.enabled }}{{ include "certferry.alerts" . }}{{ end }}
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

{{- define "certferry.rbac" }}
{{- range $namespace, $resources := include "certferry.objects" . | fromJson }}
{{- $name := printf "%s-certferry" (include "certferry.name" $) }}
{{- if ne $namespace $.Release.Namespace }}{{ $name = printf "%s.%s" $name $.Release.Namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name | quote }}
  namespace: {{ $namespace | quote }}
rules:
  {{- range $resource, $names := $resources }}
  {{- $isSource := has $resource (list "secrets" "configmaps") }}
  - apiGroups: [{{ ternary "" "apps" $isSource | quote }}]
    resources: [{{ $resource | quote }}]
    resourceNames: {{ toJson $names }}
    verbs: {{ ternary "[get, list, watch]" "[get, patch]" $isSource }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name | quote }}
  namespace: {{ $namespace | quote }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }} }
subjects:
  - kind: ServiceAccount
    name: {{ include "certferry.serviceAccountName" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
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
