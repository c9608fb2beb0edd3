{{/* What follows from the settings. These templates are internal; those that give data give it as JSON. */}}

{{- define "certferry.name" -}}
{{ .Values.certferry.name | default .Release.Name }}
{{- end }}

{{- define "certferry.hasBundles" -}}
{{ if kindIs "map" .Values.certferry.bundles }}true{{ end }}
{{- end }}

{{/* Whether a setting is on, as certferry reads a boolean. Takes the setting's value. */}}
{{- define "certferry.isOn" -}}
{{ if regexMatch "(?i)^(true|yes|on|1)$" (toString . | trim) }}true{{ end }}
{{- end }}

{{/* The items of a setting that takes a list. Takes the setting's value. */}}
{{- define "certferry.items" -}}
{{ regexSplit "[\\s,]+" (join "," .) -1 | compact | toJson }}
{{- end }}

{{/*
`settings.dir`, if it lies on none of the sidecar's volumes. The sidecar then writes to its usual folder, and the
application gets that folder at this path. A mount of its own there could hide what the sidecar's image needs.
*/}}
{{- define "certferry.applicationDir" -}}
{{- with (.Values.certferry.settings).dir | default "" | trim }}
{{- $dir := clean . }}
{{- if or (not (isAbs $dir)) (eq $dir "/") }}
{{- fail (printf "certferry: settings.dir: %q is not the absolute path of a folder, such as /etc/tls" .) }}
{{- end }}
{{- $isMounted := false }}
{{- range append ($.Values.certferry.volumeMounts | default list) (dict "mountPath" "/var/run/certferry") }}
{{- if hasPrefix (printf "%s/" (clean .mountPath)) (printf "%s/" $dir) }}{{ $isMounted = true }}{{ end }}
{{- end }}
{{- if not $isMounted }}{{ $dir }}{{ end }}
{{- end }}
{{- end }}

{{/* Takes the settings. The bundles of a config file or a selector may gain a leaf later, and a pod cannot change. */}}
{{- define "certferry.mayHaveLeaf" -}}
{{ if or .source .cert .config .selector }}true{{ end }}
{{- end }}

{{/* The settings that become variables. A null unsets one that the parent chart gives. */}}
{{- define "certferry.settings" -}}
{{- $settings := dict }}
{{- range $key, $value := .Values.certferry.settings }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $settings $key $value }}{{ end }}
{{- end }}
{{- if include "certferry.hasBundles" . }}
{{- if $settings.config }}{{ fail "certferry: set bundles or settings.config, not both" }}{{ end }}
{{- $_ := set $settings "config" (printf "configmap://%s-certferry#config.yaml" (include "certferry.name" .)) }}
{{- end }}
{{- /* As injection does. What an init container wrote is never reloaded, so it has nothing to verify. */}}
{{- if and (not (hasKey $settings "verifyAddress")) (include "certferry.mayHaveLeaf" $settings) }}
{{- if ne .Values.certferry.mode "init" }}{{ $_ := set $settings "verifyAddress" "auto" }}
{{- else if $settings.app }}{{ $_ := set $settings "verifyAddress" "off" }}
{{- end }}
{{- end }}
{{- if include "certferry.applicationDir" . }}{{ $_ := unset $settings "dir" }}{{ end }}
{{- $_ := set $settings "listen" (printf ":%d" (int .Values.certferry.port)) }}
{{- toJson $settings }}
{{- end }}

{{/* Each bundle with its defaults filled in. The defaults stand for those of a config file or a selector. */}}
{{- define "certferry.bundles" -}}
{{- $settings := include "certferry.settings" . | fromJson }}
{{- $bundles := list }}
{{- range $name, $own := .Values.certferry.bundles }}
{{- $bundle := set (deepCopy $settings) "name" $name }}
{{- range $key, $value := $own }}{{ $_ := set $bundle $key $value }}{{ end }}
{{- $bundles = append $bundles $bundle }}
{{- end }}
{{- if and (get $settings "selector" | trim) (not .Values.certferry.settings.config) }}
{{- $bundles = append $bundles (omit $settings "source" "publishCa") }}
{{- else if not (include "certferry.hasBundles" .) }}
{{- $bundles = list $settings }}
{{- end }}
{{- toJson $bundles }}
{{- end }}

