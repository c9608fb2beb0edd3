{{/* The parts of the pod. Each takes the root context. */}}

{{- define "certferry.serviceAccountName" -}}
{{ .Values.certferry.serviceAccount.name | default (include "certferry.name" .) }}
{{- end }}

{{- define "certferry.podLabels" -}}
certferry/name: {{ include "certferry.name" . | quote }}
{{- end }}

{{/* The IDs that are set, as JSON. A null leaves one out, and `runAsUser: platform` leaves out all three. */}}
{{- define "certferry.ids" -}}
{{- $ids := dict }}
{{- if ne (toString .Values.certferry.runAsUser) "platform" }}
{{- range $key, $id := pick .Values.certferry "runAsUser" "runAsGroup" "fsGroup" }}
{{- if not (kindIs "invalid" $id) }}{{ $_ := set $ids $key (int64 $id | toString) }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $ids }}
{{- end }}

{{- define "certferry.podSpec" -}}
serviceAccountName: {{ include "certferry.serviceAccountName" . | quote }}
automountServiceAccountToken: false
{{- if include "certferry.signals" . }}
shareProcessNamespace: true
{{- end }}
securityContext:
  {{- with (include "certferry.ids" . | fromJson).fsGroup }}
  fsGroup: {{ . }}
  {{- end }}
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "certferry.container" -}}
{{- $values := .Values.certferry -}}
image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .Subcharts.certferry.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
env:
  {{- include "certferry.variables" . | trim | nindent 2 }}
resources:
  {{- toYaml $values.resources | nindent 2 }}
securityContext:
  {{- $ids := include "certferry.ids" . | fromJson }}
  {{- range $key, $id := omit $ids "fsGroup" }}
  {{ $key }}: {{ $id }}
  {{- end }}
  runAsNonRoot: {{ ne (get $ids "runAsUser") "0" }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
  seccompProfile: { type: RuntimeDefault }
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - { name: certferry, mountPath: /var/run/certferry }
  {{- if include "certferry.needsToken" . }}
  - { name: certferry-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true }
  {{- end }}
  {{- if include "certferry.mayHold" . }}
  - { name: certferry-force, mountPath: {{ include "certferry.forceFile" . | dir }}, readOnly: true }
  {{- end }}
  {{- with $values.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* There is no readiness probe: an outage of a source must take no pod out of service. */}}
{{- define "certferry.sidecar" -}}
- name: certferry
  args: [run]
  {{- include "certferry.container" . | nindent 2 }}
  ports:
    - { name: certferry, containerPort: {{ int .Values.certferry.port }} }
  livenessProbe:
    httpGet: { path: /healthz, port: certferry }
    periodSeconds: 30
    timeoutSeconds: 5
{{- end }}

{{- define "certferry.initContainers" -}}
{{- if eq .Values.certferry.mode "native" -}}
{{ include "certferry.sidecar" . }}
  restartPolicy: Always
  startupProbe:
    {{- /* No mesh sends a command through its proxy, and `kubectl describe` shows its output. Each try waits 3 s. */}}
    exec: { command: [/usr/local/bin/certferry, probe, {{ int .Values.certferry.port }}/readyz] }
    timeoutSeconds: 15
    periodSeconds: 1
    failureThreshold: {{ div (add (int .Values.certferry.startupSeconds) 2) 3 }}
{{- else -}}
- name: certferry-init
  args: [init]
  {{- include "certferry.container" . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "certferry.containers" -}}
{{- if eq .Values.certferry.mode "classic" }}{{ include "certferry.sidecar" . }}{{ end }}
{{- end }}

{{- define "certferry.volumeMounts" -}}
{{- with include "certferry.applicationDir" . -}}
- { name: certferry, mountPath: {{ quote . }}, subPath: certs, readOnly: true }
{{- else -}}
- { name: certferry, mountPath: /var/run/certferry, readOnly: true }
{{- end }}
{{- end }}

{{- define "certferry.volumes" -}}
- name: certferry
  emptyDir: { medium: Memory, sizeLimit: {{ .Values.certferry.volumeSizeLimit | quote }} }
{{- if include "certferry.needsToken" . }}
- name: certferry-token
  projected:
    sources:
      - serviceAccountToken: { path: token, expirationSeconds: 3600 }
      - configMap:
          name: kube-root-ca.crt
          items: [{ key: ca.crt, path: ca.crt }]
      - downwardAPI:
          items: [{ path: namespace, fieldRef: { fieldPath: metadata.namespace } }]
{{- end }}
{{- if include "certferry.mayHold" . }}
- name: certferry-force
  downwardAPI:
    items: [{ path: {{ include "certferry.forceFile" . | base }}, fieldRef: { fieldPath: "metadata.annotations['certferry/force']" } }]
{{- end }}
{{- end }}
