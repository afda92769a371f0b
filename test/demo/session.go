package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/admitgate/admitgate/internal/harness"
)

// session gives the harness what a test would: cleanup, and a way to fail.
type session struct {
	cleanups []func()
	failed   bool
}

func (s *session) Helper()          {}
func (s *session) Failed() bool     { return s.failed }
func (s *session) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *session) TempDir() string {
	dir, err := os.MkdirTemp("", "admitgate-demo-")
	harness.Check(s, err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (s *session) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (s *session) Fatalf(format string, args ...any) {
	s.Logf(format, args...)
	s.failed = true
	s.end()
	os.Exit(1)
}

func (s *session) end() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}
