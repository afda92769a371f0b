apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: owned, labels: {owner: shop}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: stray}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: legacy}}
