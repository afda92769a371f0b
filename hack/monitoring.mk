# The programs that test/observe runs beside the gateway. It finds them by these
# variables. To use a copy that you have, name it: make test ALERTMANAGER=/usr/bin/prometheus-alertmanager

PROMETHEUS ?= $(TOOLS)/prometheus-debian/bin/prometheus
PROMTOOL ?= $(TOOLS)/prometheus-debian/bin/promtool
ALERTMANAGER ?= $(TOOLS)/prometheus-debian/bin/prometheus-alertmanager

# Debian's packages are unpacked, not installed, and with lists of its own apt
# needs no root. Only newer releases have promtool in a package by itself.
$(TOOLS)/%/bin/prometheus $(TOOLS)/%/bin/promtool $(TOOLS)/%/bin/prometheus-alertmanager:
	rm -rf "$(TOOLS)/$*" && mkdir -p "$(TOOLS)/$*/apt/lists/partial"
	cd "$(TOOLS)/$*/apt" && apt=(apt-get -qq -o "Dir::State::Lists=$$PWD/lists" -o "Dir::Cache=$$PWD") && \
		"$${apt[@]}" update && "$${apt[@]}" download '^(prometheus|promtool|prometheus-alertmanager)$$' && \
		for package in ./*.deb; do dpkg -x "$$package" ..; done
	cd "$(TOOLS)/$*" && rm -rf apt && mkdir bin && ln usr/bin/prometheus usr/bin/promtool bin/
	cp hack/alertmanager.sh "$(TOOLS)/$*/bin/prometheus-alertmanager"

GRPCURL_VERSION := 1.9.3
GRPCURL ?= $(TOOLS)/grpcurl-$(GRPCURL_VERSION)/bin/grpcurl
$(TOOLS)/grpcurl-%/bin/grpcurl:
	$(call install,grpcurl=$*,github.com/fullstorydev/grpcurl/cmd/grpcurl@v$*)

export PROMETHEUS PROMTOOL ALERTMANAGER GRPCURL

test-tools: monitoring-tools

.PHONY: monitoring-tools
monitoring-tools: $(PROMETHEUS) $(PROMTOOL) $(ALERTMANAGER) $(GRPCURL) ## Install Prometheus, promtool, Alertmanager and grpcurl
