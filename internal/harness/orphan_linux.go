package harness

import "syscall"

// dieWithParent ends a child even if the test binary panics or is killed.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
