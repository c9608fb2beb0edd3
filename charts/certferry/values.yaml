# In your chart, these values go under the key `certferry`.

# native:  a native sidecar (Kubernetes 1.29 or later)
# init:    an init container that writes once
# classic: an init container and a plain sidecar, for older clusters
mode: native

# Names the service account, Roles, ConfigMap and monitors. Empty means the release's name.
name: ''

image:
  repository: certferry
  # Empty means this chart's appVersion.
  tag: ''
  pullPolicy: IfNotPresent

# certferry's settings, by config key: source, app, roleArn and so on. With `bundles`, they are the defaults.
# A null unsets one.
settings: {}

# Several bundles, as in the config file. They go into a ConfigMap, so an edit restarts no pod.
# bundles: {}

# For {pod} in a reference: the name of each pod, such as [db-0, db-1], so that the Role can name its objects.
# pods: []

# Allows shared processes, which a signal needs. The pod gets them only if the settings send one.
# Do not allow them if two containers run as one user, or if a container must be process 1.
shareProcessNamespace: false

# Signals need the application's user. The group must differ from the application's,
# or the application could read the sidecar's token through /proc.
# A null leaves an ID out. `runAsUser: platform` leaves out all three, for OpenShift.
runAsUser: 65532
runAsGroup: 65532
# The group of the files, which every container of the pod joins.
fsGroup: 65533

port: 9753

serviceAccount:
  create: true
  # Empty means `name`. No Role is bound to `default`, which other pods share.
  name: ''
  # The pod's own role under IRSA. The role that reads is `settings.roleArn`.
  irsaRoleArn: ''
  annotations: {}

rbac:
  create: true
  # Grants get and patch on the workload that `rollout` names. Whoever holds that can replace the workload.
  rollout: false
  # Grants get, list, watch and patch on the objects that `publishCa` names. Whoever holds that can redirect admission.
  publishCa: false
  # Grants list and watch on every Secret in the namespaces where `selector` looks.
  discovery: false
  # If a source's namespace does not exist: fail before anything changes, skip its Role, or ignore (do not look).
  # Choose fail, unless the release creates that namespace or you may not get namespaces.
  missingNamespaces: ignore

# How long a pod waits for its first files before the kubelet restarts the sidecar.
startupSeconds: 300

# The request covers a few bundles of any kind, and the limit two thousand; see docs/reference/performance.md.
# There is no CPU limit, since throttling would only delay the pod's start.
resources:
  requests: { cpu: 5m, memory: 32Mi }
  limits: { memory: 384Mi }

# The volume is in memory. It holds up to seven generations while changes come in a burst.
volumeSizeLimit: 64Mi

# More for the certferry containers, such as AWS_REGION, or the mount of a file:// source.
env: []
volumeMounts: []

# Both need the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
  # Keep it well above pollInterval and resyncInterval.
  staleSeconds: 900

# A Grafana dashboard, as a ConfigMap with the label that Grafana's sidecar looks for.
dashboard:
  enabled: false
  labels: { grafana_dashboard: '1' }
