package tune

import (
	"syscall"
	"time"
)

// CoarseTimers lets the kernel end the sleeps of this process up to 1 ms late.
// Each call that finds a process idle wakes Go's monitor thread, which then
// polls every 20 µs until the process is idle again: a tenth of a call's CPU.
// Nothing that waits for the network is delayed.
func CoarseTimers() {
	// It fails in a program with cgo, which then runs as it would have.
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0)
}
