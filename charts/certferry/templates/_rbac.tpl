{{/*
The permissions that the settings need. These templates are internal.
A need is { scope, group, resource, verbs, name }, where the scope is a namespace or "*" for the cluster.
tables.json is generated from certferry's own tables, and a test holds the result to its parser.
*/}}

{{- define "certferry.tables" -}}
{{ .Subcharts.certferry.Files.Get "tables.json" }}
{{- end }}

{{/* Takes a list: the root context, a setting, the value under rbac that allows it, and what that lets the pod do. */}}
{{- define "certferry.requireGrant" -}}
{{- $rbac := (first .).Values.certferry.rbac }}
{{- if and $rbac.create (not (get $rbac (index . 2))) }}
{{- fail (printf "certferry: %s needs certferry.rbac.%s=true, which lets the pod %s" (index . 1) (index . 2) (index . 3)) }}
{{- end }}
{{- end }}

{{- define "certferry.sourceNeeds" -}}
{{- $keys := (include "certferry.tables" . | fromJson).referenceSettings }}
{{- $references := dict (get (include "certferry.settings" . | fromJson) "config" | trim) true }}
{{- range $bundle := include "certferry.bundles" . | fromJsonArray }}
{{- range $key, $shape := $keys }}
{{- with $value := get $bundle $key }}
{{- /* A list in the config file is not split again, and nor is a setting that takes one reference. */}}
{{- $whole := or (ne $shape "list") (and (kindIs "slice" $value) (hasKey (get ($.Values.certferry.bundles | default dict) (get $bundle "name") | default dict) $key)) }}
{{- if not $whole }}{{ $value = include "certferry.items" $value | fromJsonArray }}{{ end }}
{{- range toStrings $value }}{{ $_ := set $references (trim .) true }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- $needs := list }}
{{- range keys $references }}
{{- with regexFind "(?i)^(secret|configmap)://[^#?]+" . }}
{{- $parts := replace "://" "/" . | lower | splitList "/" }}
{{- $scope := ternary (index $parts 1) $.Release.Namespace (eq (len $parts) 3) }}
{{- if eq $scope "" "*" }}{{ fail (printf "certferry: %q is not NAME or NAMESPACE/NAME" .) }}{{ end }}
{{- $isPerPod := contains "{pod}" (lower .) }}
{{- if and $isPerPod $.Values.certferry.rbac.create (not $.Values.certferry.pods) }}
{{- fail (printf "certferry: %s names an object for each pod. List the pods' names in certferry.pods, so that the Role can name those objects" .) }}
{{- end }}
{{- range $pod := and $isPerPod $.Values.certferry.pods | default (list "{pod}") }}
{{- $needs = append $needs (dict "scope" (replace "{pod}" $pod $scope) "group" "" "resource" (printf "%ss" (first $parts)) "verbs" "get list watch" "name" (last $parts | replace "{pod}" $pod)) }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $needs }}
{{- end }}

{{- define "certferry.discoveryNeeds" -}}
{{- $settings := include "certferry.settings" . | fromJson }}
{{- $needs := list }}
{{- if get $settings "selector" | trim }}
{{- include "certferry.requireGrant" (list . "selector" "discovery" "read every Secret in the namespaces where it looks") }}
{{- if and (not $settings.config) (include "certferry.items" (get $settings "source") | fromJsonArray) }}
{{- fail "certferry: selector gives each bundle its source. Set certferry.settings.source to null, or move it under certferry.bundles" }}
{{- end }}
{{- $scopes := include "certferry.items" (get $settings "namespaces") | lower | fromJsonArray | default (list .Release.Namespace) }}
{{- range ternary (list "*") $scopes (has "*" $scopes) }}
{{- $needs = append $needs (dict "scope" . "group" "" "resource" "secrets" "verbs" "list watch") }}
{{- end }}
{{- end }}
{{- toJson $needs }}
{{- end }}

