# Fifty rules that a platform team might have about Pods. They use only what CEL has in every engine that is measured.
# The Pod of the load passes all. `violation` makes a Pod that breaks that rule and no other: it sets the value at
# each JSON Pointer, or removes it for null. No message is a part of another.

# Images
- name: image-tag
  expression: object.spec.containers.all(c, c.image.contains(':') && !c.image.endsWith(':latest'))
  message: an image needs a tag other than latest
  violation: {/spec/containers/1/image: "registry.example.com/shop/proxy:latest"}
- name: image-registry
  expression: >-
    object.spec.containers.all(c, c.image.startsWith('registry.example.com/')) &&
    object.spec.?initContainers.orValue([]).all(c, c.image.startsWith('registry.example.com/'))
  message: images must come from our registry
  violation: {/spec/containers/1/image: "mirror.example.org/proxy:1.4.2"}
- name: released-images
  expression: "!object.spec.containers.exists(c, c.image.matches('-(dev|snapshot|rc[0-9]+)$'))"
  message: an image must be a release
  violation: {/spec/containers/1/image: "registry.example.com/shop/proxy:1.5.0-rc1"}
- name: pull-policy
  expression: object.spec.containers.all(c, c.imagePullPolicy != 'Never')
  message: the pull policy must not be Never
  violation: {/spec/containers/1/imagePullPolicy: Never}
- name: pull-secrets
  expression: object.spec.?imagePullSecrets.orValue([]).all(s, s.name.startsWith('registry-'))
  message: a pull secret must be one of the platform
  violation: {/spec/imagePullSecrets: [{name: personal}]}

# Privileges
- name: privileged
  expression: >-
    object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false)) &&
    object.spec.?initContainers.orValue([]).all(c, !c.?securityContext.?privileged.orValue(false))
  message: a container must not be privileged
  violation: {/spec/containers/1/securityContext: {privileged: true}}
- name: privilege-escalation
  expression: object.spec.containers.all(c, !c.?securityContext.?allowPrivilegeEscalation.orValue(false))
  message: a container must not ask for privilege escalation
  violation: {/spec/containers/1/securityContext: {allowPrivilegeEscalation: true}}
- name: capabilities
  expression: >-
    object.spec.containers.all(c,
    c.?securityContext.?capabilities.?add.orValue([]).all(added, added in ['NET_BIND_SERVICE', 'CHOWN']))
  message: that capability cannot be added
  violation: {/spec/containers/1/securityContext: {capabilities: {add: [NET_ADMIN]}}}
- name: run-as-non-root
  expression: >-
    object.spec.containers.all(c,
    c.?securityContext.?runAsNonRoot.orValue(object.spec.?securityContext.?runAsNonRoot.orValue(false)))
  message: runAsNonRoot must be set
  violation: {/spec/securityContext/runAsNonRoot: false}
- name: root-user
  expression: >-
    object.spec.?securityContext.?runAsUser.orValue(1) != 0 &&
    object.spec.containers.all(c, c.?securityContext.?runAsUser.orValue(1) != 0)
  message: the user must not be root
  violation: {/spec/containers/1/securityContext: {runAsUser: 0}}
- name: root-group
  expression: >-
    object.spec.?securityContext.?fsGroup.orValue(1) != 0 &&
    object.spec.?securityContext.?supplementalGroups.orValue([]).all(g, g != 0)
  message: no group may be root
  violation: {/spec/securityContext/fsGroup: 0}
- name: proc-mount
  expression: object.spec.containers.all(c, c.?securityContext.?procMount.orValue('Default') == 'Default')
  message: procMount must be the default
  violation: {/spec/hostUsers: false, /spec/containers/1/securityContext: {procMount: Unmasked}}
- name: seccomp
  expression: >-
    object.spec.?securityContext.?seccompProfile.?type.orValue('') != 'Unconfined' &&
    object.spec.containers.all(c, c.?securityContext.?seccompProfile.?type.orValue('') != 'Unconfined')
  message: seccomp must not be switched off
  violation: {/spec/securityContext/seccompProfile: {type: Unconfined}}
- name: apparmor
  expression: object.spec.containers.all(c, c.?securityContext.?appArmorProfile.?type.orValue('') != 'Unconfined')
  message: AppArmor must not be switched off
  violation: {/spec/containers/1/securityContext: {appArmorProfile: {type: Unconfined}}}
