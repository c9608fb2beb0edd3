{{- include "injector.configureSidecar" . }}
{{- include "injector.checkPorts" . }}
{{- $sidecar := include "certferry.initContainers" . | fromYamlArray | first }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "injector.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A new pod cannot have the node's ports while the old one does.
    rollingUpdate: { maxUnavailable: 1, maxSurge: 0 }
    {{- else }}
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
    {{- end }}
  selector:
    matchLabels:
      {{- include "injector.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "injector.labels" . | nindent 8 }}
        {{- include "certferry.podLabels" . | nindent 8 }}
    spec:
      {{- include "certferry.podSpec" . | nindent 6 }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 20 }}
      priorityClassName: {{ .Values.priorityClassName | default (include "injector.clusterName" .) | quote }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "injector.placement" . | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "injector.selectorLabels" . | nindent 14 }}
      initContainers:
        {{- include "certferry.initContainers" . | nindent 8 }}
      containers:
        - name: webhook
          image: {{ $sidecar.image | quote }}
          imagePullPolicy: {{ $sidecar.imagePullPolicy }}
          args:
            - webhook
            - {{ printf "--image=%s" $sidecar.image | quote }}
            - --image-pull-policy={{ $sidecar.imagePullPolicy }}
            {{- /* Unless the operator chose them, they follow each pod's QoS class. */}}
            {{- if not (deepEqual $sidecar.resources (include "certferry.tables" . | fromJson).defaultResources) }}
            - {{ printf "--resources=%s" (toJson ($sidecar.resources | default dict)) | quote }}
            {{- end }}
            {{- if .Values.allowResources }}
            - --allow-resources
            {{- end }}
            - --listen=:{{ int .Values.port }}
            - --health-listen=:{{ include "injector.healthPort" . }}
            {{- /* A review may ask twice in a row, and must still answer before the API server gives up on it. */}}
            - --api-timeout={{ mul .Values.timeoutSeconds 400 }}ms
            - --shutdown-delay={{ int .Values.shutdownDelaySeconds }}s
            - --log-level={{ .Values.logLevel }}
          ports:
            - { name: https, containerPort: {{ int .Values.port }} }
            - { name: health, containerPort: {{ include "injector.healthPort" . }} }
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 30
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson $sidecar.securityContext }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- include "certferry.volumeMounts" . | nindent 12 }}
            - { name: certferry-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true }
      volumes:
        {{- include "certferry.volumes" . | nindent 8 }}
