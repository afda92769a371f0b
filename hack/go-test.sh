#!/usr/bin/env bash
# Runs `go test`, and outside CI keeps the test programs in a folder: go-test.sh FOLDER 'PACKAGES' FLAGS...
# Go's build cache holds no test programs, and linking them is a tenth of the CPU of `make test`. Go does not link a
# program again if the one in the folder is up to date. The tests themselves always run.
set -euo pipefail
folder=$1
read -ra patterns <<<"${2//$'\n'/ }"
shift 2

# Go names a program after the last part of its package's path, and refuses to write two of one name. So each line
# here is a batch of packages with different names.
batches=$(go list -find -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' "${patterns[@]}" |
	awk -F / '{ n = ++seen[$NF]; batch[n] = batch[n] " " $0 } END { for (n = 1; n in batch; n++) print batch[n] }')

# On Linux, the sleeps of all that this starts may end 0.9 ms late. Each Go program otherwise has a thread that wakes
# every 20 µs while it works. The servers choose 1 ms themselves, which a test must be able to tell from this.
{ echo 900000 >/proc/self/timerslack_ns; } 2>/dev/null || true

# Go and the test programs keep small heaps, which they would collect many times a second.
export GOGC=400

status=0 number=0
while read -ra packages; do
	keep=(-o "$folder/$((++number))/")
	# CI keeps none of the programs: they take 5 GB, and it has no next run.
	if [[ ${CI:-} == true ]]; then
		keep=()
	fi
	go test -count=1 -vet=off -ldflags='-s -w' ${keep[@]+"${keep[@]}"} "${packages[@]}" "$@" </dev/null || status=$?
done <<<"$batches"
exit $status
