generate: generate-contract-reference

.PHONY: generate-contract-reference
generate-contract-reference: generate-proto
	go run ./services/contract/internal/reference > docs/contract.md
