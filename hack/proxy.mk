# nginx stands in for a mesh's sidecar in the end-to-end tests. Without
# micromamba, install it yourself (Debian: apt-get install nginx).
NGINX_VERSION := 1.31.1
NGINX ?= $(if $(MICROMAMBA),$(TOOLS)/nginx-$(NGINX_VERSION)/bin/nginx,$(shell PATH="$$PATH:/usr/sbin" command -v nginx))
export NGINX
$(TOOLS)/nginx-%/bin/nginx:
	$(call conda-install,nginx=$*)

test-e2e: $(NGINX)
