apiVersion: v2
name: example
description: nginx that serves a rotating certificate, to show the certferry library chart
type: application
version: 0.4.0
dependencies:
  # charts/certferry is a link to the library, so this chart installs straight from a checkout.
  # Flux leaves links out, and builds the dependency from `repository` instead.
  - name: certferry
    repository: file://../certferry
    version: 0.4.0
