kind: Deployment
replicas: 1
user: 65532
container: {}
volumes: []
certferry:
  shareProcessNamespace: true
