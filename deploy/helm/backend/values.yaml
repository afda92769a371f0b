# A value with the name of one in the gateway's chart means the same.

# Objects are named RELEASE, or RELEASE-ALIAS under an alias in an umbrella chart. These two change that name.
nameOverride: ""           # gives RELEASE-THIS
fullnameOverride: ""       # gives THIS

image:
  repository: ""           # required
  tag: ""                  # this or the digest is required. For one of digits, use quotes or --set-string
  digest: ""               # replaces the tag
  pullPolicy: IfNotPresent
  pullSecrets: []          # names

# The AdmissionBackend.
backend:
  create: true             # false if an administrator applies it, since it is cluster-scoped
  name: ""                 # default: that of the other objects
  labels: {}               # such as track: canary, for a gateway's registration.backendSelector
  # It never sees this namespace. Otherwise a fail-closed backend that is down may refuse its own upgrade.
  exemptOwnNamespace: true
  spec: {}                 # such as params or mode. The chart sets the endpoint

# The release of the gateway's chart. Only its gateway and its scan may call the backend.
gateway:
  release: admitgate       # or the name that its nameOverride or fullnameOverride gives
  namespace: admitgate

replicas: 2
autoscaled: false          # true leaves replicas out of the Deployment, for an autoscaler
headless: false            # files or plaintext: lets each gateway call every replica, as selfManaged always does. Set it at install
command: []                # default: the image's entry point, which must take the SDKs' flags
extraArgs: []
extraEnv: []
extraVolumes: []           # the root file system is read-only, but for /tmp
extraVolumeMounts: []
readinessProbe: {}         # default: gRPC health, or with TLS a TCP connection
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 512Mi}

serviceAccount:
  annotations: {}
  mountToken: false        # true for a backend that calls the apiserver

# How the gateway calls the backend.
backendTLS:
  # selfManaged: mutual TLS, with a certificate that the gateway issues and rotates.
  # files: mutual TLS, with tls.crt, tls.key and ca.crt in a Secret that you or cert-manager fill.
  # plaintext: for a mesh.
  mode: ""                 # default: plaintext with a mesh, files with issuerRef, and otherwise selfManaged
  alsoServe: ""            # a second container serves this mode too, during a change to or from selfManaged
  checkBackends: true      # an upgrade stops if it ends a mode that a Backend uses; false if you may not list Backends
  enabled: null            # without a mode, true means files and false means plaintext
  secretName: ""           # files; default: RELEASE-tls
  clientName: ""           # files: the DNS name or SPIFFE ID in the gateway's certificate; default: its Service's name
  issuerRef: {}            # files: have cert-manager fill the Secret, such as {name: ca, kind: ClusterIssuer}

certManager:
  namespace: cert-manager  # with issuerRef the backend does not see it, so that cert-manager can restart

mesh:
  # istio adds strict mTLS, an AuthorizationPolicy and a VirtualService, and istio-ambient the first two. linkerd adds a
  # Server and its policies, which leave only the health check open to all, for the kubelet.
  provider: none           # istio, istio-ambient or linkerd
  trustDomain: cluster.local   # Istio's
  revision: ""             # Istio's, for the label istio.io/rev
  retries: false           # true leaves Istio's default retries on, which can call a mutator twice

networkPolicy:
  enabled: true            # false for a gateway on the host's network, which its labels do not identify
  extraFrom: []            # more peers, such as a second gateway

pods:
  labels: {}
  annotations: {}
  priorityClassName: ""    # such as admitgate, which the gateway's chart creates
  nodeSelector: {}
  tolerations: []
  affinity: {}
  runAsUser: null          # default: the image's, which must be a number other than 0
