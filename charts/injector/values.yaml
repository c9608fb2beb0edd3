# The namespaces whose pods are injected. Empty means all but the injector's own.
namespaces: []

# Delivers a changed Secret or ConfigMap at once to injected pods that have no Role, by annotating those pods.
# It needs the right to list Secrets and patch pods in the served namespaces, so it is off unless you choose it.
refreshMounts: false

tls:
  # A Secret with tls.crt, tls.key and ca.crt for RELEASE.NAMESPACE.svc. Empty means that the chart makes one.
  secretName: ''

replicas: 2

# The port that the API server calls. A private GKE cluster lets its control plane reach only 443 and 10250.
# On Fargate and with hostNetwork, 10250 is the kubelet's: choose another, such as 10260.
port: 10250

# The port of the webhook's probes and metrics.
healthPort: 9754

# For a cluster whose control plane cannot reach pods, such as EKS with another CNI. Each replica needs a node of its own.
hostNetwork: false

# Lets a pod choose its sidecar's requests and limits, with the annotation certferry/resources.
allowResources: false

# How long the API server waits for an answer.
timeoutSeconds: 10

# How long a stopping replica goes on answering, while the Service catches up.
shutdownDelaySeconds: 10

logLevel: info

# For the containers of the webhook and of refreshMounts. Those of the sidecars are `certferry.resources`.
resources:
  requests: { cpu: 10m, memory: 48Mi }
  limits: { memory: 384Mi }

# For the injector's own pods.
imagePullSecrets: []
nodeSelector: {}
tolerations: []
# Empty means that the chart makes a class, above ordinary workloads: no annotated pod starts without the injector.
priorityClassName: ''

# The library chart's values. `image` and `resources` apply to every injected sidecar; the rest only to the injector's own.
certferry:
  image:
    repository: certferry
    # Empty means the library chart's appVersion.
    tag: ''
    pullPolicy: IfNotPresent
