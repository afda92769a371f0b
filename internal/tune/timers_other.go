//go:build !linux

package tune

// CoarseTimers does nothing here: timer slack is Linux's.
func CoarseTimers() {}