{{- define "certferry.publishNeeds" -}}
{{- $kinds := (include "certferry.tables" . | fromJson).caTargets }}
{{- $needs := list }}
{{- range $bundle := include "certferry.bundles" . | fromJsonArray }}
{{- range $target := include "certferry.items" (get $bundle "publishCa") | fromJsonArray }}
{{- if eq $.Values.certferry.mode "init" }}
{{- fail "certferry: only a sidecar keeps a CA published. Remove publishCa, or set certferry.mode to native or classic" }}
{{- end }}
{{- include "certferry.requireGrant" (list $ "publishCa" "publishCa" "patch those objects, and so redirect what is sent to them") }}
{{- $parts := splitList "/" (lower $target) }}
{{- $typed := first $parts | splitList "." | first | trimSuffix "s" }}
{{- $found := dict }}
{{- range $name, $kind := $kinds }}
{{- if eq $typed $name (trimSuffix "s" $kind.resource) }}{{ $found = $kind }}{{ end }}
{{- end }}
{{- if not (and $found (eq (len $parts) 2) (last $parts)) }}
{{- fail (printf "certferry: publishCa: %q is not KIND/NAME. The kinds are %s" $target (keys $kinds | sortAlpha | join ", ")) }}
{{- end }}
{{- $needs = append $needs (merge (dict "scope" "*" "verbs" "get list watch patch" "name" (last $parts)) $found) }}
{{- end }}
{{- end }}
{{- toJson $needs }}
{{- end }}

{{- define "certferry.rolloutNeeds" -}}
{{- $needs := list }}
{{- range $bundle := include "certferry.bundles" . | fromJsonArray }}
{{- with and (ne $.Values.certferry.mode "init") (get $bundle "rollout" | trim | lower) }}
{{- include "certferry.requireGrant" (list $ "rollout" "rollout" "replace its workload") }}
{{- $parts := splitList "/" . }}
{{- if and (eq . "self") $.Values.certferry.rbac.create }}
{{- fail "certferry: this chart cannot see which workload \"self\" is, and its Role must name it. Write rollout as KIND/NAME, such as deployment/web" }}
{{- end }}
{{- $kind := get (include "certferry.tables" $ | fromJson).workloads (first $parts) | default (dict "group" "apps") }}
{{- $needs = append $needs (dict "scope" $.Release.Namespace "group" $kind.group "resource" (printf "%ss" (first $parts)) "verbs" "get patch" "name" (last $parts)) }}
{{- end }}
{{- end }}
{{- toJson $needs }}
{{- end }}

{{/* The names of the canaries. */}}
{{- define "certferry.canaries" -}}
{{- $names := list }}
{{- range include "certferry.bundles" . | fromJsonArray }}{{ $names = append $names (get . "canary" | trim) }}{{ end }}
{{- compact $names | uniq | toJson }}
{{- end }}

{{/* Never `create` on a Secret, with which the pod could have a token made for any service account. */}}
{{- define "certferry.canaryNeeds" -}}
{{- $needs := list }}
{{- range include "certferry.canaries" . | fromJsonArray }}
{{- $needs = append $needs (dict "scope" $.Release.Namespace "group" "coordination.k8s.io" "resource" "leases" "verbs" "get list watch patch create" "name" .) }}
{{- $needs = append $needs (dict "scope" $.Release.Namespace "group" "" "resource" "secrets" "verbs" "get patch" "name" (printf "certferry-%s" .)) }}
{{- end }}
{{- toJson $needs }}
{{- end }}

{{/* Events go along with any other Role, and get one of their own only if the settings ask for them. */}}
{{- define "certferry.needs" -}}
{{- $needs := list }}
{{- range $part := list "source" "discovery" "publish" "rollout" "canary" }}
{{- $needs = concat $needs (include (printf "certferry.%sNeeds" $part) $ | fromJsonArray) }}
{{- end }}
{{- $events := get (include "certferry.settings" . | fromJson) "events" | toString | trim }}
{{- if or (include "certferry.isOn" $events) (and $needs (not $events)) }}
{{- $needs = append $needs (dict "scope" .Release.Namespace "group" "" "resource" "events" "verbs" "create patch") }}
{{- end }}
{{- toJson $needs }}
{{- end }}

