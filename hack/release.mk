# A release is one folder. See CONTRIBUTING.md.
VERSION ?=
# The default of the chart's image.repository. Without one, whoever installs the chart must set it.
IMAGE_REPOSITORY ?=
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

SYFT_VERSION := 1.44.0
SYFT ?= $(TOOLS)/syft-$(SYFT_VERSION)/bin/syft
$(TOOLS)/syft-%/bin/syft:
	$(call install,syft=$*,github.com/anchore/syft/cmd/syft@v$*)

RELEASE_HELM_VERSION := 4.2.0
RELEASE_HELM ?= $(TOOLS)/helm-$(RELEASE_HELM_VERSION)/bin/helm
$(TOOLS)/helm-%/bin/helm:
	$(call install,kubernetes-helm=$*,helm.sh/helm/v4/cmd/helm@v$*)

# The scripts read the settings from the environment, so no shell interprets what the user typed.
RELEASE_TARGETS := release release-settings
$(RELEASE_TARGETS): export VERSION := $(VERSION)
$(RELEASE_TARGETS): export IMAGE_REPOSITORY := $(IMAGE_REPOSITORY)
$(RELEASE_TARGETS): export PLATFORMS := $(PLATFORMS)

.PHONY: $(RELEASE_TARGETS)
release: release-settings release-tools ## Write the release VERSION=1.2.3 into bin/release-1.2.3/
	SYFT="$(SYFT)" HELM="$(RELEASE_HELM)" PYTHON="$(PYTHON_BIN)/python" hack/release/build.sh

release-settings:
	@hack/release/check-settings.sh

.PHONY: release-tools
release-tools: $(CRANE) $(SYFT) $(RELEASE_HELM) $(PYTHON_BIN)/mypy $(NODE_SDK_MODULES)

# With VERSION, a test takes the folder that `make release` has written. Without it, a trial release is built first.
TESTED_VERSION = $(or $(VERSION),0.0.1-rc.1)
TESTED_REPOSITORY = $(if $(VERSION),$(IMAGE_REPOSITORY),registry.example.com/admitgate)
TRIAL_PLATFORMS = $(sort linux/amd64 $(shell go env GOOS)/$(shell go env GOARCH))
GO_TEST_RELEASE = ADMITGATE_RELEASE="$(CURDIR)/bin/release-$(TESTED_VERSION)" $(GO_TEST) -tags release $(TESTFLAGS)

.PHONY: tested-release
tested-release:
ifeq ($(VERSION),)
	$(MAKE) release VERSION=$(TESTED_VERSION) IMAGE_REPOSITORY=$(TESTED_REPOSITORY) PLATFORMS="$(TRIAL_PLATFORMS)"
else
	@test -d "bin/release-$(VERSION)" || { echo 'First run: make release VERSION=$(VERSION)' >&2; exit 1; }
endif

.PHONY: test-release
test-release: tested-release release-tools control-plane ## Install and use a release, outside the checkout
	HELM="$(RELEASE_HELM)" PYTHON="$(PYTHON_BIN)/python" IMAGE_REPOSITORY="$(TESTED_REPOSITORY)" \
		$(GO_TEST_RELEASE) -timeout 20m ./test/release
