# The programs that test/observe runs beside the gateway. It finds them by these
# variables. To use a copy that you have, name it: make test ALERTMANAGER=/usr/bin/alertmanager

PROMETHEUS_VERSION := 2.34.0
PROMETHEUS ?= $(TOOLS)/prometheus-$(PROMETHEUS_VERSION)/bin/prometheus
PROMTOOL ?= $(dir $(PROMETHEUS))promtool
$(TOOLS)/prometheus-%/bin/prometheus:
	$(if $(MICROMAMBA),$(call conda-install,prometheus=$*),$(error install micromamba, or pass PROMETHEUS=PATH with promtool beside it))

GRPCURL_VERSION := 1.9.3
GRPCURL ?= $(TOOLS)/grpcurl-$(GRPCURL_VERSION)/bin/grpcurl
$(TOOLS)/grpcurl-%/bin/grpcurl:
	$(call install,grpcurl=$*,github.com/fullstorydev/grpcurl/cmd/grpcurl@v$*)

# Debian's package is unpacked, not installed. With lists of its own, apt needs no root.
ALERTMANAGER ?= $(TOOLS)/alertmanager-debian/bin/prometheus-alertmanager
$(TOOLS)/alertmanager-%/bin/prometheus-alertmanager:
	rm -rf "$(dir $(@D))" && mkdir -p "$(@D)" "$(dir $(@D))apt/lists/partial"
	cd "$(dir $(@D))apt" && apt=(apt-get -qq -o "Dir::State::Lists=$$PWD/lists" -o "Dir::Cache=$$PWD") && \
		"$${apt[@]}" update && "$${apt[@]}" download prometheus-alertmanager && dpkg -x ./*.deb ..
	cd "$(dir $(@D))" && rm -rf apt && cp usr/bin/prometheus-alertmanager bin/

export PROMETHEUS PROMTOOL GRPCURL ALERTMANAGER

test-e2e: monitoring-tools

.PHONY: monitoring-tools
monitoring-tools: $(PROMETHEUS) $(GRPCURL) $(ALERTMANAGER) ## Install Prometheus, promtool, grpcurl and Alertmanager
