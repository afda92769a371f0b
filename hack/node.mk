# `make test-node` installs a release on a real node, which is an emulated virtual machine. See CONTRIBUTING.md.
# The kubelet, containerd and runc run only inside it, since they would take over this machine's cgroups and network.

# $(call debian-unpack-with-dependencies,PACKAGES,APT OPTIONS) is debian-unpack, with what the packages depend on.
debian-unpack-with-dependencies = rm -rf "$(dir $(@D))" && \
	mkdir -p "$(@D)" "$(dir $(@D))"apt/{lists,archives}/partial && cd "$(dir $(@D))apt" && \
	apt=(apt-get -qq -o "Dir::State::Lists=$$PWD/lists" -o "Dir::Cache=$$PWD" -o Debug::NoLocking=true $(2)) && \
	"$${apt[@]}" update && "$${apt[@]}" install --download-only --reinstall --no-install-recommends $(1) && \
	for package in archives/*.deb; do dpkg -x "$$package" ..; done && cd .. && rm -rf apt

QEMU ?= $(TOOLS)/qemu-debian/bin/qemu-system-x86_64
$(TOOLS)/%/bin/qemu-system-x86_64:
	$(call debian-unpack-with-dependencies,qemu-system-x86 qemu-system-data seabios,)
	printf '#!/bin/sh\nroot=%s\n%s\n%s\n' "$(TOOLS)/$*" \
		'export LD_LIBRARY_PATH=$$root/usr/lib/x86_64-linux-gnu:$$root/lib/x86_64-linux-gnu' \
		'exec $$root/usr/bin/qemu-system-x86_64 -L $$root/usr/share/qemu -L $$root/usr/share/seabios "$$@"' > "$@"
	chmod +x "$@"

# The node's files. With an empty status, apt also fetches the packages that this machine has.
NODE_ROOT := $(TOOLS)/node-debian
NODE_PACKAGES := linux-image-cloud-amd64 busybox kmod mount containerd runc containernetworking-plugins iptables
$(NODE_ROOT)/etc/unpacked:
	$(call debian-unpack-with-dependencies,$(NODE_PACKAGES),-o Dir::State::status=/dev/null)
	touch "$@"

COREDNS_VERSION := 1.8.4
COREDNS ?= $(TOOLS)/coredns-$(COREDNS_VERSION)/bin/coredns
$(TOOLS)/coredns-%/bin/coredns:
	$(call conda-install,coredns=$*)

.PHONY: node-tools
node-tools: control-plane $(CRANE) $(QEMU) $(COREDNS) $(NODE_ROOT)/etc/unpacked

# The test has a network namespace of its own, which only the node can reach and which leads nowhere else.
.PHONY: test-node
test-node: tested-release node-tools ## Install a release on a real node, in an emulated virtual machine
	QEMU="$(QEMU)" COREDNS="$(COREDNS)" NODE_ROOT="$(NODE_ROOT)" \
		$(GO_TEST_RELEASE) -v -timeout 60m -exec 'unshare --map-root-user --net' ./test/node
