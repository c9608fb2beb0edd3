replicas: 1

nginx:
  image: nginx:1.28-alpine
  pullPolicy: IfNotPresent
  # With `certferry.bundles`, add the bundle's name to this path.
  certificates: /var/run/certferry/certs

certferry:
  # nginx runs as this user too, so that it can be signalled.
  runAsUser: 101
  # nginx is the pod's only container, and does not need to be process 1.
  shareProcessNamespace: true
  # A source in a namespace that does not exist stops an upgrade before it changes anything, and is named.
  rbac: { missingNamespaces: fail }
  settings:
    source: secret://web-tls
    app: nginx
