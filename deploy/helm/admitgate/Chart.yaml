apiVersion: v2
name: admitgate
description: An admission gateway for Kubernetes, with its bundled backends
type: application
version: 0.1.0
appVersion: 0.1.0
# The registration needs match conditions.
kubeVersion: ">=1.30.0-0"
