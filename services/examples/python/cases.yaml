name: refuses a name without a team
manifest: {apiVersion: v1, kind: Namespace, metadata: {name: scratch}}
outcome: Denied
code: 422
message: must start with team-
---
name: allows a generated name
manifest: {apiVersion: v1, kind: Namespace, metadata: {generateName: team-ci-}}
outcome: Allowed
