# Benchmarks and the soak test. Both read /proc, so they need Linux.

OPA_VERSION := 1.17.0
OPA ?= $(TOOLS)/opa-$(OPA_VERSION)/bin/opa
$(TOOLS)/opa-%/bin/opa:
	$(if $(MICROMAMBA),$(call conda-install,opa=$*),$(error install micromamba, or pass OPA=PATH))

# The flags are in test/bench/main_test.go, such as BENCHFLAGS='-rows policies,webhooks -rounds 9 -round 3s'.
# Those for Kyverno and Gatekeeper are in test/bench/peers_test.go.
BENCHFLAGS ?=

.PHONY: bench
bench: control-plane ## Measure the gateway against native webhooks and other engines, and print a table
	@$(MAKE) --silent "$(OPA)" || echo 'OPA cannot be installed, so its row is not run.' >&2
	go test ./test/bench -run '^$$' -bench Table -benchtime 1x -timeout 0 -args -opa "$(OPA)" $(BENCHFLAGS)

# `make test` runs the same test with few reviews.
SOAK_REVIEWS ?= 100000
SOAK_RACE_REVIEWS ?= 10000
# TestSoakOfBackends or TestSoakOfACluster runs one half.
SOAK ?= TestSoak
GO_TEST_SOAK = $(GO_TEST) ./test/soak -run $(SOAK) -v -timeout 0 -args -relink

.PHONY: soak
soak: control-plane soak-restarts soak-rotation ## Check every reply while backends fail, and then while replicas do
	$(GO_TEST_SOAK) -reviews $(SOAK_REVIEWS)

SOAK_RESTARTS ?= 100

.PHONY: soak-restarts
soak-restarts: test-tools ## Restart a backend in each SDK 100 times under load, and fail on a refused write
	$(GO_TEST) ./test/languages -run TestRestartsUnderLoad -v -timeout 0 -args -restarts $(SOAK_RESTARTS)

.PHONY: soak-rotation
soak-rotation: control-plane ## Rotate the backends' CA under load in real time, with Secrets that arrive 90 s late
	$(GO_TEST) ./test/certs -run TestARotationOfTheBackendsCA -v -timeout 0 -args -real-time

.PHONY: soak-race
soak-race: control-plane ## Run a short soak with the programs under the race detector, and fail on a race
	CGO_ENABLED=1 go build $(or $(RACE),-race) -o bin/race/ ./cmd/... ./test/soak/replica
	ADMITGATE_TEST_PROGRAMS="$(CURDIR)/bin/race" $(GO_TEST_SOAK) -reviews $(SOAK_RACE_REVIEWS)
