# The baseline is an image of the protos as last released. `make generate` moves
# it forward only by a compatible change, and `make lint` fails while it is
# stale, so whatever is added is protected from then on.
PROTO_BASELINE := hack/proto-baseline.binpb

generate: generate-proto
lint: lint-proto

.PHONY: generate-proto
generate-proto: lint-proto-breaking
	$(BUF) generate
	$(BUF) build --exclude-source-info --output $(PROTO_BASELINE)

.PHONY: lint-proto
lint-proto: lint-proto-breaking
	$(BUF) lint

.PHONY: lint-proto-breaking
lint-proto-breaking: $(BUF)
	$(BUF) breaking --against $(PROTO_BASELINE)
