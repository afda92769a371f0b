# The benchmark of admitgate scan. It is no part of `make bench`, since it takes over ten minutes.

# The flags are in test/scan/bench_test.go, such as SCANFLAGS='-pods 500 -rounds 3'.
SCANFLAGS ?=

.PHONY: bench-scan
bench-scan: control-plane ## Scan 5,000 and 50,000 Pods in turns, and print the time and the memory
	go test ./test/scan -run '^$$' -bench Scan -benchtime 1x -timeout 0 -args $(SCANFLAGS)
