# These two pages of the manual are the help texts in the code. `make lint` fails if one is stale.
generate: generate-flags-page generate-metrics-page

# The generator is a test, because only a test can read the commands of a main package and stay out of the program.
.PHONY: generate-flags-page
generate-flags-page:
	$(GO_TEST) ./cmd/admitgate -run '^TestTheFlagsPageIsCurrent$$' -update

.PHONY: generate-metrics-page
generate-metrics-page:
	page=$$(go run ./hack/metricsdoc gateway); echo "$$page" > docs/metrics.md
