name: adds the tier beside other labels
manifest: {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}}
result: {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web, example.com/tier: standard}}}
---
name: keeps a chosen tier
manifest: {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {example.com/tier: gold}}}
outcome: Allowed
