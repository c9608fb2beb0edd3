{{/* What follows from the settings. These templates are internal; those that give data give it as JSON. */}}

{{- define "certferry.name" -}}
{{ .Values.certferry.name | default .Release.Name }}
{{- end }}

{{- define "certferry.hasBundles" -}}
{{ if kindIs "map" .Values.certferry.bundles }}true{{ end }}
{{- end }}

{{/* The settings that become variables. */}}
{{- define "certferry.settings" -}}
{{- $settings := deepCopy .Values.certferry.settings }}
{{- if include "certferry.hasBundles" . }}
{{- if $settings.config }}{{ fail "certferry: set bundles or settings.config, not both" }}{{ end }}
{{- $_ := set $settings "config" (printf "configmap://%s-certferry#config.yaml" (include "certferry.name" .)) }}
{{- end }}
{{- $_ := set $settings "listen" (printf ":%d" (int .Values.certferry.port)) }}
{{- toJson $settings }}
{{- end }}

{{/* Each bundle with its defaults filled in. */}}
{{- define "certferry.bundles" -}}
{{- $bundles := list }}
{{- if include "certferry.hasBundles" . }}
{{- range .Values.certferry.bundles }}
{{- $bundle := deepCopy $.Values.certferry.settings }}
{{- range $key, $value := . }}{{ $_ := set $bundle $key $value }}{{ end }}
{{- $bundles = append $bundles $bundle }}
{{- end }}
{{- else }}
{{- $bundles = list .Values.certferry.settings }}
{{- end }}
{{- toJson $bundles }}
{{- end }}

{{/* The objects that certferry must reach, as namespace, then resource, then a list of names. */}}
{{- define "certferry.objects" -}}
{{- $paths := list }}
{{- $references := list ((include "certferry.settings" . | fromJson).config | default "") }}
{{- range $bundle := include "certferry.bundles" . | fromJsonArray }}
{{- range list "source" "cert" "key" "ca" "passphraseFrom" "keystorePasswordFrom" }}
{{- $references = concat $references (regexSplit "[\\s,]+" (get $bundle . | join ",") -1) }}
{{- end }}
{{- if $bundle.rollout }}
{{- if and $.Values.certferry.rbac.create (not $.Values.certferry.rbac.rollout) }}
{{- fail "certferry: rollout needs certferry.rbac.rollout=true, which lets the pod replace its workload" }}
{{- end }}
{{- $paths = append $paths (trim $bundle.rollout) }}
{{- end }}
{{- end }}
{{- range $references }}
{{- with regexFind "(?i)^(secret|configmap)://[^#?]+" (trim .) }}{{ $paths = append $paths (replace "://" "/" .) }}{{ end }}
{{- end }}
{{- $objects := dict }}
{{- range $paths }}
{{- $parts := splitList "/" (lower .) }}
{{- $namespace := ternary (index $parts 1) $.Release.Namespace (eq (len $parts) 3) }}
{{- $resources := get $objects $namespace | default dict }}
{{- $resource := printf "%ss" (first $parts) }}
{{- $_ := set $resources $resource (append (get $resources $resource | default list) (last $parts) | uniq | sortAlpha) }}
{{- $_ := set $objects $namespace $resources }}
{{- end }}
{{- toJson $objects }}
{{- end }}

{{- define "certferry.needsToken" -}}
{{ if or .Values.certferry.settings.config (include "certferry.objects" . | fromJson) }}true{{ end }}
{{- end }}

{{- define "certferry.signals" -}}
{{- if ne .Values.certferry.mode "init" }}
{{- range append (include "certferry.bundles" . | fromJsonArray) .Values.certferry.settings }}
{{- if or .process .pidFile }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "certferry.variables" -}}
{{- range $key, $value := include "certferry.settings" . | fromJson }}
{{- if kindIs "slice" $value }}{{ $value = ternary (toJson $value) (join "," $value) (eq $key "reloadCommand") }}{{ end }}
- name: CERTFERRY_{{ regexReplaceAll "[A-Z]" $key "_$0" | upper }}
  {{- /* Kubernetes would expand $(NAME). */}}
  value: {{ toString $value | replace "$" "$$" | toJson }}
{{- end }}
- name: POD_NAME
  valueFrom: { fieldRef: { fieldPath: metadata.name } }
- name: POD_NAMESPACE
  valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
- name: POD_ROLLED_AT
  valueFrom: { fieldRef: { fieldPath: "metadata.annotations['certferry/rolled-at']" } }
{{- with .Values.certferry.env }}
{{ toYaml . }}
{{- end }}
{{- end }}
