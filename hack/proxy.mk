# nginx stands in for a mesh's sidecar in the end-to-end tests. Without
# micromamba, install it yourself (Debian: apt-get install nginx).
NGINX_VERSION := 1.31.1
# Not NGINX, which nginx reads as a list of sockets to inherit.
NGINX_PROGRAM ?= $(if $(MICROMAMBA),$(TOOLS)/nginx-$(NGINX_VERSION)/bin/nginx,$(shell PATH="$$PATH:/usr/sbin" command -v nginx))
export NGINX_PROGRAM
$(TOOLS)/nginx-%/bin/nginx:
	$(call conda-install,nginx=$*)

test-tools: $(NGINX_PROGRAM)
