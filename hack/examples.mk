# The Python and Node examples. Their tests and linters need Node 20.19 or newer on PATH.
PYTHON_EXAMPLE := services/examples/python
NODE_EXAMPLE := services/examples/node
PYTHON_VERSION := 3.12
PYTHON_BIN := $(TOOLS)/python-$(PYTHON_VERSION)/bin
NODE_MODULES := $(NODE_EXAMPLE)/node_modules/.package-lock.json

generate: generate-example-protos
lint: lint-python lint-node
test-tools: examples

# Each example has a copy of the contract, so that a copy of the example stands alone.
.PHONY: generate-example-protos
generate-example-protos:
	for example in $(PYTHON_EXAMPLE) $(NODE_EXAMPLE); do \
		mkdir -p $$example/proto/admitgate/backend/v1; cp proto/admitgate/backend/v1/*.proto $$example/proto/admitgate/backend/v1; \
	done

.PHONY: examples
examples: example-python example-node ## Install what the Python and Node examples need, and build them

.PHONY: example-python
example-python: $(PYTHON_BIN)/mypy
	cd $(PYTHON_EXAMPLE) && "$(PYTHON_BIN)/python" -m grpc_tools.protoc -I proto --python_out=. --pyi_out=. --grpc_python_out=. proto/admitgate/backend/v1/*.proto

.PHONY: example-node
example-node: $(NODE_MODULES)
	cd $(NODE_EXAMPLE) && npm run --silent build

.PHONY: lint-python
lint-python: example-python
	cd $(PYTHON_EXAMPLE) && "$(PYTHON_BIN)/ruff" check && "$(PYTHON_BIN)/ruff" format --check && "$(PYTHON_BIN)/mypy"

.PHONY: lint-node
lint-node: example-node
	cd $(NODE_EXAMPLE) && npm run --silent lint

$(PYTHON_BIN)/mypy:
ifneq ($(MICROMAMBA),)
	$(call conda-install,python=$(PYTHON_VERSION) grpcio grpcio-tools protobuf ruff mypy types-protobuf)
else
	python3 -m venv --clear "$(dir $(@D))"
	"$(@D)/pip" install --disable-pip-version-check --quiet -r $(PYTHON_EXAMPLE)/requirements-dev.txt
endif

$(NODE_MODULES): $(NODE_EXAMPLE)/package-lock.json
	cd $(NODE_EXAMPLE) && npm ci --ignore-scripts
