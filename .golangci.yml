version: "2"

run:
  # The suites that `make test` leaves out.
  build-tags: [release]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, lll, misspell, nolintlint, revive, unconvert]
  exclusions:
    presets: [std-error-handling]
    rules:
      # A marker for a generator cannot be wrapped.
      - {linters: [lll], source: '^\s*// \+kubebuilder:'}
  settings:
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way: cmd -> gateway | services -> internal -> proto.
    depguard:
      rules:
        product:
          files: ["!$test", "!${config-path}/test/**", "!${config-path}/internal/harness/**"]
          deny:
            - {pkg: github.com/admitgate/admitgate/internal/harness, desc: only tests use the harness}
        gateway:
          files: ["${config-path}/gateway/**"]
          deny:
            - {pkg: github.com/admitgate/admitgate/services, desc: the gateway knows a backend only by the contract}
            - &cmd {pkg: github.com/admitgate/admitgate/cmd, desc: nothing imports a command}
        serving:
          files: ["${config-path}/gateway/internal/serving/**", "${config-path}/gateway/internal/apis/**"]
          deny:
            - {pkg: github.com/admitgate/admitgate/gateway/internal/control, desc: a review reads a snapshot and nothing else}
        control:
          files: ["${config-path}/gateway/internal/control/**", "!$test"]
          deny:
            - {pkg: github.com/admitgate/admitgate/gateway/internal/serving/dispatch, desc: a change only places backends}
        services:
          files: ["${config-path}/services/**"]
          deny:
            - &gateway {pkg: github.com/admitgate/admitgate/gateway, desc: only commands import the gateway}
            - *cmd
        sdk:
          files:
            - ${config-path}/services/sdk/**
            - "!${config-path}/services/sdk/controllerruntime/**"
            - "!${config-path}/services/sdk/examples/**"
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: only users of the adapter link it}
            - {pkg: k8s.io/client-go, desc: a backend links a client only if it wants one}
        bundled-backends:
          files:
            - ${config-path}/services/**
            - "!${config-path}/services/sdk/**"
            - "!${config-path}/services/contract/**"
            # lookup is a library that any backend can use, and patch needs the model of the apiserver.
            - "!${config-path}/services/lookup/**"
            - "!${config-path}/services/cel/internal/patch/**"
            - "!$test"
          # The types of its own params are shared with import, which writes them.
          list-mode: lax
          allow: [github.com/admitgate/admitgate/internal/params]
          deny:
            - {pkg: github.com/admitgate/admitgate/internal, desc: a bundled backend uses only what any backend can}
        internal:
          files: ["${config-path}/internal/**", "${config-path}/proto/**"]
          deny:
            - {pkg: github.com/admitgate/admitgate/services, desc: shared code lies below its users}
            - *gateway
            - *cmd
        proto:
          files: ["${config-path}/proto/**"]
          deny:
            - {pkg: github.com/admitgate/admitgate/internal, desc: the contract stands alone}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/admitgate/admitgate]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