- name: selinux
  expression: object.spec.?securityContext.?seLinuxOptions.?type.orValue('container_t') == 'container_t'
  message: the SELinux type must be container_t
  violation: {/spec/securityContext/seLinuxOptions: {type: spc_t}}
- name: sysctls
  expression: object.spec.?securityContext.?sysctls.orValue([]).all(s, s.name.startsWith('net.ipv4.'))
  message: that sysctl cannot be set
  violation: {/spec/securityContext/sysctls: [{name: kernel.msgmax, value: "65536"}]}
- name: service-account
  expression: "!(object.spec.?serviceAccountName.orValue('default') in ['deployer', 'namespace-admin'])"
  message: that ServiceAccount is not for workloads
  violation: {/spec/serviceAccountName: deployer}

# The host
- name: host-network
  expression: "!has(object.spec.hostNetwork) || !object.spec.hostNetwork"
  message: a Pod must not use the network of its node
  violation: {/spec/hostNetwork: true, /spec/containers/0/ports: null, /spec/containers/1/ports: null}
- name: host-processes
  expression: "!object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false)"
  message: a Pod must not see the processes of its node
  violation: {/spec/hostPID: true}
- name: host-ports
  expression: object.spec.containers.all(c, !has(c.ports) || c.ports.all(p, !has(p.hostPort)))
  message: a container must not have a host port
  violation: {/spec/containers/1/ports/0/hostPort: 9090}
- name: host-paths
  expression: object.spec.?volumes.orValue([]).all(v, !has(v.hostPath))
  message: a volume must not be a host path
  violation: {/spec/volumes/-: {name: logs, hostPath: {path: /var/log}}}
- name: shared-processes
  expression: "!object.spec.?shareProcessNamespace.orValue(false)"
  message: containers must not share their processes
  violation: {/spec/shareProcessNamespace: true}

# Resources
- name: cpu-request
  expression: object.spec.containers.all(c, has(c.resources.requests) && has(c.resources.requests.cpu))
  message: a container must request CPU
  violation: {/spec/containers/1/resources/requests/cpu: null}
- name: cpu-ceiling
  expression: >-
    object.spec.containers.all(c, !quantity(c.resources.?requests.?cpu.orValue('0')).isGreaterThan(quantity('4')))
  message: a container may request at most 4 cores
  violation: {/spec/containers/1/resources/requests/cpu: "8"}
- name: memory-floor
  expression: >-
    object.spec.containers.all(c, !quantity(c.resources.?requests.?memory.orValue('0')).isLessThan(quantity('16Mi')))
  message: a container must request at least 16Mi
  violation: {/spec/containers/1/resources/requests/memory: 8Mi}
- name: memory-limit
  expression: object.spec.containers.all(c, has(c.resources.limits) && has(c.resources.limits.memory))
  message: a container needs a memory limit
  violation: {/spec/containers/1/resources/limits: null}
- name: memory-ceiling
  expression: >-
    object.spec.containers.all(c, !quantity(c.resources.?limits.?memory.orValue('0')).isGreaterThan(quantity('8Gi')))
  message: a memory limit may be at most 8Gi
  violation: {/spec/containers/1/resources/limits/memory: 16Gi}
- name: gpus
  expression: >-
    object.spec.containers.all(c, !has(c.resources.limits) || !('example.com/gpu' in c.resources.limits)) ||
    object.spec.?runtimeClassName.orValue('') == 'gpu'
  message: a GPU needs its runtime class
  violation: {/spec/containers/1/resources/limits/example.com~1gpu: "1"}

# Volumes
- name: memory-volumes
  expression: >-
    object.spec.?volumes.orValue([]).all(v, v.?emptyDir.?medium.orValue('') != 'Memory' || has(v.emptyDir.sizeLimit))
  message: a volume in memory needs a size limit
  violation: {/spec/volumes/1/emptyDir/medium: Memory}
- name: file-modes
  expression: object.spec.?volumes.orValue([]).all(v, v.?configMap.?defaultMode.orValue(0) % 4 < 2)
  message: configuration must not be writable by everyone
  violation: {/spec/volumes/0/configMap/defaultMode: 438}
- name: mount-paths
  expression: >-
    object.spec.containers.all(c, c.?volumeMounts.orValue([]).all(m, !m.mountPath.matches('^/(proc|sys|dev)(/|$)')))
  message: a volume must not hide a system folder
  violation: {/spec/containers/1/volumeMounts/0/mountPath: /sys/fs}

# Probes and shutdown
- name: readiness-probe
  expression: object.spec.containers.all(c, has(c.readinessProbe))
  message: a container needs a readiness probe
  violation: {/spec/containers/1/readinessProbe: null}
