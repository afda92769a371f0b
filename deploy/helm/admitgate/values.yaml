# Objects are named after the release: RELEASE for the gateway, RELEASE-NAME for a backend.
# These two change that name. Set them at install, as in an umbrella chart.
nameOverride: ""           # gives RELEASE-THIS
fullnameOverride: ""       # gives THIS

image:
  repository: ""           # required, unless the chart of a release has it
  tag: ""                  # default: the chart's appVersion. For one of digits, use quotes or --set-string
  digest: ""               # replaces the tag
  pullPolicy: IfNotPresent
  pullSecrets: []          # names

crd:
  install: true            # false for a second release, such as a canary

registration:
  name: ""                 # of the webhook configurations; default: the release's
  backendSelector: ""      # a label selector, such as track!=canary
  exemptNamespaces: [kube-system, kube-node-lease]   # besides the release's; your list replaces this one, so repeat both
  # Each of these is exempt too if Helm finds a stored Pod on the host's network in it, as a network plugin has.
  networkNamespaces:
    [calico-system, cilium, cilium-system, kube-flannel, kube-ovn, kube-router, openshift-multus,
     openshift-network-operator, openshift-ovn-kubernetes, openshift-sdn, ovn-kubernetes, tigera-operator]

service:
  managedBy: chart         # or gateway, which then also repairs it
  port: 443
  annotations: {}          # only if the chart manages it

gateway:
  replicas: 2
  autoscaled: false        # true leaves replicas out of the Deployment, for an autoscaler
  port: 8443               # the control plane must reach it: on a private GKE cluster, 10250 is open
  metricsPort: 9090
  hostNetwork: false       # for a control plane that cannot reach Pod addresses; both ports must be free on the nodes
  captureBytes: ""         # such as 16Mi, to keep denied and failed reviews; whoever may port-forward to the Pods can read them
  refusePodCallers: true   # refuses a review from an ordinary Pod's address, and needs the right to list Pods
  # Leaves an Event for each refusal and each write that failed open, for `admitgate why`. null means true, unless
  # refusePodCallers is off and there is no certificates.clientCA: any Pod could then have it write an Event anywhere.
  events: null
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  goMemLimit: 460MiB       # keep it a little below the memory limit
  pods: {}                 # as the top-level pods, for the gateway alone

certificates:
  # selfManaged: the gateway keeps a CA in the Secret, and rotates it.
  # files: the Secret, with tls.crt, tls.key and ca.crt, is mounted.
  # serviceCA: the same, with the CA bundle in a ConfigMap, as on OpenShift.
  mode: selfManaged
  secretName: ""           # default: RELEASE-tls
  issuerRef: {}            # files: have cert-manager fill the Secret, such as {name: ca, kind: ClusterIssuer}
  caBundleConfigMap: openshift-service-ca.crt/service-ca.crt   # serviceCA: NAME[/KEY]
  clientCA:                # require the apiserver's client certificate
    configMap: ""          # with ca.crt
    names: []

# How the gateway calls the bundled backends.
backendTLS:
  # selfManaged: mutual TLS, with certificates that the gateway issues and rotates.
  # files: mutual TLS, with tls.crt, tls.key and ca.crt in the Secrets RELEASE-client-tls and RELEASE-NAME-tls.
  # plaintext: for a mesh.
  mode: ""                 # default: plaintext with a mesh, files with issuerRef, and otherwise selfManaged
  alsoServe: ""            # plaintext or files: a second container serves that too, while Backends move to selfManaged
  enabled: null            # without a mode, true means files and false means plaintext
  clientName: ""           # files: the DNS name or SPIFFE ID in the gateway's certificate; default: RELEASE.NAMESPACE.svc
  issuerRef: {}            # files: have cert-manager fill the Secrets

certManager:
  namespace: cert-manager  # exempt if an issuerRef is set, so that cert-manager can restart and renew a certificate

mesh:
  provider: none           # istio, istio-ambient or linkerd
  namespace: ""            # of its control plane, which is exempt; default: istio-system or linkerd
  trustDomain: cluster.local   # Istio's
  revision: ""             # Istio's, for the label istio.io/rev
  retries: false           # true leaves Istio's default retries on, which can call a mutator twice

# A backend does nothing until an AdmissionBackend names it.
backends:
  cel:
    enabled: true
    # What the look-ups of all its Backends may read, such as {apiGroups: [networking.k8s.io], resources: [ingresses]}.
    lookups: []
    authorizer: false      # lets it ask what a user may do
  env-injector: {enabled: false}
  pod-security: {enabled: true}
  rego:
    enabled: false
    lookups: []            # as for cel, for data.inventory
  replica-limit: {enabled: false}
# Each backend above can set these for itself.
backendDefaults:
  replicas: 2
  autoscaled: false        # true leaves replicas out of the Deployment, for an autoscaler
  headless: false          # of the Service RELEASE-NAME, for Backends with its address; it cannot change later
  streaming: false         # sets grpc.streaming for the Backends that say `bundled`
  sharedCalls: true        # sets grpc.sharedCalls for them: false sends each call alone
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  goMemLimit: ""           # default: four fifths of the memory limit
  pods: {}                 # as the top-level pods

# A CronJob that judges what the cluster stores, and keeps the results as PolicyReports. Their CRDs must be installed.
scan:
  enabled: false
  schedule: "17 * * * *"
  deadlineSeconds: 3000    # a scan that takes longer is ended, and fails
  # What it may list besides workloads and the other common resources, such as {apiGroups: [argoproj.io], resources: [rollouts]}.
  # It may not list Secrets unless they are named here.
  read: []
  extraArgs: []            # such as --skip-resources=events, or --report-passes for Policy Reporter
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  goMemLimit: ""           # default: four fifths of the memory limit
  pods: {}                 # as the top-level pods, for the scan alone

rbac:
  # More parents that include: [Parent] may read, such as {apiGroups: [argoproj.io], resources: [rollouts]}.
  # A ClusterRole with the label admitgate.io/aggregate-to-parents: "true" adds to them too.
  parents: []
  # What a Backend's caBundleFrom may read, such as {kind: ConfigMap, namespace: team-a, name: ca}.
  caBundles: []

# For the Pods of the gateway, the backends and the scan. A key in a component's own `pods` replaces the one here,
# but labels and annotations add up.
pods:
  labels: {}
  annotations: {}
  priorityClassName: ""    # default: the class below for the gateway and the backends, and none for the scan
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []   # default: a Deployment is spread over nodes and zones where that is possible
  runAsUser: null          # default: the image's, 65532, or the one that the platform assigns, as OpenShift does

priorityClass:
  create: true             # a PriorityClass named RELEASE, with the highest value below the system's own

networkPolicy:
  # null: the backends and the scan get policies, and the gateway gets one if webhookFrom or metricsFrom is set.
  #   With gateway.hostNetwork there are none.
  # true: the gateway gets one in any case. false: there are none.
  enabled: null
  # The peers of the gateway's two ports. Its policy opens a port with no peers to everyone, even under a default deny.
  webhookFrom: []          # the apiserver's address, which differs by platform
  metricsFrom: []
  extraFrom: []            # who may reach the backends besides the gateway and the scan

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  scheme: http             # https under a mesh's strict mTLS, with Prometheus's certificate in tlsConfig
  tlsConfig: {}

# The alert rules, for the Prometheus operator.
prometheusRule:
  enabled: false
  labels: {}

# The dashboard, in a ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {}               # default: grafana_dashboard: "1"
  annotations: {}