{{/* How a bundle's `app` is reloaded, unless its settings choose otherwise. Takes a list of the root context and the bundle. */}}
{{- define "certferry.appReload" -}}
{{- $reloads := (include "certferry.tables" (first .) | fromJson).applicationReloads }}
{{- $bundle := last . }}
{{- if or $bundle.process $bundle.pidFile $bundle.signal }}signal
{{- else if not (or $bundle.reloadUrl $bundle.reloadCommand $bundle.rollout) }}
{{- $reload := get $reloads (trim $bundle.app | lower) }}
{{- /* An empty `process` takes the place of the row's. */}}
{{- if not (and (eq $reload "signal") (hasKey $bundle "process")) }}{{ $reload }}{{ end }}
{{- end }}
{{- end }}

{{- define "certferry.signals" -}}
{{- if ne .Values.certferry.mode "init" }}
{{- range append (include "certferry.bundles" . | fromJsonArray) .Values.certferry.settings }}
{{- if or .process .pidFile (and .app (eq (include "certferry.appReload" (list $ .)) "signal")) }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Whether a trial or a gate may keep a set out of the volume, so that `fleet --force` must reach the sidecar. */}}
{{- define "certferry.mayHold" -}}
{{- $settings := include "certferry.settings" . | fromJson }}
{{- if and (ne .Values.certferry.mode "init") (not $settings.forceFile) }}
{{- $hasTrial := ternary (regexMatch "[1-9]" (toString $settings.trial)) (not (empty (and $settings.app $settings.healthUrl))) (hasKey $settings "trial") }}
{{- if or (include "certferry.mayHaveLeaf" $settings) $hasTrial $settings.tryUpstream }}true{{ end }}
{{- end }}
{{- end }}

{{- define "certferry.forceFile" -}}
/var/run/certferry-force/force
{{- end }}

{{/* Fails on what needs a change to the application's own containers, which this chart does not see. */}}
{{- define "certferry.checkSettings" -}}
{{- if and (include "certferry.signals" .) (not .Values.certferry.shareProcessNamespace) }}
{{- fail "certferry: a signal needs shared processes. Containers of one user can then read each other's files and variables, and none is process 1. This chart cannot see whether that harms your pod. If it does not, set certferry.shareProcessNamespace=true. Otherwise use reloadUrl, reloadCommand or rollout in place of a signal" }}
{{- end }}
{{- range $bundle := include "certferry.bundles" . | fromJsonArray }}
{{- range $key, $annotation := dict "variables" "env" "watchVariables" "watch-env" "kubeletCopies" "watch-env" "reloadPipes" "reload-in" }}
{{- if get $bundle $key }}
{{- fail (printf "certferry: only injection sets %s. Use the annotation certferry/%s in place of this chart" $key $annotation) }}
{{- end }}
{{- end }}
{{- if and .app (ne $.Values.certferry.mode "init") (eq (include "certferry.appReload" (list $ .)) "client") }}
{{- fail (printf "certferry: %s is reloaded by its own client, which only injection can run. Use the annotation certferry/app in place of this chart, or set reloadCommand or rollout" .app) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "certferry.variables" -}}
{{- include "certferry.checkSettings" . }}
{{- $settings := include "certferry.settings" . | fromJson }}
{{- if include "certferry.mayHold" . }}{{ $_ := set $settings "forceFile" (include "certferry.forceFile" .) }}{{ end }}
{{- range $key, $value := $settings }}
{{- if kindIs "slice" $value }}
{{- /* A command's words and a header's value may hold commas. */}}
{{- $value = get (dict "reloadCommand" (toJson $value) "healthHeaders" (join "\n" $value)) $key | default (join "," $value) }}
{{- end }}
- name: CERTFERRY_{{ regexReplaceAll "[A-Z]" $key "_$0" | upper }}
  {{- /* Kubernetes would expand $(NAME). */}}
  value: {{ toString $value | replace "$" "$$" | toJson }}
{{- end }}
- name: POD_NAME
  valueFrom: { fieldRef: { fieldPath: metadata.name } }
- name: POD_NAMESPACE
  valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
- name: POD_UID
  valueFrom: { fieldRef: { fieldPath: metadata.uid } }
- name: POD_ROLLED_AT
  valueFrom: { fieldRef: { fieldPath: "metadata.annotations['certferry/rolled-at']" } }
{{- with .Values.certferry.env }}
{{ toYaml . }}
{{- end }}
{{- end }}