- name: liveness-probe
  expression: object.spec.containers.all(c, has(c.livenessProbe))
  message: a container needs a liveness probe
  violation: {/spec/containers/1/livenessProbe: null}
- name: different-probes
  expression: >-
    object.spec.containers.all(c,
    c.?livenessProbe.?httpGet.?path.orValue('none') != c.?readinessProbe.?httpGet.?path.orValue(''))
  message: the two probes must have different paths
  violation: {/spec/containers/1/livenessProbe: {httpGet: {path: /readyz, port: 9090}}}
- name: probe-period
  expression: object.spec.containers.all(c, c.?readinessProbe.?periodSeconds.orValue(10) >= 5)
  message: a probe may run at most every 5 seconds
  violation: {/spec/containers/1/readinessProbe/periodSeconds: 1}
- name: grace-period
  expression: object.spec.terminationGracePeriodSeconds <= 300
  message: a Pod must end within 5 minutes
  violation: {/spec/terminationGracePeriodSeconds: 3600}

# The network
- name: named-ports
  expression: object.spec.containers.all(c, c.?ports.orValue([]).all(p, has(p.name)))
  message: a port needs a name
  violation: {/spec/containers/1/ports/0/name: null}
- name: high-ports
  expression: object.spec.containers.all(c, c.?ports.orValue([]).all(p, p.containerPort >= 1024))
  message: a port must be 1024 or above
  violation: {/spec/containers/1/ports/0/containerPort: 80}
- name: cluster-dns
  expression: object.spec.dnsPolicy.startsWith('ClusterFirst')
  message: a Pod must use the DNS of the cluster
  violation: {/spec/dnsPolicy: Default}
- name: host-aliases
  expression: size(object.spec.?hostAliases.orValue([])) == 0
  message: a Pod must not have host aliases
  violation: {/spec/hostAliases: [{ip: 192.0.2.1, hostnames: [db.example.com]}]}

# The environment
- name: plain-passwords
  expression: >-
    object.spec.containers.all(c,
    c.?env.orValue([]).all(e, !has(e.value) || !e.name.matches('(PASSWORD|TOKEN|SECRET)$')))
  message: a password must come from a Secret
  violation: {/spec/containers/1/env/-: {name: DB_PASSWORD, value: example}}
- name: loader-variables
  expression: object.spec.containers.all(c, !c.?env.orValue([]).exists(e, e.name in ['LD_PRELOAD', 'LD_AUDIT']))
  message: the variables of the loader must not be set
  violation: {/spec/containers/1/env/-: {name: LD_PRELOAD, value: /tmp/trace.so}}

# Scheduling
- name: node-name
  expression: "!has(object.spec.nodeName)"
  message: a Pod must not choose its node by name
  violation: {/spec/nodeName: node-1}
- name: node-selector
  expression: >-
    !has(object.spec.nodeSelector) ||
    object.spec.nodeSelector.all(key, key in ['kubernetes.io/arch', 'kubernetes.io/os', 'example.com/pool'])
  message: nodes cannot be selected by that label
  violation: {/spec/nodeSelector: {kubernetes.io/hostname: node-1}}
- name: control-plane
  expression: >-
    object.spec.?tolerations.orValue([]).all(t, has(t.key) && t.key != 'node-role.kubernetes.io/control-plane')
  message: a Pod must not tolerate the control plane
  violation: {/spec/tolerations/-: {key: node-role.kubernetes.io/control-plane, operator: Exists}}
- name: priority
  expression: object.spec.?priority.orValue(0) <= 1000000
  message: that priority is for the system
  violation: {/spec/priority: 2000000000, /spec/priorityClassName: system-cluster-critical}
- name: scheduler
  expression: object.spec.schedulerName in ['default-scheduler', 'batch-scheduler']
  message: that scheduler does not exist
  violation: {/spec/schedulerName: mine}

# Metadata
- name: team-label
  expression: object.metadata.?labels.?team.orValue('').matches('^[a-z][a-z-]{2,30}$')
  message: a Pod needs the label team
  violation: {/metadata/labels/team: null}
- name: owner-annotation
  expression: has(object.metadata.annotations) && 'example.com/owner' in object.metadata.annotations
  message: a Pod needs the annotation of its owner
  violation: {/metadata/annotations: null}
- name: controlled
  expression: object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))
  message: a Pod must belong to a controller
  violation: {/metadata/ownerReferences: null}
