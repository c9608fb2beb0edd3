apiVersion: v2
name: workload
description: Any one container beside certferry, for the pod tests
version: 0.4.0
dependencies:
  - { name: certferry, version: 0.4.0 }
