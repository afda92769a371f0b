package harness

import (
	"fmt"
	"os"
	"sync"
	"testing"
)

// Tool returns the path that make puts in an environment variable, such as CRANE. See Need.
func Tool(t testing.TB, variable string) string {
	t.Helper()
	return Need(t, variable, os.Getenv(variable))
}

// Need returns path if it exists. Otherwise it ends the test as Missing does.
func Need(t testing.TB, what, path string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		Missing(t, what, "run `make test`, which installs it where it can")
	}
	return path
}

// reported holds what Missing has already printed a notice about.
var reported sync.Map

// Missing ends a test that lacks something. It skips the test and says so loudly, or with CI=true fails it.
func Missing(t testing.TB, what, remedy string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing, and with CI=true no test may be skipped: %s", what, remedy)
	}
	if _, said := reported.LoadOrStore(what, true); !said {
		// To the terminal if there is one: `go test ./...` hides all that a passing package prints.
		out := os.Stderr
		if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
			defer terminal.Close()
			out = terminal
		}
		fmt.Fprintf(out, "\n*** SKIPPING every test that needs %s: %s. ***\n\n", what, remedy)
	}
	t.Skipf("%s is missing", what)
}

// Computes marks a test that computes for long, and has no concurrency that a quicker test lacks. It skips the test
// under -short, since the race detector would make it ten times as slow. Make then runs it without the detector.
func Computes(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it computes for long, so make runs it without the race detector")
	}
}
