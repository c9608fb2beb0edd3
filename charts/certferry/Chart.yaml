apiVersion: v2
name: certferry
description: Adds the certferry sidecar, its volumes and its RBAC to the pods of another chart
type: library
version: 0.4.0
appVersion: 0.4.0
