{{- if .Values.refreshMounts }}
{{- /*
It has a pod and a service account of its own. So the webhook, which takes requests from the network, never holds the
right to read Secrets, and a cluster's changes cannot slow admission.
*/}}
{{- include "injector.configureSidecar" . }}
{{- $sidecar := include "certferry.initContainers" . | fromYamlArray | first }}
{{- $name := printf "%s-refresh-mounts" .Release.Name }}
{{- $selector := dict "app.kubernetes.io/name" "certferry-refresh-mounts" "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge (dict "app.kubernetes.io/managed-by" .Release.Service) $selector }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
{{- if .Values.certferry.rbac.create }}
{{- $role := printf "%s-refresh-mounts" (include "injector.clusterName" .) }}
{{- $kind := empty .Values.namespaces | ternary "ClusterRole" "Role" }}
{{- range $namespace := .Values.namespaces | default (list "") | uniq }}
{{- $metadata := dict "name" $role "labels" $labels }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules:
  # It asks only for metadata, but RBAC cannot grant that without the values.
  - { apiGroups: [''], resources: [secrets, configmaps], verbs: [list, watch] }
  - { apiGroups: [''], resources: [pods], verbs: [list, watch, patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role | quote }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name | quote }}, namespace: {{ $.Release.Namespace | quote }} }
{{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  {{- /* One replica is enough, since the kubelet stands in while it is down. More are safe, and an upgrade has two. */}}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      serviceAccountName: {{ $name | quote }}
      enableServiceLinks: false
      {{- include "injector.placement" . | nindent 6 }}
      containers:
        - name: refresh-mounts
          image: {{ $sidecar.image | quote }}
          imagePullPolicy: {{ $sidecar.imagePullPolicy }}
          args:
            - refresh-mounts
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            - --health-listen=:{{ include "injector.healthPort" . }}
            - --log-level={{ .Values.logLevel }}
          ports:
            - { name: health, containerPort: {{ include "injector.healthPort" . }} }
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 30
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson $sidecar.securityContext }}
          terminationMessagePolicy: FallbackToLogsOnError
{{- if .Values.certferry.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.certferry.podMonitor.labels }}
spec:
  selector:
    matchLabels: {{ toJson $selector }}
  podMetricsEndpoints:
    - { port: health, path: /metrics }
{{- end }}
{{- end }}
