# Benchmarks and the soak test. Both read /proc, so they need Linux.

OPA_VERSION := 1.17.0
OPA ?= $(TOOLS)/opa-$(OPA_VERSION)/bin/opa
$(TOOLS)/opa-%/bin/opa:
	$(if $(MICROMAMBA),$(call conda-install,opa=$*),$(error install micromamba, or pass OPA=PATH))

# The flags are in test/bench/main_test.go, such as BENCHFLAGS='-rows apiserver,validator -rounds 9 -round 3s'.
BENCHFLAGS ?=

.PHONY: bench
bench: control-plane ## Measure the gateway against native webhooks, and print a table
	@$(MAKE) --silent "$(OPA)" || echo 'OPA cannot be installed, so its row is not run.' >&2
	go test ./test/bench -run '^$$' -bench Table -benchtime 1x -timeout 0 -args -opa "$(OPA)" $(BENCHFLAGS)

# `make test` runs the same test with few reviews.
SOAK_REVIEWS ?= 200000
# TestSoakOfBackends or TestSoakOfACluster runs one half.
SOAK ?= TestSoak

.PHONY: soak
soak: control-plane ## Check every reply to 200,000 reviews while backends fail, and to as many while replicas do
	go test ./test/soak -count=1 -run $(SOAK) -v -timeout 0 -args -reviews $(SOAK_REVIEWS) -relink
