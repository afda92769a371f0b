package harness

import (
	"os"
	"testing"
)

// Tool returns the program that `make test` names in a variable, such as CRANE.
// Without it the test is skipped, or in CI fails.
func Tool(t testing.TB, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	if path == "" && os.Getenv("CI") == "true" {
		t.Fatalf("%s is not set, and with CI=true no test may be skipped: run `make test`", variable)
	}
	if path == "" {
		t.Skipf("%s is not set: run `make test`", variable)
	}
	return path
}
