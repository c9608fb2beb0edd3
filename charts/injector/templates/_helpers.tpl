{{/* The name of the objects that have no namespace. Releases of one name in two namespaces must not share them. */}}
{{- define "injector.clusterName" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}
{{- end }}

{{- define "injector.host" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "injector.secretName" -}}
{{ .Values.tls.secretName | default (printf "%s-tls" .Release.Name) }}
{{- end }}

{{- define "injector.selectorLabels" -}}
app.kubernetes.io/name: certferry-injector
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "injector.labels" -}}
{{ include "injector.selectorLabels" . }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{/* Fills in the library's values that depend on the release. Include it before any template of the library. */}}
{{- define "injector.configureSidecar" -}}
{{- $values := .Values.certferry }}
{{- if ne $values.mode "native" }}
{{- fail "certferry.mode must be native: it is the mode of the injector's own sidecar. A pod chooses its mode with the annotation certferry/mode" }}
{{- end }}
{{- if $values.bundles }}
{{- fail "certferry.bundles would go to the injector's own sidecar. A pod lists its bundles in the annotation certferry/bundles" }}
{{- end }}
{{- $name := include "injector.clusterName" . }}
{{- $own := dict
  "source" (printf "secret://%s" (include "injector.secretName" .))
  "publishCa" (printf "mutatingwebhookconfiguration/%s,validatingwebhookconfiguration/%s" $name $name)
  "expectNames" (include "injector.host" .)
  "expectUsage" "server"
  "verifyAddress" (printf "127.0.0.1:%d" (int .Values.port)) }}
{{- range $key, $value := $own }}
{{- if ne (toString (get $values.settings $key | default $value)) $value }}
{{- fail (printf "certferry.settings.%s is set by this chart, for the injector's own certificate. To bring your own, set tls.secretName; a pod's settings go in its annotations" $key) }}
{{- end }}
{{- $_ := set $values.settings $key $value }}
{{- end }}
{{- $_ := set $values.rbac "publishCa" true }}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}{{ $_ := set $values "runAsUser" "platform" }}{{ end }}
{{- end }}

{{/* What both webhooks share. It takes a list of the root context and the path. */}}
{{- define "injector.webhook" -}}
{{- $ := first . -}}
{{- if has $.Release.Namespace $.Values.namespaces }}
{{- fail (printf "namespaces lists %s, where the injector itself runs and injects nothing. Install it in a namespace of its own" $.Release.Namespace) }}
{{- end -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: {{ int $.Values.timeoutSeconds }}
{{- /* There is no caBundle: the sidecar keeps it, and Helm leaves alone a field that the chart never sets. */}}
clientConfig:
  service:
    name: {{ $.Release.Name | quote }}
    namespace: {{ $.Release.Namespace | quote }}
    path: {{ last . }}
{{- end }}

{{/* A match condition. It is no namespaceSelector, since a platform that rewrites those would conflict with each upgrade. */}}
{{- define "injector.inNamespaces" -}}
name: in-served-namespace
{{- with .Values.namespaces }}
expression: {{ printf "request.namespace in %s" (toJson .) | quote }}
{{- else }}
expression: {{ printf "request.namespace != %q" .Release.Namespace | quote }}
{{- end }}
{{- end }}

{{- define "injector.configurationMetadata" -}}
name: {{ include "injector.clusterName" . | quote }}
labels:
  {{- include "injector.labels" . | nindent 2 }}
{{- /* Otherwise AKS passes over every namespace with the label control-plane, and its pods would get no sidecar. */}}
annotations: { admissions.enforcer/disabled: 'true' }
{{- end }}

{{/* The fields of a pod's spec that come straight from the values. */}}
{{- define "injector.placement" -}}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "injector.healthPort" -}}
{{ .Values.healthPort | default 9754 | int }}
{{- end }}

{{- define "injector.checkPorts" -}}
{{- $ports := list (int .Values.port) (include "injector.healthPort" . | int) (int .Values.certferry.port) }}
{{- if lt (len (uniq $ports)) 3 }}{{ fail "port, healthPort and certferry.port must differ" }}{{ end }}
{{- if and .Values.hostNetwork (has 10250 $ports) }}
{{- fail "with hostNetwork, the port 10250 is the kubelet's. Set port to another, such as 10260" }}
{{- end }}
{{- end }}

{{/* CEL: whether a pod turns injection off, which must work while the injector is down. */}}
{{- define "injector.isTurnedOff" -}}
object.metadata.?annotations[?"certferry/inject"].orValue("").trim().lowerAscii() in ["false", "no", "off", "0"]
{{- end }}

{{/* CEL: whether an object asks for injection. It takes a list of the root context and the object's path. */}}
{{- define "injector.isAnnotated" -}}
{{- $own := (first .).Files.Get "own-annotations.json" | fromJsonArray | toJson -}}
{{ last . }}.?metadata.?annotations.orValue({}).exists(key, key.lowerAscii().startsWith("certferry/") && !(key in {{ $own }}))
{{- end }}

{{/* CEL: whether a pod template has a label or a wrong prefix that was meant for certferry. It takes the template's path. */}}
{{- define "injector.hasLookalike" -}}
{{ . }}.?metadata.?annotations.orValue({}).exists(key, key.matches("(?i)^(certferry[^/]|c[er]{1,2}t?[-_.]?f+[er]+[eiy]*/)") && !key.startsWith("certferry/")) || {{ . }}.?metadata.?labels.orValue({}).exists(key, key.startsWith("certferry/") && key != "certferry/name")
{{- end }}
