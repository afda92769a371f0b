# The programs that test/observe runs beside the gateway. It finds them by these
# variables. To use a copy that you have, name it: make test ALERTMANAGER=/usr/bin/prometheus-alertmanager

PROMETHEUS ?= $(TOOLS)/prometheus-debian/bin/prometheus
PROMTOOL ?= $(TOOLS)/prometheus-debian/bin/promtool
ALERTMANAGER ?= $(TOOLS)/prometheus-debian/bin/prometheus-alertmanager

# Only newer releases of Debian have promtool in a package by itself.
$(TOOLS)/%/bin/prometheus $(TOOLS)/%/bin/promtool $(TOOLS)/%/bin/prometheus-alertmanager:
	$(call debian-unpack,^(prometheus|promtool|prometheus-alertmanager)$$)
	cd "$(TOOLS)/$*" && ln usr/bin/prometheus usr/bin/promtool bin/
	cp hack/alertmanager.sh "$(TOOLS)/$*/bin/prometheus-alertmanager"

GRPCURL_VERSION := 1.9.3
GRPCURL ?= $(TOOLS)/grpcurl-$(GRPCURL_VERSION)/bin/grpcurl
$(TOOLS)/grpcurl-%/bin/grpcurl:
	$(call install,grpcurl=$*,github.com/fullstorydev/grpcurl/cmd/grpcurl@v$*)

# test/teams runs a documented query of the decision log with it.
JQ_VERSION := 1.8.2
JQ ?= $(or $(shell command -v jq),$(TOOLS)/jq-$(JQ_VERSION)/bin/jq)
$(TOOLS)/jq-%/bin/jq:
	$(if $(MICROMAMBA),$(call conda-install,jq=$*),$(error install jq or micromamba))

export PROMETHEUS PROMTOOL ALERTMANAGER GRPCURL JQ

test-tools: monitoring-tools

.PHONY: monitoring-tools
monitoring-tools: $(PROMETHEUS) $(PROMTOOL) $(ALERTMANAGER) $(GRPCURL) $(JQ) ## Install the tools of test/observe

# Helm reads only files inside a chart, so the chart ships copies. `make lint` fails if one is stale.
generate: generate-monitoring

.PHONY: generate-monitoring
generate-monitoring:
	cp deploy/monitoring/rules.yaml deploy/monitoring/dashboard.json deploy/helm/admitgate/generated/