{{/* The rules by scope, with the needs that differ only in their names joined. */}}
{{- define "certferry.rules" -}}
{{- $scopes := dict }}
{{- range include "certferry.needs" . | fromJsonArray }}
{{- $rules := get $scopes .scope | default dict }}
{{- $key := printf "%s %s" .resource .verbs }}
{{- $rule := get $rules $key | default (dict "apiGroups" (list .group) "resources" (list .resource) "verbs" (splitList " " .verbs)) }}
{{- if hasKey . "name" }}
{{- $_ := set $rule "resourceNames" (set ($rule.resourceNames | default dict) .name true) }}
{{- end }}
{{- $_ := set $scopes .scope (set $rules $key $rule) }}
{{- end }}
{{- range $rules := $scopes }}
{{- range $rule := $rules }}
{{- with $rule.resourceNames }}{{ $_ := set $rule "resourceNames" (keys . | sortAlpha) }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $scopes }}
{{- end }}

{{- define "certferry.needsToken" -}}
{{ if or (include "certferry.rules" . | fromJson) .Values.certferry.settings.config }}true{{ end }}
{{- end }}

{{/*
The other namespaces that need a Role and do not exist. Helm fails on a lookup that it may not make, so a namespace is
asked for only while its Role is absent. Without a cluster every lookup is empty, and a list tells the two cases apart.
*/}}
{{- define "certferry.missingNamespaces" -}}
{{- $missing := list }}
{{- if and .Values.certferry.rbac.create (has (get .Values.certferry.rbac "missingNamespaces") (list "fail" "skip")) }}
{{- range $scope, $_ := omit (include "certferry.rules" . | fromJson) "*" .Release.Namespace }}
{{- if not (lookup "rbac.authorization.k8s.io/v1" "Role" $scope (include "certferry.sharedName" $)) }}
{{- if not (lookup "v1" "Namespace" "" $scope) }}
{{- if lookup "rbac.authorization.k8s.io/v1" "Role" $scope "" }}{{ $missing = append $missing $scope }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $missing }}
{{- end }}

{{/* Outside the release's namespace, a release of the same name elsewhere must not clash. */}}
{{- define "certferry.sharedName" -}}
{{ include "certferry.name" . }}-certferry.{{ .Release.Namespace }}
{{- end }}

{{- define "certferry.rbac" }}
{{- $missing := include "certferry.missingNamespaces" . | fromJsonArray }}
{{- if and $missing (ne (get .Values.certferry.rbac "missingNamespaces") "skip") }}
{{- fail (printf "certferry: the settings read from namespaces that do not exist: %s. Create them, correct the references, or set certferry.rbac.missingNamespaces to \"skip\" to go on without their Roles (or to \"ignore\" if this release creates them)" (join ", " $missing)) }}
{{- end }}
{{- range $scope, $rules := include "certferry.rules" . | fromJson }}
{{- if eq (include "certferry.serviceAccountName" $) "default" }}
{{- fail "certferry: the settings need a Role, and every pod of the service account \"default\" would gain it. Set certferry.serviceAccount.name to an account of this workload's own" }}
{{- end }}
{{- if not (has $scope $missing) }}
{{- $kind := ternary "ClusterRole" "Role" (eq $scope "*") }}
{{- $name := ternary (printf "%s-certferry" (include "certferry.name" $)) (include "certferry.sharedName" $) (eq $scope $.Release.Namespace) }}
{{- $metadata := ternary (dict "name" $name) (dict "name" $name "namespace" $scope) (eq $scope "*") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $rules }}
  {{- toYaml (list .) | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }} }
subjects:
  - kind: ServiceAccount
    name: {{ include "certferry.serviceAccountName" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}
