# `make` lists the targets. A file in hack/*.mk adds a tool, or a step: it gives
# `generate`, `lint` or `test-tools` one more prerequisite.

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DELETE_ON_ERROR:
.NOTPARALLEL:
.DEFAULT_GOAL := help
MAKEFLAGS += --warn-undefined-variables --no-builtin-rules --no-print-directory

export CGO_ENABLED := 0

# Other files build on tools.mk, so it comes first.
include hack/tools.mk $(filter-out hack/tools.mk,$(sort $(wildcard hack/*.mk)))

# More flags for `go test`, such as TESTFLAGS='-v -run Reload'.
TESTFLAGS ?=
# The race detector needs a C compiler. Without one, pass RACE=.
# It compiles every dependency again, and most of that is Kubernetes', which is quicker unoptimised.
RACE ?= -race -gcflags='all=-dwarf=false' -gcflags='k8s.io/...=-N -l -dwarf=false'
# `make lint` runs all of vet.
GO_TEST := go test -count=1 -vet=off
# $(call go-test,FOLDER,PACKAGES) is the same, but outside CI it keeps the test programs in bin/.tests/FOLDER.
go-test = hack/go-test.sh bin/.tests/$(1) "$(2)"

.PHONY: help
help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{printf "  %-18s %s\n", $$1, $$2}'

.PHONY: build
build: ## Build the programs into bin/
	go build -o bin/ ./cmd/...

.PHONY: demo
demo: ## Run the gateway and its backends on loopback, and show three reviews
	@go run ./test/demo

.PHONY: test
test: test-unit test-e2e ## Run every test, installing what they need into .tools/

# Tests that compute for seconds skip under -short, since the race detector would only slow them.
# Their packages also run without it. cel's tests take longest, so they start first.
COMPUTING_PACKAGES = ./services/cel ./services/contract ./services/rego $(sort $(dir \
	$(shell grep -rlE --include='*_test.go' 'testing\.Short|harness\.Computes' $(UNIT_FOLDERS))))
UNIT_FOLDERS := ./cmd ./gateway ./internal ./services
# These run only without the race detector, so that OPA is compiled once.
LINKING_OPA := services/rego|cmd/admitgate-rego
# Packages start in the order given. The longest come first, so that none is left to run alone at the end.
UNIT_PACKAGES = ./services/contract ./services/cel ./gateway/internal/serving/dispatch ./services/sdk \
	$$(go list -find ./... | grep -Ev "^$$(go list -m)/(test/|$(LINKING_OPA))")

# By default the race detector sleeps for a second at the end of each package.
go-test-race = CGO_ENABLED=$(if $(RACE),1,0) GORACE=atexit_sleep_ms=0 \
	$(call go-test,race,$(UNIT_PACKAGES)) $(RACE) -short -p 3 $(TESTFLAGS)
go-test-computing = $(call go-test,computing,$(COMPUTING_PACKAGES)) -p 2 -parallel 8 $(TESTFLAGS)

# The two passes run at once, so that no core idles at the start or the end of either. The pipe carries nothing.
# Unlike a job in the background, a pipeline fails if either side fails, and Ctrl-C ends both.
.PHONY: test-unit
test-unit: ## Run the tests that need only Go, most of them under the race detector
	{ $(go-test-race) >&3 | $(go-test-computing); } 3>&1

# The programs that the end-to-end tests start. They are built here once, and not by each package of tests.
# They lack the debugger's tables, which are a quarter of their bytes and much of the linker's work.
TEST_PROGRAMS := ./cmd/... ./test/... ./services/sdk/examples/informer
# The end-to-end tests mostly wait, so more of them run at once than a small machine has cores.
E2E_PARALLEL ?= -p 7 -parallel 4
# Packages start in the order given. The longest come first, so that none is left to run alone at the end.
E2E_PACKAGES := $(addprefix ./test/,languages install replicas teams manual soak policies certs waivers faults \
	subresources bench capture fidelity webhooks observe scan mutators shadows informer image podsecurity e2e ...)
go-test-e2e = ADMITGATE_TEST_PROGRAMS="$(CURDIR)/bin" $(call go-test,e2e,$(1)) -timeout 20m $(E2E_PARALLEL)

.PHONY: test-programs
test-programs:
	go build -ldflags=-w -o bin/ $(TEST_PROGRAMS)

# The heavy tests run first and alone: with a small share of a core, their reviews would run out of time.
.PHONY: test-e2e
test-e2e: test-programs control-plane ## Run the end-to-end tests, with a real kube-apiserver
	@$(MAKE) --keep-going test-tools || \
		echo '*** Not every tool could be installed. Its tests are skipped, or with CI=true fail. ***' >&2
	$(call go-test-e2e,./test/faults) -run '^TestHeavy' $(TESTFLAGS)
	$(call go-test-e2e,$(E2E_PACKAGES)) -skip '^TestHeavy' $(TESTFLAGS)

# The oldest Kubernetes that the chart supports. `make test` runs on the newest.
OLDEST_KUBERNETES := 1.30

.PHONY: test-oldest
test-oldest: test-programs ## Run the install suite on the oldest Kubernetes
	env -u KUBEBUILDER_ASSETS $(MAKE) control-plane KUBERNETES_VERSION=$(OLDEST_KUBERNETES)
	KUBEBUILDER_ASSETS=$(TOOLS)/kubernetes-$(OLDEST_KUBERNETES)/bin $(call go-test-e2e,./test/install) $(TESTFLAGS)

.PHONY: test-tools
test-tools:

.PHONY: lint
lint: lint-go lint-tidy lint-generated ## Run every linter and check

.PHONY: lint-go
lint-go: $(GOLANGCI_LINT)
	go vet ./...
	$(GOLANGCI_LINT) run --allow-parallel-runners ./...

.PHONY: lint-tidy
lint-tidy:
	go mod tidy -diff

# It compares the tree before and after, so uncommitted work does not trip it.
.PHONY: lint-generated
lint-generated:
	@sums() { git ls-files -z --cached --others --exclude-standard | \
		{ xargs -0 cksum 2>/dev/null || true; } | sort -k 3; }; \
	before=$$(sums); $(MAKE) generate; \
	diff <(echo "$$before") <(sums) || \
		{ echo 'These generated files were stale. They are now up to date: commit them.' >&2; exit 1; }

.PHONY: generate
generate: ## Regenerate all generated files

.PHONY: clean
clean: ## Remove bin/ and .tools/
	rm -rf bin .tools
