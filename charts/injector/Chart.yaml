apiVersion: v2
name: injector
description: The admission webhook that adds the certferry sidecar to annotated pods
type: application
version: 0.4.0
appVersion: 0.4.0
# For native sidecars and matchConditions.
kubeVersion: '>=1.29.0-0'
dependencies:
  # charts/certferry is a link to the library, so this chart installs straight from a checkout.
  # Flux leaves links out, and builds the dependency from `repository` instead.
  - name: certferry
    repository: file://../certferry
    version: 0.4.0
